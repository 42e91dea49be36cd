---
prerun: false
dependency:
  enabled: false
ansible:
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/.dev
    LAB_SCENE: lab.demo_upgrade:one_cluster
  playbooks:
    create: ../_lab/create.yml
    destroy: ../_lab/destroy.yml
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
