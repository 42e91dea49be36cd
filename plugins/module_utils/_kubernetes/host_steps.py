"""The steps of an upgrade of Kubernetes on one host. Each looks at the host anew, so any of them can be taken again."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace

from .._core.data import Json, listing
from .._core.errors import Finding, MaintenanceError, Refused
from .._core.run import Run
from .._patching.failures import when_free
from .._patching.shell import Shell, part
from .._power.host_access import Host, Silent
from . import releases
from .commands import Command, run_commands, said, write
from .installation import UPGRADE, Installation, observe
from .kubeadm import Kubeadm
from .packages import TOOLS, Packages
from .rancher import Rancher
from .request import FOLDER, OWN_TASKS, Distribution, Request
from .version_rules import target_of

Installer = Kubeadm | Rancher


def take_step(host: Host, options: Json, run: Run) -> Json:
    request = Request(
        target_of(options["version"], "version"),
        options["node"],
        options["has_version"],
        options["source"],
        tuple(options["archives"]),
        options["patches"],
        options["discard_changes"],
    )
    shell = Shell(host, run)

    def attempt() -> Json:
        installation = observe(shell, request)
        if options["step"] != "confirm" and _is_finished(shell, request, installation):
            return {}
        return STEPS[options["step"]](shell, request, installation)

    try:
        return when_free(run, attempt)
    except Silent as error:
        raise MaintenanceError(f"{error} Check its connection.", silent=True) from None


def _is_finished(shell: Shell, request: Request, installation: Installation) -> bool:
    """An install that has ended, and has left a part old, is done again."""
    if not installation.is_finished(request):
        return False
    return not (installation.progress and _installer(shell, request, installation).lacks())


def _check(shell: Shell, request: Request, installation: Installation) -> Json:
    _checked(shell, request, installation)
    ways = [f"{installation.manager}'s packages"] if installation.packages else []
    if installation.plain:
        ways.append("plain programs")
    return {"installed_from": " and ".join(ways)}


def _stage(shell: Shell, request: Request, installation: Installation) -> Json:
    # The new kubeadm has a say in what would be lost, so only the host itself is judged before the download.
    installer = _installer(shell, request, installation)
    _refuse(list(_host_blockers(shell.label, request, installation, installer)))
    _prepare(shell, _new_stage(request))
    try:
        _download(shell, request, installation, installer.tools)
        _checked(shell, request, replace(installation, is_staged=not shell.run.check_mode)).stage()
        _prepare(shell, f"cd {request.staged}; sync -f .; echo {request.stage_mark} > verified")
    finally:
        if "@" in request.source and not (shell.run.check_mode or shell.is_silent):
            shell.ask(part("forget", f"rm -f {request.staged}/source"), 30)
    return {}


def _install(shell: Shell, request: Request, installation: Installation) -> Json:
    if not (installation.is_staged or shell.run.check_mode):
        _stage(shell, request, installation)
        installation = replace(installation, is_staged=True)
    installer = _checked(shell, request, installation, trust_stage=True)
    unit = installation.service.unit
    progress = f"{request.backup}/progress"
    _prepare(shell, f"mkdir -p -m 700 {request.backup}")
    commands = [
        *installer.back_up(),
        Command("note the start", f"echo begun > {progress}; sync {progress}"),
        *installer.before_programs(),
    ]
    if installation.packages:
        packages = Packages(shell, request, installation)
        commands += [*packages.switch(), packages.install()]
    # The service's own comes last, as its version is what a later run goes by.
    commands += [releases.replace(request, program) for program in reversed(installation.plain)]
    # A hard reset may follow. And the units of RKE2 and k3s set no time limit of their own.
    restart = (
        "for disk in /etc /usr /var/lib; do sync -f $disk; done; systemctl daemon-reload\n"
        f"timeout {shell.run.timeout:.0f} systemctl restart {shlex.quote(unit)}\n"
        f"echo ended > {progress}; sync {progress}"
    )
    commands.append(Command(f"restart {unit}", restart, f"Read its log with journalctl -u {unit}, and run again."))
    run_commands(shell, commands, f"install Kubernetes {request.target}")
    return {}


def _confirm(shell: Shell, request: Request, installation: Installation) -> Json:
    """Reads back what the Node does not show, and removes the downloads."""
    if not installation.progress:
        # Something else has brought the version.
        return {}
    old = [f"{one.path} is {one.version}" for one in installation.upgraded if one.version != request.target.text]
    if lacking := listing(old) or (installation.is_staged and _installer(shell, request, installation).lacks()):
        message = f"{shell.label} does not have all of {request.target}: {lacking}."
        raise MaintenanceError(f"{message} Correct that on it, and run again.")
    shell.ask(part("tidy", f"rm -rf {FOLDER}/staged"))
    return {}


def _host_blockers(label: str, request: Request, installation: Installation, installer: Installer) -> Iterator[Finding]:
    def unfit(message: str, remedy: str) -> Finding:
        return Finding("version_installer", label, message, f"{remedy} {OWN_TASKS}")

    if installation.packages and installation.manager not in TOOLS:
        manager = installation.manager or "a package manager other than apt, dnf and zypper"
        message = f"It has {listing(installation.packages)} from {manager}, which the built-in upgrade does not drive."
        yield Finding("version_installer", label, message, "Install the version with maintain_tasks.")
    elif fixed := [one.file for one in installation.upgraded if not one.is_writable]:
        yield unfit(f"{listing(fixed)} cannot be replaced, as its folder is read-only.", "Upgrade the host's image.")
    if (installation.plain or installer.archives()) and not (installation.downloader or releases.is_folder(request)):
        yield unfit("It has neither curl nor wget.", "Install one, or give maintain_kubernetes_source a folder.")
    if request.target.release >= (1, 35, 0) and not (installation.has_cgroup_v2 or installer.allows_cgroup_v1):
        message = f"It has cgroup v1, on which the kubelet of {request.target} does not start."
        remedy = f"Boot it with systemd.unified_cgroup_hierarchy=1 first. {installer.cgroup_remedy}"
        yield Finding("version_cgroup", label, message, remedy)


def _installer(shell: Shell, request: Request, installation: Installation) -> Installer:
    return (Kubeadm if request.distribution is Distribution.KUBEADM else Rancher)(shell, request, installation)


def _checked(shell: Shell, request: Request, installation: Installation, trust_stage: bool = False) -> Installer:
    installer = _installer(shell, request, installation)
    _refuse([*_host_blockers(shell.label, request, installation, installer), *installer.blockers(trust_stage)])
    return installer


def _refuse(blockers: list[Finding]) -> None:
    if blockers:
        raise Refused(UPGRADE, blockers)


def _new_stage(request: Request) -> str:
    """Makes the staged folder, in place of those of other versions."""
    return (
        f"mkdir -p {request.staged}/bin; chmod 700 {FOLDER}; cd {FOLDER}/staged\n"
        f"for old in *; do [ $old = {request.target} ] || rm -rf ./$old; done\n"
        f"rm -f {request.target}/verified {request.target}/compared\n"
        + write(f"{request.staged}/source", releases.address_of(request))
    )


def _prepare(shell: Shell, script: str) -> None:
    if not shell.run.check_mode and (made := shell.ask(part("made", f"set -e; {script}"))["made"]).code:
        raise said(f"write to {FOLDER}", made.text, "Correct that on the host, and run again.")


def _download(shell: Shell, request: Request, installation: Installation, tools: tuple[str, ...]) -> None:
    """A tool that the host lacks comes the same way as the service's program."""
    sources = {one.name: one.package for one in installation.upgraded}
    sources |= {name: name if installation.main.package else "" for name in tools if not installation.program(name)}
    commands = [
        releases.fetch_program(request, installation.downloader, name, installation.architecture)
        for name, package in sources.items()
        if not package
    ]
    if packaged := {name: package for name, package in sources.items() if package}:
        packages = Packages(shell, request, installation)
        packages.choose_versions(packaged.values())
        commands.append(packages.download(packaged))
    run_commands(shell, [*commands, releases.try_programs(request, sources)], f"stage Kubernetes {request.target}")


STEPS: dict[str, Callable[[Shell, Request, Installation], Json]] = {
    "check": _check,
    "stage": _stage,
    "install": _install,
    "confirm": _confirm,
}
