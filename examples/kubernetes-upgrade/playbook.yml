---
# For k3s or kubeadm, use the task files whose names begin with k3s_ or kubeadm_. The hosts need SSH and root.
- name: Upgrade RKE2, servers first
  ansible.builtin.import_playbook: edgeops.maintenance.maintain
  vars:
    maintain_kubernetes_version: v1.34.3+rke2r3
    maintain_stage_tasks: ../tasks/rke2_stage.yml
    maintain_tasks: ../tasks/rke2_install.yml
    # It has a folder for each version, with the files of that release.
    kubernetes_source: https://mirror.example.org/rke2
