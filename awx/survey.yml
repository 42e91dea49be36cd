---
name: Maintenance
description: The preview and the maintenance get the same answers.
spec:
  - variable: maintain_id
    question_name: Change
    question_description: Its name, such as a ticket. A node that has finished this change is skipped.
    type: text
    required: true
    default: ""
    min: 1
    max: 100
  - variable: maintain_action
    question_name: Action
    question_description: What follows the drain and your own tasks.
    type: multiplechoice
    choices: [none, reboot]
    required: true
    default: none
  - variable: maintain_hosts
    question_name: Hosts
    question_description: A host pattern. Left empty, all.
    type: text
    required: false
    default: ""
    min: 0
    max: 1024
  - variable: maintain_reason
    question_name: Reason
    question_description: Recorded on each node while it is in maintenance.
    type: text
    required: false
    default: ""
    min: 0
    max: 200
  - variable: maintain_max_unavailable
    question_name: Nodes out at once
    question_description: In each cluster, however many slices work on it.
    type: integer
    required: true
    default: 1
    min: 1
    max: 100
  - variable: maintain_delete_emptydir_data
    question_name: Delete emptyDir data
    question_description: Whether pods that keep data in an emptyDir may be evicted.
    type: multiplechoice
    choices: ["false", "true"]
    required: true
    default: "false"
  - variable: maintain_force
    question_name: Force
    question_description: Whether VMs that cannot migrate may be stopped.
    type: multiplechoice
    choices: ["false", "true"]
    required: true
    default: "false"
