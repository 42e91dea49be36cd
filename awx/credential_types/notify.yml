---
name: Maintenance notifications
description: Where a maintenance reports its start, each failure and its end.
inputs:
  fields:
    - {id: urls, label: Apprise URLs, help_text: One URL on each line., type: string, secret: true, multiline: true}
  required: [urls]
injectors:
  extra_vars:
    maintain_notify: "{{ urls }}"
