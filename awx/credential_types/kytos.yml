---
name: Kytos login
description: A token, or a username and a password, for the controller that maintain_window names.
inputs:
  fields:
    - {id: token, label: Token, type: string, secret: true}
    - {id: username, label: Username, type: string}
    - {id: password, label: Password, type: string, secret: true}
injectors:
  env:
    KYTOS_TOKEN: "{{ token }}"
    KYTOS_USERNAME: "{{ username }}"
    KYTOS_PASSWORD: "{{ password }}"
