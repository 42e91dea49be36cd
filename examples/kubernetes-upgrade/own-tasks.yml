---
# For an installer that the collection does not know. The run still checks, orders, drains and proves.
- name: Upgrade the kubelets with a task file of your own
  ansible.builtin.import_playbook: edgeops.maintenance.maintain
  vars:
    maintain_kubernetes_version: v1.34.3
    maintain_tasks: tasks/kubelet.yml
