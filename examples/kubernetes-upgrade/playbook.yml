---
# For k3s, give a version such as v1.34.3+k3s1, and for kubeadm one such as v1.34.3. The hosts need SSH and root.
- name: Upgrade RKE2, servers first
  ansible.builtin.import_playbook: edgeops.maintenance.maintain
  vars:
    maintain_kubernetes_version: v1.34.3+rke2r3
    # It has a folder for each version. Without this line, the nodes download from RKE2's own releases.
    maintain_kubernetes_source: https://mirror.example.org/rke2
