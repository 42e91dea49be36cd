"""Whether an install could disturb what runs on the host, so that its node must be drained first."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .._core.data import listing
from .inventory import Change
from .kernel_packages import is_kernel
from .replaced_files import HOST_PROCESSES, IS_A_LOGIN
from .shell import Part, Shell, part, words
from .survey import PackageSurvey

# Our own shell, and the sudo above it, end by themselves. The server that has started them does not.
_OURS = r"""read -r p _ </proc/self/stat; ours=
while parent=$(sed -n "s/^PPid:.//p" /proc/$p/status) && [ "${parent:-0}" -gt 1 ]; do
  ours="$ours /proc/$p "; p=$parent
done"""
# Lines of a user's name, a tab, and a file that it has mapped, has open, or was given as an argument, as a script is.
_OF_PROCESSES = rf"""for p in $processes; do
  case $ours in *" $p "*) continue ;; esac
  read -r name <$p/comm && ! {{ {IS_A_LOGIN}; }} || continue
  printf "\t%s\n" "$name"; cat $p/maps; ls -l $p/fd; tr "\0" "\n" <$p/cmdline; echo
done 2>/dev/null | awk '
/^\t/ {{ user = substr($0, 2); next }}
start = index($0, "/") {{ print user "\t" substr($0, start) }}'"""
# The same for a unit's own files, and the programs that it has run. A package's scripts restart its units.
_OF_UNITS = r"""[ ! -d /run/systemd/system ] || {
  systemctl list-units --plain --no-legend --state=active,activating,reloading --type=service,socket,timer,path,mount |
  awk '{ print $1 }' | tr "\n" "\0" |
  xargs -0 -r systemctl show -p Id,FragmentPath,DropInPaths,SourcePath,ExecStart -- |
  awk -v RS= '{
    for (i = 1; i <= NF; i++) if ($i ~ /^Id=/) unit = substr($i, 4)
    for (i = 1; i <= NF; i++) if (start = index($i, "/")) print unit "\t" substr($i, start)
  }'
}"""
# A package may name /lib or /bin where the kernel shows /usr/lib or /usr/bin.
_THOSE_OF_THE_PACKAGES = r"""awk -F "\t" '
function plain(path) {
  sub(/(\.dpkg-(new|tmp)|;[0-9a-f]+)? \(deleted\)$/, "", path); sub(/^\/usr\//, "/", path); return path
}
NF == 1 { shipped[plain($1)] = $1; next }
plain($2) in shipped && !seen[$0]++ { print $1 "\t" shipped[plain($2)] }'"""
_NO_FOLDERS = r"""while IFS= read -r line; do [ -d "/${line#*	/}" ] || printf "%s\n" "$line"; done"""


def reason_to_drain(shell: Shell, survey: PackageSurvey, changes: Sequence[Change], may_reboot: bool) -> str:
    """Empty if the packages can be installed in service."""
    if survey.damaged or survey.unfinished:
        return "an interrupted install must be finished"
    if may_reboot and (kernels := [change.name for change in changes if change.new and is_kernel(change.name)]):
        return f"{listing(kernels, 3)} may need a reboot"
    if not (installed := [change.name for change in changes if change.old]):
        return ""
    # A root that may not look into other processes would find none.
    script = (
        f"files=$({survey.manager.files_of(words(installed))}) && cat /proc/1/maps >/dev/null || exit\n"
        f"{HOST_PROCESSES}\n{_OURS}\n"
        f'users=$({{ printf "%s\\n" "$files"\n{_OF_PROCESSES}\n{_OF_UNITS}\n}} | {_THOSE_OF_THE_PACKAGES}) || exit\n'
        f'printf "%s\\n" "$users" | {_NO_FOLDERS} | head -n 200'
    )
    return _explained(shell.ask(part("users", script))["users"])


def _explained(answer: Part) -> str:
    found = re.findall(r"^(.+)\t(/.+)$", answer.text, re.M)
    if found:
        users, files = (sorted(set(column)) for column in zip(*found, strict=True))
        return f"{listing(users, 3)} {'uses' if len(users) == 1 else 'use'} {listing(files, 2)}"
    if answer.code or answer.text.strip():
        return f"it cannot tell what uses the packages' files ({' '.join(answer.text.split())[:200] or 'no answer'})"
    return ""
