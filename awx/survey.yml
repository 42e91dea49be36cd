---
name: Maintenance
description: The preview and the maintenance get the same answers.
# maintain_plan is not asked for, as an answer would replace the preview's artifact.
# Nor are maintain_check_tasks and maintain_reboot_check, which the preview runs before anyone has approved.
spec:
  - variable: maintain_id
    question_name: Change
    question_description: >-
      Its name, such as a ticket. A node that has finished this change is skipped, so a schedule for regular patching
      leaves it empty.
    type: text
    required: false
    min: 0
    max: 100
  - variable: maintain_action
    question_name: Action
    question_description: What follows the drain and your own tasks.
    type: multiplechoice
    choices: [none, reboot, reboot_if_needed]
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
    question_description: Recorded on each node while it is in maintenance, or with a pause.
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
  # These have no default, so that the inventory's value stands unless they are answered.
  - variable: maintain_workloads
    question_name: Permissions of workloads
    question_description: The entries that blockers print, one on each line. They replace those of the inventory.
    type: textarea
    required: false
    min: 0
    max: 16384
  - variable: maintain_packages
    question_name: Packages
    question_description: Which updates are installed.
    type: multiplechoice
    choices: [none, security, all]
    required: false
  - variable: maintain_packages_exclude
    question_name: Packages to hold
    question_description: Names or patterns, with commas between them.
    type: text
    required: false
    min: 0
    max: 1024
  - variable: maintain_kubernetes_version
    question_name: Kubernetes version
    question_description: The version that each node must end with. It is installed for kubeadm, RKE2 and k3s.
    type: text
    required: false
    min: 0
    max: 100
  - variable: maintain_kubernetes_unmanaged
    question_name: Upgrade a managed cluster
    question_description: Whether to go on although Rancher, Harvester or a Plan manages its version.
    type: multiplechoice
    choices: ["false", "true"]
    required: false
  - variable: maintain_firmware
    question_name: Firmware
    question_description: A JSON list of updates, each with component, version and image. Put no login in it.
    type: textarea
    required: false
    min: 0
    max: 16384
  - variable: maintain_stage_tasks
    question_name: Stage tasks
    question_description: A task file of the project, which runs before any node is drained.
    type: text
    required: false
    min: 0
    max: 1024
  - variable: maintain_tasks
    question_name: Tasks
    question_description: A task file of the project, which does the work on a drained node.
    type: text
    required: false
    min: 0
    max: 1024
  - variable: maintain_verify_tasks
    question_name: Verify tasks
    question_description: A task file of the project, which runs once the node is back in service.
    type: text
    required: false
    min: 0
    max: 1024
  - variable: maintain_health
    question_name: Health checks
    question_description: A JSON list of checks that must pass before and after each node. Put no login in it.
    type: textarea
    required: false
    min: 0
    max: 16384
  - variable: maintain_health_timeout
    question_name: Health timeout
    question_description: How long to wait for the health checks to pass, such as 5 min.
    type: text
    required: false
    min: 0
    max: 20
  - variable: maintain_soak
    question_name: Soak time
    question_description: How long a node must stay healthy before the next one goes, such as 10 min.
    type: text
    required: false
    min: 0
    max: 20
  - variable: maintain_park
    question_name: Park
    question_description: Whether the node stays out of service until it is restored.
    type: multiplechoice
    choices: ["false", "true"]
    required: false
  - variable: maintain_return_vms
    question_name: Return VMs
    question_description: Whether migrated VMs move back to the node where they began.
    type: multiplechoice
    choices: ["false", "true"]
    required: false
