---
# Sets kubernetes_cluster to kubeadm's ClusterConfiguration on a control plane node, and to {} on a worker.
- name: Look for an API server on this node
  ansible.builtin.stat:
    path: /etc/kubernetes/manifests/kube-apiserver.yaml
  register: kubernetes_api_server

- name: Read kubeadm's ConfigMap
  ansible.builtin.command:
    argv:
      - "{{ kubernetes_staged }}/kubectl"
      - --kubeconfig=/etc/kubernetes/admin.conf
      - --namespace=kube-system
      - get
      - configmap/kubeadm-config
      - --output=jsonpath={.data.ClusterConfiguration}
  register: kubernetes_config_map
  changed_when: false
  when: kubernetes_api_server.stat.exists

- name: Note the configuration
  ansible.builtin.set_fact:
    kubernetes_cluster: "{{ kubernetes_config_map.stdout | default('{}') | from_yaml }}"
