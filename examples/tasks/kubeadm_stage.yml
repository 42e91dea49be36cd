---
# For maintain_stage_tasks, with kubeadm_install.yml. See docs/kubernetes-upgrades.md.
- name: Stage kubeadm, kubectl and the kubelet
  become: true
  when: not ansible_check_mode
  vars:
    kubernetes_program: kubelet
  block:
    - name: Prepare
      ansible.builtin.import_tasks: shared/prepare.yml

    - name: Fetch the files
      ansible.builtin.include_tasks: shared/fetch.yml
      vars:
        kubernetes_file: bin/linux/{{ kubernetes_arch }}/{{ kubernetes_tool }}
        kubernetes_sums: "{{ kubernetes_file }}.sha256"
      loop: [kubeadm, kubectl, kubelet]
      loop_control:
        loop_var: kubernetes_tool

    - name: Read the cluster's configuration
      ansible.builtin.import_tasks: shared/kubeadm_configuration.yml

    - name: Look for the patches
      ansible.builtin.stat:
        path: "{{ kubernetes_patches }}"
        follow: true
      register: kubernetes_patch_folder
      when: kubernetes_patches | default('') | length > 0

    - name: Check the patches' folder
      ansible.builtin.assert:
        that: kubernetes_patches is match('/') and kubernetes_patch_folder.stat.isdir | default(false)
        fail_msg: "{{ kubernetes_patches }} is no folder on this node. Set kubernetes_patches to the absolute path of one."
        quiet: true
      when: kubernetes_patches | default('') | length > 0

    - name: Keep the node's own settings
      when: not kubernetes_discard_changes | default(false) | bool
      block:
        - name: Find the settings that kubeadm would drop
          ansible.builtin.script:
            cmd: >-
              shared/kubeadm_local_changes.py --staged={{ kubernetes_staged | quote }}
              --installed={{ kubernetes_installed | dirname | quote }}
              --node={{ maintain_node | default(inventory_hostname, true) | quote }}
              --patches={{ kubernetes_patches | default('') | quote }}
            executable: "{{ ansible_facts.python.executable }}"
          register: kubernetes_compared
          changed_when: false

        - name: Stop if a setting would be lost
          vars:
            # Over a terminal, sudo's warnings are among the lines.
            kubernetes_lost: "{{ kubernetes_compared.stdout_lines | select('match', '/') | list }}"
          ansible.builtin.assert:
            that: kubernetes_lost | length == 0
            fail_msg: >-
              The upgrade would drop these settings of this node: {{ kubernetes_lost | join(', ') }}.
              Put them into the ConfigMap kubeadm-config or kubelet-config. Or put them into kubeadm's patches, and set
              kubernetes_patches to their folder. To lose them, set kubernetes_discard_changes to true.
            quiet: true

    - name: Pull the images of the control plane
      ansible.builtin.command:
        argv:
          - "{{ kubernetes_staged }}/kubeadm"
          - config
          - images
          - pull
          - --kubernetes-version={{ kubernetes_release }}
          - --image-repository={{ kubernetes_cluster.imageRepository }}
      changed_when: true
      when: kubernetes_cluster | length > 0

    - name: Try the kubelet
      ansible.builtin.import_tasks: shared/try.yml
      vars:
        kubernetes_new_program: "{{ kubernetes_staged }}/kubelet"
