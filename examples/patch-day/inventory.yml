---
oslo:
  vars:
    maintain_kubeconfig: ~/.kube/oslo
    # Hosts reboot over SSH. Their BMCs are optional, and are for one that hangs or is off.
    maintain_bmc:
      address: "{{ bmc_address }}"
      username: maintenance
      password: "{{ lookup('ansible.builtin.env', 'BMC_PASSWORD') }}"
      ca_cert: ~/pki/bmc-ca.pem
  hosts:
    node-a:
      bmc_address: https://bmc-a.example.org
    node-b:
      bmc_address: https://bmc-b.example.org
