---
requires_ansible: ">=2.16.0,<2.23"
action_groups:
  k8s:
    - health_info
    - ibu
    - ibu_info
    - impact_info
    - kubernetes_version
    - node_maintenance
    - node_maintenance_info
    - node_removal
    - node_role
    - quorum_info
    - reboot
    - site_pause
    - status_info
    - vm_strategy
    - window
    - window_info
    - witness_plan
    - witness_policy
    - witness_storage
    - witness_tolerations
  bmc:
    - bmc_firmware
    - bmc_info
    - bmc_power
    - bmc_steps
