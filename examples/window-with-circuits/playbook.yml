---
# The logins come from KYTOS_TOKEN and ALERTMANAGER_TOKEN in the environment, if those servers need one.
- name: Silence the alerts, move the circuits off a link, reboot, and put everything back
  ansible.builtin.import_playbook: edgeops.maintenance.maintain
  vars:
    maintain_id: CHG-1045
    maintain_action: reboot
    # A node is started only if this much of the window is left.
    maintain_window_estimate: 20 min
