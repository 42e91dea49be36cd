---
# One host for each single-node OpenShift cluster. No SSH is used.
cell_sites:
  hosts:
    sno001:
      maintain_kubeconfig: ~/.kube/sno001
