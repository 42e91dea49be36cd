---
galaxy_info:
  author: The edgeops.maintenance maintainers
  description: Upgrade a single-node OpenShift cluster from a seed image
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
