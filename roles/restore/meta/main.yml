---
galaxy_info:
  author: The edgeops.maintenance maintainers
  description: Undo what a failed or cancelled maintenance left.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
