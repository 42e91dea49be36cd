---
galaxy_info:
  author: The edgeops.maintenance maintainers
  description: Make a joined node the witness of its cluster, or replace a dead witness.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
