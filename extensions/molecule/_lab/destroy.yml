---
- name: Stop the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop the scene
      ansible.builtin.command:
        argv:
          - "{{ ansible_playbook_python }}"
          - -m
          - lab.background
          - stop
          - "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
        chdir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}/tests"
      changed_when: true
