---
# What is previewed is named by the maintain role's variables.
preview_fail_on_blockers: true
preview_check_hosts: false
