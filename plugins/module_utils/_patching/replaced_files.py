"""Processes that still run a program or a library which an update has replaced."""

from __future__ import annotations

import re
from typing import NamedTuple

from .shell import Parts, part

# Sets $processes. The shell's own tests pick them, so a host with nothing to report starts one program.
# A container has a root or process numbers of its own.
HOST_PROCESSES = """processes=
for p in /proc/[0-9]*; do [ $p/root -ef / ] && [ $p/ns/pid -ef /proc/self/ns/pid ] && processes="$processes $p"; done"""
# For the process $p with its $name. A login, such as ours, ends by itself.
IS_A_LOGIN = 'case $name in sshd*) grep -qs "^sshd[a-z-]*: [^/]" $p/cmdline ;; *) false ;; esac'
# /opt and /usr/local also hold programs that update themselves, so only a package's file counts there.
SCRIPT = part(
    "replaced",
    HOST_PROCESSES
    + r"""
maps=/dev/null; for p in $processes; do maps="$maps $p/maps"; done
grep -sE "^[^ ]+ (..x. .* /(usr|lib[^/ ]*|s?bin|opt)/.*|.* /(usr|lib[^/ ]*|opt)/.*\.so([.;].*)?) \(deleted\)$" $maps |
sed -E "s|/maps:[^/]*| |; s/(\.dpkg-(new|tmp)|;[0-9a-f]{8})? \(deleted\)$//" | sort -u -k2 -k1,1 |
while read -r p file; do
  case $file in /opt/*|/usr/local/*)
    [ "$file" = "$asked" ] || { asked=$file; { dpkg -S "$file" || rpm -qf "$file"; } >/dev/null 2>&1; unowned=$?; }
    [ $unowned = 0 ] || continue ;;
  esac
  read -r name 2>/dev/null <$p/comm || continue
  ! { """
    + IS_A_LOGIN
    + r"""; } || continue
  printf "%s\t%s\n" "$name" "$file"
done | sort -u | head -n 500""",
)


class Replaced(NamedTuple):
    programs: list[str]
    files: list[str]


def in_use(parts: Parts) -> Replaced:
    found = re.findall(r"^(.+)\t(/.+)$", parts["replaced"].text, re.M)
    return Replaced(sorted({program for program, _ in found}), sorted({file for _, file in found}))
