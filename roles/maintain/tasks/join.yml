---
- name: Take part in the run
  edgeops.maintenance.rollout:
    stage: join
  delegate_to: localhost
  become: false
