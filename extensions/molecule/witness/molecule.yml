---
prerun: false
dependency:
  enabled: false
ansible:
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/.dev
    LAB_SCENE: lab.etcd_site:two_and_a_joined_third
  playbooks:
    create: ../_lab/create.yml
    destroy: ../_lab/destroy.yml
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
