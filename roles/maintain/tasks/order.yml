---
# The first nodes of all sites come first, so that forks go to hosts that can work, and not to those that would wait.
- name: Line the hosts up
  ansible.builtin.add_host:
    name: "{{ item }}"
    groups: edgeops_in_order
  loop: >-
    {{ ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars) | map(attribute='__maintain_turn.wave', default=0))
       | sort(attribute='1') | map('first') | list }}
  changed_when: false
