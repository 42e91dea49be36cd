"""One round trip that tells what a host has, what it is offered, and whether it needs a reboot."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

from .._core.errors import Finding, Refused
from .._power.lockdown.identity import BOOT_ID, identity
from . import image_based, job, reboot_signs, scriptlets
from .apt import Apt
from .dnf import Dnf
from .failures import busy, failure
from .inventory import Inventory, read_inventory
from .manager import Manager, kept_part
from .offers import Offers, ended_support
from .shell import Parts, Shell, part
from .zypper import TransactionalUpdate, Zypper

MANAGERS: dict[str, Manager] = {manager.name: manager for manager in (Apt(), Dnf(), TransactionalUpdate(), Zypper())}
_WHICH_SYSTEM = (
    "[ ! -r /etc/os-release ] || . /etc/os-release\n"
    'like() { case " $ID $ID_LIKE " in *" $1 "*) ;; *) false ;; esac; }\n'
    + part("system", 'echo "$PRETTY_NAME"')
    + kept_part("markers", image_based.MARKERS)
)
_WHEN_ALLOWED = (
    '[ -z "$markers" ] || finish\n'
    + part("rolling", "like opensuse-tumbleweed || like opensuse-slowroll")
    + "[ $code != 0 ] || finish\n"
    + part("root", '[ "$(id -u)" = 0 ]')
    + f"[ $code = 0 ] || finish\n{job.IS_UNREPORTED}{scriptlets.READ}"
    + part("support_end", 'echo "$SUPPORT_END"')
)


@dataclass(frozen=True)
class Survey:
    parts: Parts
    manager: Manager | None
    inventory: Inventory


@dataclass(frozen=True)
class PackageSurvey(Survey):
    manager: Manager
    offers: Offers
    # The package manager was stopped half way.
    damaged: bool
    # An install of ours was begun, and no run has seen it end.
    unreported: bool
    # Installed packages whose scripts failed or may not have run, with their versions.
    unfinished: Mapping[str, str]


def look(shell: Shell, *, also: str = "") -> Survey:
    """Needs no root, and no package manager that we know. Raises Busy."""
    parts = _ask(shell, "", dict.fromkeys(MANAGERS, ""), also)
    manager = MANAGERS.get(parts["manager"].text.strip())
    # An image need not keep the database of the packages that it was built from.
    if manager and parts["inventory"].code and not parts["markers"].text.strip():
        raise failure(shell.label, "list the installed packages", parts["inventory"].text)
    return Survey(parts, manager, read_inventory(parts["inventory"].text if manager else ""))


def look_at_packages(shell: Shell, packages: str, *, refresh: bool = False, also: str = "") -> PackageSurvey:
    """`packages` is security or all. Raises Busy."""
    security = packages == "security"
    surveys = {name: _read_only(manager) + manager.survey(refresh, security) for name, manager in MANAGERS.items()}
    parts = _ask(shell, _WHEN_ALLOWED, surveys, also)
    label, system = shell.label, parts["system"].text.strip()
    if blocker := image_based.refusal(label, system, parts["markers"].text.split()):
        raise Refused("update packages", [blocker])
    if parts["rolling"].code == 0:
        message = f"It runs {system or 'a rolling release'}, which must go from one whole snapshot to the next."
        remedy = "Set maintain_packages to none for it. Run zypper dup or transactional-update dup in maintain_tasks."
        raise Refused("update packages", [Finding("rolling_release", label, message, remedy)])
    refuse_unless_root(label, parts)
    if not (manager := MANAGERS.get(parts["manager"].text.strip())):
        message = f"It runs {system or 'an unknown system'}, which uses none of {', '.join(MANAGERS)}."
        remedy = "Set maintain_packages to none for it, and update it in maintain_tasks."
        raise Refused("update packages", [Finding("unknown_package_manager", label, message, remedy)])
    if trouble := manager.trouble(parts):
        raise failure(label, "list the updates", trouble.text)
    inventory = read_inventory(parts["inventory"].text)
    if parts["inventory"].code or not inventory.versions:
        raise failure(label, "list the installed packages", parts["inventory"].text)
    offers = manager.offers(parts, inventory, security)
    ended = ended_support(system or "the system", parts["support_end"].text.strip(), date.today())
    offers = replace(offers, gaps=offers.gaps + ended)
    unfinished = scriptlets.unfinished(label, parts, manager, inventory)
    damaged = manager.is_interrupted(parts) or bool(inventory.half_installed)
    return PackageSurvey(parts, manager, inventory, offers, damaged, parts["unreported"].code == 0, unfinished)


def _read_only(manager: Manager) -> str:
    return part("read_only", f"{image_based.USR_IS_READ_ONLY} && ! {manager.gets_past_read_only}")


def refuse_unless_writable(label: str, survey: PackageSurvey) -> None:
    if survey.parts["read_only"].code == 0:
        remedy = (
            "Check its disk for errors, and mount /usr writable. "
            "If it is updated as a whole image, set maintain_packages to none for it."
        )
        raise Refused("update packages", [Finding("read_only", label, "Its /usr is mounted read-only.", remedy)])


def refuse_unless_root(label: str, parts: Parts) -> None:
    if parts["root"].code:
        remedy = "Set maintain_become to true, or use become in a task of your own."
        raise Refused("update packages", [Finding("not_root", label, "The task is not root there.", remedy)])


def unless_controller() -> str:
    """Shell text that ends the script on the controller itself. The part `controller` then has the code 0."""
    is_ours = f'[ "$(cat {BOOT_ID} || echo none)" = "{identity()["boot_id"]}" ]'
    return part("controller", is_ours) + "[ $code != 0 ] || finish\n"


def _ask(shell: Shell, guards: str, surveys: dict[str, str], also: str) -> Parts:
    # An install that is under way looks interrupted, and asks for a reboot before its kernel can boot.
    branches = "".join(
        f"if {manager.is_used}; then\n{part('manager', f'echo {name}')}{manager.next_root}\n"
        f"{part('lock', f'! ({manager.lock}) | grep .')}[ $code = 0 ] || finish\n"
        f"{surveys[name]}{part('inventory', manager.inventory)}el"
        for name, manager in MANAGERS.items()
    )
    parts = shell.ask(
        f"{unless_controller()}{job.IS_RUNNING}[ $code != 0 ] || finish\n{_WHICH_SYSTEM}{guards}"
        + f"{branches}se\n{part('manager', 'true')}root=\nfi\n{reboot_signs.SCRIPT}{also}"
    )
    if parts["controller"].code == 0:
        message = "It is the controller itself, or the machine that the controller runs on."
        remedy = "Check the host's connection, or run from another machine."
        raise Refused("look for updates", [Finding("host_is_controller", shell.label, message, remedy)])
    if parts["job"].code == 0:
        raise job.running(shell.label)
    if "lock" in parts and parts["lock"].code:
        raise busy(shell.label, parts["lock"].text.strip())
    return parts
