---
namespace: edgeops
name: maintenance
version: 0.4.0
readme: README.md
description: Patch, reboot and upgrade machines at edge sites where nobody can press a button
authors:
  - The edgeops.maintenance maintainers
license:
  - GPL-3.0-or-later
tags: [infrastructure, kubernetes, kubevirt, redfish, openshift, maintenance]
# The project has no public repository. Galaxy requires one, so whoever publishes runs `make build REPOSITORY=URL`.
build_ignore:
  # All hidden files but .ansible-lint, which Galaxy's importer reads.
  - ".[!a]*"
  - .ansible
  - .ansible-lint-ignore
  - "*.tar.gz"
  - "*/__pycache__"
  - ansible.cfg
  - awx
  - build
  - changelogs
  - constraints.txt
  - "examples/*/maintenance-reports"
  - extensions
  - maintenance-reports
  - Makefile
  - pyproject.toml
  - requirements-dev.txt
  - tests
