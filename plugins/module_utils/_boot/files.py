"""Shell text that writes boot files so that a power cut leaves either the old or the new."""

from __future__ import annotations

import shlex
from shlex import quote

UNFINISHED = ".edgeops-new"
# A boot loader does not replay a journal. XFS empties its own only when it is frozen, which / must never be.
FLUSH = """
for disk in / /var /etc /boot /boot/efi /efi; do [ ! -d $disk ] || sync -f $disk; done
if [ "$(findmnt -no FSTYPE /boot)" = xfs ]; then
  setsid -w sh -c 'trap "" HUP TERM; fsfreeze -f /boot && fsfreeze -u /boot' || true
fi
"""


def written_by(command: str, path: str) -> str:
    """`command` is given the file to write, as $new."""
    return f'new={quote(path + UNFINISHED)}; rm -f "$new"; {command}; sync "$new"; mv -f "$new" {quote(path)}\n'


def put(path: str, text: str) -> str:
    return written_by(f'printf %s {quote(text)} > "$new"', path)


def remove(*paths: str) -> str:
    return f"rm -rf {shlex.join(paths)}\n{remove_unfinished(*paths)}"


def remove_unfinished(*paths: str) -> str:
    return f"rm -f {shlex.join(path + UNFINISHED for path in paths)}\n"
