---
- name: Check the variables
  ansible.builtin.assert:
    that:
      - maintain_kubernetes_version | default('') | string | trim is match('[vV]?[0-9][0-9A-Za-z.+-]+$')
      - kubernetes_source | default('') is match('https?://|/')
    fail_msg: >-
      Set maintain_kubernetes_version, and set kubernetes_source to the URL of a mirror or to the absolute path of a
      folder on the controller.
    quiet: true

- name: Find the service
  ansible.builtin.import_tasks: locate.yml

- name: Check that the service starts the program itself
  ansible.builtin.assert:
    that: kubernetes_installed | basename == kubernetes_program
    fail_msg: >-
      {{ kubernetes_unit }} starts {{ kubernetes_installed }}, and not {{ kubernetes_program }}. Copy these task
      files, and set kubernetes_installed in locate.yml to the program's path.
    quiet: true

- name: Look for cgroup v2
  ansible.builtin.stat:
    path: /sys/fs/cgroup/cgroup.controllers
    get_checksum: false
  register: kubernetes_cgroup_v2

- name: Check that the new kubelet can start
  ansible.builtin.assert:
    that: >-
      kubernetes_cgroup_v2.stat.exists or kubernetes_allow_cgroup_v1 | default(false) | bool
      or kubernetes_release.split('.')[1] | int < 35
    fail_msg: >-
      This host has cgroup v1, on which the kubelet of {{ kubernetes_release }} does not start. Boot it with
      systemd.unified_cgroup_hierarchy=1 first. Or set failCgroupV1 to false in the kubelet's configuration, and
      kubernetes_allow_cgroup_v1 to true.
    quiet: true

- name: Ask whether a package owns the program
  ansible.builtin.command:
    argv: [sh, -c, 'dpkg-query --search "$0" || rpm --query --file "$0"', "{{ kubernetes_installed }}"]
  register: kubernetes_package
  changed_when: false
  failed_when: false

- name: Leave a package's files alone
  ansible.builtin.assert:
    that: kubernetes_package.rc != 0 or kubernetes_replace_packaged | default(false) | bool
    fail_msg: >-
      {{ kubernetes_installed }} belongs to a package, whose next update would overwrite it. Upgrade the package in a
      task file of your own. Or hold the package, and set kubernetes_replace_packaged to true.
    quiet: true

- name: Make the folders
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0700"
  loop: ["{{ kubernetes_staged }}/bin", "{{ kubernetes_backup }}"]

- name: Find the downloads of other versions
  ansible.builtin.find:
    paths: "{{ kubernetes_staged | dirname }}"
    file_type: directory
    excludes: ["{{ kubernetes_release }}"]
  register: kubernetes_stale

- name: Remove them, and the mark of an earlier staging
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ kubernetes_stale.files | map(attribute='path') | list + [kubernetes_staged ~ '/verified'] }}"
