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
