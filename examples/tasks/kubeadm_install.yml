---
# For maintain_tasks, with kubeadm_stage.yml. See docs/kubernetes-upgrades.md.
- name: Upgrade with kubeadm
  become: true
  when: not ansible_check_mode
  vars:
    kubernetes_program: kubelet
    # kubeadm records the new version once the first control plane node has it.
    kubernetes_first: "{{ kubernetes_cluster.kubernetesVersion | default(kubernetes_release) != kubernetes_release }}"
    kubernetes_snapshot: "{{ kubernetes_cluster.etcd.local.dataDir }}/before-upgrade.db"
  block:
    - name: Find what was staged
      ansible.builtin.import_tasks: shared/staged.yml

    - name: Read the cluster's configuration
      ansible.builtin.import_tasks: shared/kubeadm_configuration.yml

    - name: Back up etcd
      when:
        - kubernetes_first | bool
        - kubernetes_cluster.etcd.local is defined
      block:
        # etcdctl is in the etcd pod, which can write only to its own data folder.
        - name: Take an etcd snapshot
          ansible.builtin.command:
            argv:
              - "{{ kubernetes_staged }}/kubectl"
              - --kubeconfig=/etc/kubernetes/admin.conf
              - --namespace=kube-system
              - exec
              - etcd-{{ maintain_node | default(inventory_hostname, true) }}
              - --
              - etcdctl
              - --cacert={{ kubernetes_cluster.certificatesDir }}/etcd/ca.crt
              - --cert={{ kubernetes_cluster.certificatesDir }}/etcd/healthcheck-client.crt
              - --key={{ kubernetes_cluster.certificatesDir }}/etcd/healthcheck-client.key
              - --endpoints=https://127.0.0.1:2379
              - snapshot
              - save
              - "{{ kubernetes_snapshot }}"
          changed_when: true

        - name: Move the snapshot to the backup folder
          ansible.builtin.command:
            argv: [mv, --backup=numbered, "{{ kubernetes_snapshot }}", "{{ kubernetes_backup }}/etcd.db"]
          changed_when: true

    - name: Upgrade the node's configuration and static pods
      ansible.builtin.command:
        argv: "{{ [kubernetes_staged ~ '/kubeadm', 'upgrade'] + kubernetes_verb + kubernetes_patching }}"
      vars:
        kubernetes_verb: "{{ kubernetes_apply if kubernetes_first | bool else ['node'] }}"
        kubernetes_patching: "{{ ['--patches=' ~ kubernetes_patches] if kubernetes_patches | default('') else [] }}"
        kubernetes_apply: [apply, --yes, "{{ kubernetes_release }}"]
      changed_when: true

    - name: Install the programs
      ansible.builtin.copy:
        src: "{{ kubernetes_staged }}/{{ item }}"
        dest: "{{ kubernetes_installed | dirname }}/{{ item }}"
        remote_src: true
        mode: "0755"
      loop: [kubeadm, kubectl, kubelet]

    # A hard reset may follow.
    - name: Write it to the disk
      ansible.builtin.command:
        argv: [sync, -f, "{{ kubernetes_installed }}", "{{ kubernetes_backup }}"]
      changed_when: false

    - name: Restart the kubelet
      ansible.builtin.systemd_service:
        name: "{{ kubernetes_unit }}"
        state: restarted
        daemon_reload: true
