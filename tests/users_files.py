"""For the tests of the user's own files, which run on the oldest and the newest ansible-core too."""

import json

import pytest

from lab import tools

MAINTAIN = "edgeops.maintenance.maintain"
CORES = [None, *(pytest.param(f"ansible-core-{version}", marks=pytest.mark.long) for version in ("2.16", "2.22"))]
# For a plain host that no test connects to. Its ssh fails without opening a socket.
OFFLINE = {"ansible_ssh_common_args": "-o ProxyCommand=false"}


def write(folder, files):
    """`files` maps each relative path to its text, or to its data."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))


def on(core, ansible):
    if core:
        ansible.programs = tools.environment(core)
    return ansible
