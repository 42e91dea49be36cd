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
    # The window is here, and not in the playbook, so that restore can end it after a failure.
    maintain_window:
      name: oslo-uplink
      start: now
      duration: 2h
      timezone: Europe/Oslo
      links: [edge-north]
      kytos_url: https://kytos.example.org
      alertmanager_url: https://alerts.example.org
      # This circuit has no other route. Without this line, the run is refused.
      confirm_outage: [render-farm]
      # You reach the site through this circuit, so it must never be disabled.
      protected_services: [site-management]
  hosts:
    node-a:
      bmc_address: https://bmc-a.example.org
