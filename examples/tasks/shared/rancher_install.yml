---
# RKE2 and k3s, which differ only in kubernetes_program.
- name: Find what was staged
  ansible.builtin.import_tasks: staged.yml

- name: Ask the installed program for its version
  ansible.builtin.command:
    argv: ["{{ kubernetes_installed }}", --version]
  register: kubernetes_old_version
  changed_when: false

- name: Name the data folder
  ansible.builtin.set_fact:
    kubernetes_data: "{{ kubernetes_data_dir | default('/var/lib/rancher/' ~ kubernetes_program) }}"

- name: Look for the data folder, and for a server's files in it
  ansible.builtin.stat:
    path: "{{ kubernetes_data }}/{{ item }}"
    get_checksum: false
  loop: [agent, server/db/etcd/member, server/db/state.db, server/token]
  register: kubernetes_found

- name: Note what is there
  ansible.builtin.set_fact:
    kubernetes_has: "{{ kubernetes_found.results | selectattr('stat.exists') | map(attribute='item') | list }}"

# Otherwise a server would pass for an agent, and get no backup.
- name: Check the data folder
  ansible.builtin.assert:
    that: "'agent' in kubernetes_has"
    fail_msg: "{{ kubernetes_data }} is not the data folder of {{ kubernetes_program }}. Set kubernetes_data_dir."
    quiet: true

# If the new program is in place, an earlier run made the backup, and the service may be down.
- name: Back up a server
  when: kubernetes_release not in kubernetes_old_version.stdout.split()
  block:
    - name: Take an etcd snapshot
      ansible.builtin.command:
        argv:
          - "{{ kubernetes_installed }}"
          - etcd-snapshot
          - save
          - --name=before-upgrade
          - --data-dir={{ kubernetes_data }}
      changed_when: true
      when: "'server/db/etcd/member' in kubernetes_has"

    # SQLite's own backup is consistent while the server writes.
    - name: Copy the SQLite database
      ansible.builtin.command:
        argv:
          - "{{ ansible_facts.python.executable }}"
          - -c
          - import sqlite3, sys; sqlite3.connect(sys.argv[1]).backup(sqlite3.connect(sys.argv[2]))
          - "{{ kubernetes_data }}/server/db/state.db"
          - "{{ kubernetes_backup }}/state.db"
      changed_when: true
      when: "'server/db/state.db' in kubernetes_has"

    - name: Copy the token, without which no backup can be restored
      ansible.builtin.copy:
        src: "{{ kubernetes_data }}/server/token"
        dest: "{{ kubernetes_backup }}/token"
        remote_src: true
        mode: "0600"
      diff: false
      when: "'server/token' in kubernetes_has"

- name: Replace the image archives
  when: kubernetes_images | default([]) | length > 0
  block:
    - name: Install the new archives
      ansible.builtin.copy:
        src: "{{ kubernetes_staged }}/{{ item }}"
        dest: "{{ kubernetes_data }}/agent/images/"
        remote_src: true
        mode: "0644"
      loop: "{{ kubernetes_images }}"

    - name: Find the old archives, which each start would import again
      ansible.builtin.find:
        paths: "{{ kubernetes_data }}/agent/images"
        patterns: [rke2-images*, k3s-airgap-images*]
        excludes: "{{ kubernetes_images }}"
      register: kubernetes_old_images

    - name: Remove the old archives
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: "{{ kubernetes_old_images.files | map(attribute='path') | list }}"

- name: Install the program
  ansible.builtin.copy:
    src: "{{ kubernetes_staged }}/bin/{{ kubernetes_program }}"
    dest: "{{ kubernetes_installed }}"
    remote_src: true
    mode: "0755"

# A hard reset may follow.
- name: Write it to the disk
  ansible.builtin.command:
    argv: [sync, -f, "{{ kubernetes_installed }}", "{{ kubernetes_backup }}"]
  changed_when: false

# The units set no time limit of their own.
- name: Restart the service
  ansible.builtin.systemd_service:
    name: "{{ kubernetes_unit }}"
    state: restarted
  timeout: "{{ kubernetes_restart_timeout | default(900) }}"
