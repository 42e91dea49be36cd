---
name: BMC login
description: For every BMC that is named by its address alone.
inputs:
  fields:
    - {id: username, label: Username, type: string}
    - {id: password, label: Password, type: string, secret: true}
  required: [username, password]
injectors:
  env:
    BMC_USERNAME: "{{ username }}"
    BMC_PASSWORD: "{{ password }}"
