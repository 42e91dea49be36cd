---
galaxy_info:
  author: The edgeops.maintenance maintainers
  description: Patch, reboot or upgrade nodes, and keep their clusters running.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
