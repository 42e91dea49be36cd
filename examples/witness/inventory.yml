---
# The cluster has two RKE2 servers, and this third node has joined it as an agent. It needs SSH and root.
oslo:
  vars:
    maintain_kubeconfig: ~/.kube/oslo
  hosts:
    witness:
