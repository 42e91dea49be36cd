---
- name: Install the kubelet
  become: true
  ansible.builtin.get_url:
    url: "{{ kubelet_url }}"
    checksum: sha256:{{ kubelet_url }}.sha256
    dest: /opt/bin/kubelet
    mode: "0755"
  vars:
    kubelet_url: https://mirror.example.org/kubernetes/{{ maintain_kubernetes_version }}/bin/linux/amd64/kubelet

- name: Restart it
  become: true
  ansible.builtin.systemd_service:
    name: kubelet.service
    state: restarted
