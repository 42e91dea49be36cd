---
# Ansible picks a play's hosts before it reads their variables, so such a pattern would be passed over.
- name: Check the host pattern
  ansible.builtin.fail:
    msg: >-
      Nothing was done, as the inventory sets the host pattern {{ __edgeops_pattern }}, and Ansible takes none from there.
      Give it as an extra variable, or use --limit.
  when:
    - __edgeops_pattern != 'all'
    - ansible_play_hosts_all | difference(query('ansible.builtin.inventory_hostnames', *[__edgeops_pattern] | flatten)) is truthy
  run_once: true # noqa: run-once[task]
