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
  hosts:
    node-a:
      bmc_address: https://bmc-a.example.org
    node-b:
      bmc_address: https://bmc-b.example.org
