---
- name: Ask
  ansible.builtin.import_tasks: serve.yml
  vars:
    __maintain_stage: look
    __maintain_title: Ask the host what it needs

- name: Download
  ansible.builtin.import_tasks: serve.yml
  vars:
    __maintain_stage: download
    __maintain_title: Download what the host needs
