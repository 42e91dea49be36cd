---
oslo:
  vars:
    maintain_kubeconfig: ~/.kube/oslo
  hosts:
    node-a:
    node-b:
