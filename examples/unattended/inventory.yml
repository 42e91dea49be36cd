---
# A cluster.
oslo:
  vars:
    maintain_site: oslo
    maintain_kubeconfig: ~/.kube/oslo
    site_timezone: Europe/Oslo
  hosts:
    node-a:
    node-b:

# Plain hosts.
lima:
  vars:
    maintain_site: lima
    maintain_cluster: false
    site_timezone: America/Lima
  hosts:
    till-1:
