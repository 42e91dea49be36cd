---
- name: Upgrade the clusters, batch by batch
  ansible.builtin.import_playbook: plays/with_work.yml
  vars:
    __maintain_preset: upgrade
    # Whoever narrows the preview with maintain_hosts does not mean to upgrade the whole fleet.
    __edgeops_pattern_from: "{{ 'maintain_hosts' if upgrade_hosts | default('all', true) == 'all' else 'upgrade_hosts' }}"
