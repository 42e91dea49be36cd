"""How Kubernetes is installed on a host: its service, its programs, and the packages that own them."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from .._core.data import listing
from .._core.errors import Finding, Refused
from .._patching.inventory import Inventory
from .._patching.shell import Shell, part
from .._patching.survey import look
from .commands import PATH
from .request import OWN_TASKS, Distribution, Request
from .version_rules import Version

UPGRADE = "upgrade Kubernetes"
_UNITS = {
    Distribution.KUBEADM: "kubelet",
    Distribution.RKE2: "rke2-(server|agent)",
    Distribution.K3S: "k3s(-.+)?",
}
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "ppc64le": "ppc64le", "s390x": "s390x"}
# Only the path leaves the host, as the service's arguments may hold the cluster's token.
_SERVICES = r"""for unit in $({{ systemctl list-units --state=active --no-legend --plain --type=service
systemctl list-unit-files --state=enabled --no-legend --type=service; }} |
cut -d" " -f1 | grep -xE "{}[.]service" | sort -u)
do echo "service $unit $(systemctl is-active $unit)" \
"$(systemctl show --property=ExecStart --value $unit | sed -n "1s/^{{ path=\([^ ]*\) .*/\1/p")"; done"""
_DEB_OWNER = 'owner_of() { dpkg-query --search "$1" | grep -v ^diversion | cut -d: -f1; }\n'
_RPM_OWNER = 'owner_of() { rpm --query --file --qf "%{NAME}" "$1"; }\n'
_DESCRIBE = r"""describe() { [ -x "$2" ] || return 0; file=$(readlink -f "$2")
owner=$(owner_of "$file" 2>/dev/null) || owner=
writable=; [ ! -w "${file%/*}" ] || writable=yes
case $1 in kubeadm) asked="version --output=short" ;; kubectl) asked="version --client" ;; *) asked=--version ;; esac
said=$("$2" $asked 2>/dev/null | head -n 1)
printf "program\t%s\t%s\t%s\t%s\t%s\t%s\n" $1 "$2" "$file" "$owner" "$writable" "$said"; }
"""
_PROGRAM = re.compile(r"^program\t(\w+)\t(.+)\t(.+)\t(.*)\t(.*)\t(.*)$", re.M)


class Service(NamedTuple):
    unit: str
    is_active: bool
    program: str


class Program(NamedTuple):
    name: str
    # As it is called, and the file that this leads to.
    path: str
    file: str
    # Empty for a plain program.
    package: str = ""
    is_writable: bool = True
    version: str = ""
    is_left_alone: bool = False


@dataclass(frozen=True)
class Installation:
    service: Service
    # The service's own comes first.
    programs: tuple[Program, ...]
    # As uname says it.
    machine: str
    manager: str
    inventory: Inventory
    has_cgroup_v2: bool = True
    # curl or wget, or empty.
    downloader: str = "curl"
    # What an earlier run has left of this version: "begun", "ended" or nothing. And whether its files are all there.
    progress: str = ""
    is_staged: bool = False

    @property
    def main(self) -> Program:
        return self.programs[0]

    @property
    def architecture(self) -> str:
        return _ARCHITECTURES.get(self.machine, self.machine)

    @property
    def upgraded(self) -> list[Program]:
        return [one for one in self.programs if not one.is_left_alone]

    @property
    def plain(self) -> list[Program]:
        return [one for one in self.upgraded if not one.package]

    @property
    def packages(self) -> list[str]:
        """With RKE2's packages of the units, which need the same version as that of the program."""
        owners = {one.package for one in self.upgraded if one.package}
        if "rke2-common" in owners:
            owners |= {"rke2-server", "rke2-agent"} & self.inventory.versions.keys()
        return sorted(owners)

    def program(self, name: str) -> Program | None:
        return next((one for one in self.programs if one.name == name), None)

    def is_finished(self, request: Request) -> bool:
        has_ended = self.progress == "ended" or (not self.progress and request.has_version)
        return has_ended and self.service.is_active and self.main.version == request.target.text


def observe(shell: Shell, request: Request) -> Installation:
    """Raises Refused where there is nothing that could be upgraded, and Busy."""
    name = request.distribution.value
    also = part("is_root", '[ "$(id -u)" = 0 ]') + part("services", _SERVICES.format(_UNITS[request.distribution]))
    survey = look(shell, also=also)
    if survey.parts["is_root"].code:
        remedy = "Set maintain_become to true."
        raise Refused(UPGRADE, [Finding("not_root", shell.label, "The task is not root there.", remedy)])
    service = service_of(shell.label, name, survey.parts["services"].text)
    manager = survey.manager.name if survey.manager else ""
    parts = shell.ask((_DEB_OWNER if manager == "apt" else _RPM_OWNER) + _script(request, service))
    programs = programs_in(parts["programs"].text, request.target)
    if not programs or programs[0].name != name:
        message = f"{service.unit} starts {service.program}, which is not there."
        raise Refused(UPGRADE, [Finding("version_installer", shell.label, message, f"Put it back. {OWN_TASKS}")])
    return Installation(
        service,
        programs,
        parts["machine"].text.strip(),
        manager,
        survey.inventory,
        has_cgroup_v2=parts["cgroup_v2"].code == 0,
        downloader=PurePosixPath(parts["downloader"].text.strip()).name,
        progress="" if parts["progress"].code else parts["progress"].text.strip(),
        is_staged=parts["staged"].code == 0,
    )


def service_of(label: str, program: str, listed: str) -> Service:
    """Of several, it is the one that runs."""
    rows = re.findall(r"^service (\S+) (\S*) (\S+)$", listed, re.M)
    found = [Service(unit, state == "active", path) for unit, state, path in rows]
    direct = [one for one in found if PurePosixPath(one.program).name == program]
    if len(chosen := [one for one in direct if one.is_active] or direct) == 1:
        return chosen[0]
    if chosen:
        message, remedy = f"It has several services of {program}: {listing(one.unit for one in chosen)}.", "Keep one."
    elif found:
        message, remedy = f"{found[0].unit} starts {found[0].program}, and not {program} itself.", "Change the unit."
    else:
        message, remedy = f"No systemd service of it starts {program}.", "Check that this host is its Node's machine."
    raise Refused(UPGRADE, [Finding("version_installer", label, message, f"{remedy} {OWN_TASKS}")])


def _script(request: Request, service: Service) -> str:
    path = PurePosixPath(service.program)
    describe = f"{_DESCRIBE}describe {path.name} {shlex.quote(service.program)}\n"
    if request.distribution is Distribution.KUBEADM:
        describe += f"PATH={shlex.quote(str(path.parent))}:$PATH\n"
        describe += 'for name in kubeadm kubectl; do describe $name "$(command -v $name)"; done'
    return (
        PATH
        + part("programs", describe)
        + part("machine", "uname -m")
        + part("cgroup_v2", "[ -e /sys/fs/cgroup/cgroup.controllers ]")
        + part("downloader", "command -v curl || command -v wget")
        + part("progress", f"cat {request.backup}/progress")
        + part("staged", f'mark=$(cat {request.staged}/verified) && [ "$mark" = "{request.stage_mark}" ]')
    )


def programs_in(described: str, target: Version) -> tuple[Program, ...]:
    programs = []
    for name, path, file, package, writable, said in _PROGRAM.findall(described):
        version = next(iter(re.findall(r"\bv\d\S*", said)), "")
        # The node needs no kubectl. One that is newer, or has come with a snap or a cloud's tools, is its user's.
        is_newer = bool((parsed := Version.parse(version)) and target < parsed)
        is_foreign = PurePosixPath(file).name != name or bool(package and not package.startswith("kube"))
        is_left_alone = name == "kubectl" and (is_newer or is_foreign)
        programs.append(Program(name, path, file, package, bool(writable), version, is_left_alone))
    return tuple(programs)
