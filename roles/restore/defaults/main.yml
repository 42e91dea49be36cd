---
# The cluster, the node and the change are named by the maintain role's variables.
restore_window: "{{ maintain_window | default({}) }}"
restore_force: false
