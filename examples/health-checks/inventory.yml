---
oslo:
  vars:
    maintain_kubeconfig: ~/.kube/oslo
    maintain_bmc:
      address: "{{ bmc_address }}"
      username: maintenance
      password: "{{ lookup('ansible.builtin.env', 'BMC_PASSWORD') }}"
      ca_cert: ~/pki/bmc-ca.pem
    # The BMC asks the system to restart, which needs no SSH. Without this line, the host is told over SSH.
    maintain_restart: graceful
    # These must hold before each node is drained, and after it is back.
    maintain_health:
      - api_version: apps/v1
        kind: Deployment
        namespace: default
        name: shop
        condition: Available
      - url: https://shop.example.org/healthz
      - alerts: [severity=critical]
        alertmanager_url: https://alerts.example.org
  hosts:
    node-a:
      bmc_address: https://bmc-a.example.org
    node-b:
      bmc_address: https://bmc-b.example.org
