---
# Finds the service and the program called kubernetes_program, and names the folders of this upgrade.
- name: Read the architecture
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", platform, python]

- name: List the enabled services
  ansible.builtin.command: # noqa: command-instead-of-module
    argv: [systemctl, list-unit-files, --state=enabled, --no-legend, --type=service]
  register: kubernetes_enabled
  changed_when: false

- name: Name the version and the folders
  ansible.builtin.set_fact:
    kubernetes_release: "{{ kubernetes_typed }}"
    kubernetes_staged: /var/lib/kubernetes-upgrade/staged/{{ kubernetes_typed }}
    kubernetes_backup: /var/lib/kubernetes-upgrade/before-{{ kubernetes_typed }}
    kubernetes_arch: "{{ {'x86_64': 'amd64', 'aarch64': 'arm64', 'armv7l': 'arm'}[ansible_facts.architecture] }}"
    kubernetes_units: "{{ kubernetes_enabled.stdout.split() | select('match', kubernetes_patterns[kubernetes_program]) }}"
  vars:
    kubernetes_typed: v{{ maintain_kubernetes_version | trim | regex_replace('^[vV]', '') }}
    kubernetes_patterns:
      rke2: rke2-(server|agent)[.]service
      k3s: k3s(-.+)?[.]service
      kubelet: kubelet[.]service

- name: Check that there is one service
  ansible.builtin.assert:
    that: kubernetes_units | length == 1
    fail_msg: >-
      This host must have exactly one enabled {{ kubernetes_program }} service, and has
      {{ kubernetes_units | join(', ') or 'none' }}. Check that these task files are for its distribution.
    quiet: true

- name: Ask where the program is
  ansible.builtin.command: # noqa: command-instead-of-module
    argv: [systemctl, show, --property=ExecStart, --value, "{{ kubernetes_units[0] }}"]
  register: kubernetes_start
  changed_when: false
  # The service's arguments may hold the cluster's token.
  no_log: true

- name: Name the service and the program
  ansible.builtin.set_fact:
    kubernetes_unit: "{{ kubernetes_units[0] }}"
    kubernetes_installed: "{{ kubernetes_start.stdout | regex_findall('path=([^ ]+)') | first }}"
