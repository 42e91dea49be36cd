---
- name: Note that the host was not begun
  ansible.builtin.set_fact:
    __maintain_outcome: "{{ 'skipped' if __maintain_done_meanwhile else 'deferred' }}"
    __maintain_message: >-
      {{ 'Another run finished it.' if __maintain_done_meanwhile
         else __maintain_deferred_reason | default('Its work would not fit the time left in the window.', true) }}
  vars:
    __maintain_done_meanwhile: "{{ __maintain_entry.status | default('') == 'finished' }}"
