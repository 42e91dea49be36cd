---
- name: Note that the host was not begun
  ansible.builtin.set_fact:
    __maintain_outcome: "{{ 'skipped' if __maintain_done_meanwhile else 'deferred' }}"
    __maintain_message: "{{ 'Another run finished it.' if __maintain_done_meanwhile else 'Its work does not fit the window. Run it again in the next.' }}"
  vars:
    __maintain_done_meanwhile: "{{ __maintain_entry.status | default('') == 'finished' }}"
