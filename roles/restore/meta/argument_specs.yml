---
argument_specs:
  main:
    short_description: Undo what a failed or cancelled maintenance left
    description: Takes the variables of the C(maintain) role. With C(maintain_id), it undoes that change only.
    author: The edgeops.maintenance maintainers
    options:
      restore_window:
        description: The window to end, as a dict of the options of M(edgeops.maintenance.window). It defaults to C(maintain_window).
        type: raw
      restore_force:
        description: Also uncordon a node that is not Ready, and take a node over from a running job, which then fails.
        type: raw
        default: false
