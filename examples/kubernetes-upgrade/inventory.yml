---
oslo:
  vars:
    maintain_kubeconfig: ~/.kube/oslo
  hosts:
    server-1:
    agent-1:
