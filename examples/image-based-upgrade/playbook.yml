---
- name: Upgrade OpenShift from a seed image
  ansible.builtin.import_playbook: edgeops.maintenance.upgrade
  vars:
    upgrade_seed_image: registry.example.org/seeds/du:4.16.3
    upgrade_seed_version: 4.16.3
    upgrade_seed_cpus: 16
    upgrade_seed_reserved_cpus: 0-1,8-9
    upgrade_pull_secret_file: ~/pull-secret.json
    upgrade_registry_ca_cert: ~/pki/registry-ca.pem
    # The old release is kept, so you can still roll back. To delete it, run again with -e upgrade_state=finalized.
    upgrade_state: upgraded
