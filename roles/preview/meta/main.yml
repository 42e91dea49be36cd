---
galaxy_info:
  author: The edgeops.maintenance maintainers
  description: Show what a maintenance will affect, and whether it can succeed.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
