---
- name: Start the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the scene that the scenario names in LAB_SCENE
      ansible.builtin.command:
        argv:
          - "{{ ansible_playbook_python }}"
          - -m
          - lab.background
          - start
          - "{{ lookup('env', 'LAB_SCENE') }}"
          - "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
        chdir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}/tests"
      changed_when: true
