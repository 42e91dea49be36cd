---
oslo:
  vars:
    maintain_kubeconfig: ~/.kube/oslo
    # The cluster's API is down while its only server restarts. Leave this line out if you have three servers.
    maintain_allow_control_plane_outage: true
  hosts:
    server-1:
    agent-1:
