"""Kubernetes from packages.

Until the node is drained, the host's files stay as they are: the stage sees the new repository only in a mount
namespace of its own. So no other update can bring the new minor version early.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from .._core.data import listing
from .._core.errors import MaintenanceError
from .._patching import job
from .._patching.apt import CONFFILE_OPTIONS, UNATTENDED, Apt
from .._patching.failures import failure
from .._patching.shell import Shell, part, words
from . import repositories
from .commands import Command, run_commands, show, shown, write
from .installation import Installation
from .repositories import Edit, Move
from .request import OWN_TASKS, Request
from .version_rules import Version

_ZYPPER_LOCKS = "/etc/zypp/locks"
_APT = f"apt-get -q -y -o DPkg::Lock::Timeout=300 --allow-change-held-packages --no-remove {CONFFILE_OPTIONS}"
# dnf 4 says all, and dnf 5 says *.
_DNF = 'dnf -y "--setopt=disable_excludes=all,*" "--setopt=*.metadata_expire=-1"'
_ZYPPER = "zypper --non-interactive --no-refresh"
_UNPACK_RPM = "rpm --root $PWD/root --install --nodeps --noscripts --notriggers --nosignature --force {}"


@dataclass(frozen=True)
class Tool:
    """Its texts are shell commands, in which $names are packages, and $exact those with their versions."""

    repositories: str
    locks: str
    # Between a name and its version.
    joint: str
    # A repository that does not answer fails this only if the version is then missing.
    refresh: str
    # Prints a line "NAME VERSION" for each that is on offer.
    offers: str
    download: str
    install: str
    # Unpacks the download of $name in $version into the folder `root`.
    unpack: str


TOOLS = {
    "apt": Tool(
        "/etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources",
        "/etc/apt/preferences /etc/apt/preferences.d/*",
        "=",
        "apt-get -q -o APT::Get::List-Cleanup=0 update",
        "apt-cache madison $names | cut -d'|' -f1,2 | tr -d '|'",
        f"{_APT} --download-only install $exact",
        f"{_APT} install $exact",
        f"rm -f *.deb; {Apt().gather()}; dpkg-deb --extract *.deb root; rm *.deb",
    ),
    "dnf": Tool(
        "/etc/yum.repos.d/*.repo",
        "/etc/dnf/plugins/versionlock.list /etc/dnf/versionlock.toml",
        "-",
        "dnf -y --refresh makecache",
        f'{_DNF} -q repoquery --qf "%{{name}} %{{evr}}\\n" $names',
        # Unlike --downloadonly, this also tests the signatures and the disk space.
        f"{_DNF} --setopt=keepcache=1 --setopt=tsflags=test install $exact",
        f"{_DNF} install $exact",
        _UNPACK_RPM.format('$(find /var/cache/*dnf*/ -name "$name-${version#*:}.*.rpm" | head -n 1)'),
    ),
    "zypper": Tool(
        "/etc/zypp/repos.d/*.repo",
        _ZYPPER_LOCKS,
        "=",
        "zypper --non-interactive refresh",
        f"{_ZYPPER} --xmlout search --details --match-exact --type package $names"
        r""" | sed -n 's/.*<solvable .*name="\([^"]*\)".* edition="\([^"]*\)".*/\1 \2/p'""",
        f"{_ZYPPER} install --auto-agree-with-licenses --dry-run --download-only $exact",
        # The other two codes say that a reboot is needed, or that zypper has updated itself.
        f"{_ZYPPER} install --auto-agree-with-licenses $exact || case $? in 102|103) ;; *) false ;; esac",
        _UNPACK_RPM.format('$(find /var/cache/zypp/packages/ -name "$name-${version#*:}.*.rpm" | head -n 1)'),
    ),
}


class Packages:
    """The packages of one host, with its repositories and locks as they are now."""

    def __init__(self, shell: Shell, request: Request, installation: Installation) -> None:
        self._shell, self._request, self._installation = shell, request, installation
        self._tool, self._names = TOOLS[installation.manager], installation.packages
        self._record = f"{request.staged}/packages"
        parts = shell.ask(
            part("repositories", show(self._tool.repositories))
            + part("locks", show(self._tool.locks))
            + part("chosen", f"cat {self._record}"),
            private=True,
        )
        self._locks = shown(parts["locks"].text)
        self._chosen = dict(_rows(parts["chosen"].text)) if not parts["chosen"].code else {}
        running = Version.parse(installation.main.version) or request.target
        self._switch = repositories.switched(shown(parts["repositories"].text), running, request.target)

    def choose_versions(self, tools: Iterable[str]) -> None:
        """Finds the build of each package in the new repository. `tools` are only unpacked, and not installed."""
        names, target = sorted({*self._names, *tools}), self._request.target
        offered = f"{self._request.staged}/offered"
        script = f"{self._tool.refresh} || true\nnames='{words(names)}'; {self._tool.offers} > {offered}"
        command = Command("read the repositories", self._seeing(self._switch, script), "")
        run_commands(self._shell, [command], f"look for the packages of {target}")
        if self._shell.run.check_mode:
            self._chosen = dict.fromkeys(names, target.text)
            return
        parts = self._shell.ask(part("offered", f"cat {offered}") + part("log", f"tail -n 60 {job.LOG}"))
        rows = _rows(parts["offered"].text)
        found = {name: repositories.version_for(target, (v for n, v in rows if n == name)) for name in names}
        if missing := [name for name, version in found.items() if not version]:
            raise self._not_offered(missing, parts["log"].text)
        self._chosen = {name: version for name, version in found.items() if version}

    def download(self, programs: Mapping[str, str]) -> Command:
        """`programs` has the package of each program that the stage is to have in its folder `bin`."""
        script = f"exact={self._exact(self._chosen)}\n{self._tool.download}\ncd {self._request.staged}\n"
        for program, name in programs.items():
            if self._installation.inventory.has(name, self._chosen[name]):
                # Nothing is downloaded for what is installed already.
                installed = self._installation.program(program)
                script += f"cp {shlex.quote(installed.file if installed else program)} bin/{program}\n"
            else:
                script += f"name={words([name])} version={words([self._chosen[name]])}; {self._tool.unpack}\n"
                script += f'mv "$(find root -type f -path "*bin/{program}")" bin/{program}; rm -rf root\n'
        script += "chmod 755 bin/*\n"
        script += write(self._record, "".join(f"{name} {version}\n" for name, version in self._chosen.items()))
        return Command(f"download {listing(self._chosen)}", self._seeing(self._edits(), script), "")

    def switch(self) -> list[Command]:
        return [
            Command(f"move {path} to the new version", f"sed -i --follow-symlinks {script} {shlex.quote(path)}")
            for path, script in repositories.sed_scripts(self._edits()).items()
        ]

    def install(self) -> Command:
        tool = self._tool
        exact = self._exact({name: self._chosen.get(name, "") for name in self._names})
        # Another program may have dropped the lists of the new repository since the stage.
        script = f"exact={exact}\n{tool.download} >/dev/null 2>&1 || {tool.refresh} || true\n{tool.install}"
        if self._installation.manager == "apt":
            script = _keeping_holds(script, f"{self._request.backup}/holds")
        elif _ZYPPER_LOCKS in self._locks:
            script = self._seeing([], script)
        # After a failure, the next run stages again, as the repository may have another build by then.
        script = f"trap '[ $? = 0 ] || rm -f {self._request.staged}/verified' EXIT\n(\n{script}\n)"
        return Command(f"install {listing(self._names)}", script, "")

    def _edits(self) -> list[Edit]:
        inventory = self._installation.inventory
        moves = [Move(name, inventory.newest(name) or new, new) for name, new in self._chosen.items()]
        locks = {path: text for path, text in self._locks.items() if path != _ZYPPER_LOCKS}
        return [*self._switch, *repositories.relocked(locks, moves)]

    def _exact(self, versions: Mapping[str, str]) -> str:
        return shlex.quote(" ".join(f"{name}{self._tool.joint}{version}" for name, version in versions.items()))

    def _seeing(self, edits: Sequence[Edit], script: str) -> str:
        """Runs it where the files have these edits, and where zypper has no lock on our packages."""
        copy = f"{self._request.staged}/view"
        makers = {
            path: f"sed {sed} {shlex.quote(path)} > {copy}{number}"
            for number, (path, sed) in enumerate(repositories.sed_scripts(edits).items())
        }
        if _ZYPPER_LOCKS in self._locks:
            others = repositories.without_locks_of(self._locks[_ZYPPER_LOCKS], self._names)
            makers[_ZYPPER_LOCKS] = write(f"{copy}{len(makers)}", others)
        mounts = "".join(
            f"{make}; mount --bind {copy}{number} {shlex.quote(path)}\n"
            for number, (path, make) in enumerate(makers.items())
        )
        return f"unshare --mount sh -ec {shlex.quote(mounts + script)}"

    def _not_offered(self, missing: list[str], log: str) -> MaintenanceError:
        target, trouble = self._request.target, failure(self._shell.label, "read the repositories", log)
        if self._switch:
            cause = f"{listing(sorted({edit.path for edit in self._switch}))} was tried with {self._switch[0].new}."
        else:
            cause = "None of them had to be switched to another minor version, as far as their addresses show."
        is_known = any(row["code"] != "package_manager_failed" for row in trouble.details.get("blockers", ()))
        remedy = f"Check the version, and add a repository that has it. {OWN_TASKS}"
        return MaintenanceError(
            f"No repository of the host has {listing(missing)} in {target}. {cause}\n{trouble if is_known else remedy}"
        )


def _keeping_holds(script: str, file: str) -> str:
    """apt drops the hold of what it installs. The file outlives an install that is cut off."""
    return (
        f"{UNATTENDED}apt-mark showhold >> {file}; sync {file}\n"
        f"trap 'xargs -r apt-mark hold < {file} && rm {file}' EXIT\n{Apt.repair} || true\n{script}"
    )


def _rows(text: str) -> list[tuple[str, str]]:
    rows = re.findall(r"^ *(\S+) +(\d[\w.+:~^-]*) *$", text, re.M)
    return [(name, version.removeprefix("0:")) for name, version in rows]
