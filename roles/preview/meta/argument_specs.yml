---
argument_specs:
  main:
    short_description: Show what a maintenance will affect, and whether it can succeed
    description: Takes the variables of the C(maintain) role, only reads, prints tables and writes the report.
    author: The edgeops.maintenance maintainers
    options:
      preview_fail_on_blockers:
        description: Fail the hosts of a site that has blockers.
        type: raw
        default: true
      preview_check_hosts:
        description: Also make the checks of C(maintain) on task files, BMCs, hosts and an upgrade's seed, and fail the hosts that do not pass.
        type: raw
        default: false
