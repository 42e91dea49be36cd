---
galaxy_info:
  author: The edgeops.maintenance maintainers
  description: Say who a maintenance will hit, and whether it can succeed.
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
dependencies: []
