---
oslo:
  vars:
    maintain_kubeconfig: ~/.kube/oslo
    maintain_bmc:
      address: "{{ bmc_address }}"
      username: maintenance
      password: "{{ lookup('ansible.builtin.env', 'BMC_PASSWORD') }}"
      ca_cert: ~/pki/bmc-ca.pem
    # The BMC asks the system to restart. Without these two lines, the host is locked down over SSH and then reset.
    maintain_restart: graceful
    maintain_lockdown: false
  hosts:
    node-a:
      bmc_address: https://bmc-a.example.org
    node-b:
      bmc_address: https://bmc-b.example.org
