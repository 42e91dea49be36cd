"""The steps of a trial boot. Each looks at the host first, and so is safe to take again after any cut."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from shlex import quote

from .._core.data import Json, listing
from .._core.errors import Finding, MaintenanceError
from .._core.run import Run
from .._patching.boot_files import TRIAL_FILE
from .._patching.ledger_file import QUICK
from .._patching.shell import Shell, part
from .._power.host_access import Host, Silent
from .._power.host_mark import FOLDER
from . import bls, deadline, files
from .menu import BootEntry, copy_name
from .survey import LOADERS, Boot, fingerprint, look
from .trial import Trial, TrialStage, TrialStatus, encode

_LONGEST_FAILURE = 600
_WITHOUT_A_TRIAL = "To go on with no way back, set maintain_trial_boot to false."


@dataclass(frozen=True)
class Asked:
    step: str
    # maintain_trial_boot, and maintain_boot_timeout.
    enabled: bool
    boot_timeout: int
    # Whether a new kernel is among the packages that are to come.
    expects_kernel: bool
    # The kernel to try, if not the boot loader's default.
    release: str
    node: str
    failure: str
    # Whether what has changed the old kernel's initramfs is gone again.
    is_undone: bool
    # The seconds for which a host that does not answer is waited for.
    patience: int
    timeout: int


def take_step(host: Host, options: Json, run: Run) -> Json:
    shell, asked = Shell(host, run), Asked(**options)
    try:
        if asked.step == "renew":
            _write(shell, deadline.RENEW, "renew the timer of its trial boot")
            return {}
        if (boot := _await_look(shell, asked.patience)) is None:
            return {}
        return {"trial": asdict(_status(STEPS[asked.step](shell, boot, asked)))}
    except Silent as error:
        raise MaintenanceError(f"{error} Check its connection.", silent=True) from None


def _await_look(shell: Shell, patience: int) -> Boot | None:
    return shell.when_it_answers(lambda: look(shell), patience, "which kernel it runs") if patience else look(shell)


def _status(boot: Boot) -> TrialStatus:
    running, default = boot.kernels.running, boot.menu.default
    has_other_default = default is not None and default.release != running
    status = TrialStatus(True, boot.stage.value, not boot.obstacle, running, has_other_default=has_other_default)
    if not (trial := boot.trial):
        return status
    is_waiting = boot.stage in (TrialStage.PINNED, TrialStage.ARMED)
    was_passed_over = is_waiting and has_other_default and trial.pinned_in not in ("", boot.id)
    return replace(
        status,
        known=trial.release,
        tried=trial.tried_release,
        token=trial.token,
        by_request=trial.by_request,
        failure=trial.failure,
        has_failed=boot.stage is TrialStage.FELL_BACK or (bool(trial.failure) and not trial.held),
        is_overdue=was_passed_over or (boot.stage is TrialStage.HELD and boot.default not in (trial.tried, "")),
        is_untried=boot.default != trial.known and running == trial.release,
    )


def _look(shell: Shell, boot: Boot, asked: Asked) -> Boot:
    """Says so if a new kernel is to be booted, and the way back is missing or doubtful."""
    if not asked.enabled or not (asked.expects_kernel or boot.kernels.newest != boot.kernels.running):
        return boot
    if boot.obstacle:
        message = f"There is no way back if its new kernel does not boot: {boot.obstacle}."
        remedy = "Its boot loader is left alone. Have a BMC or a person ready, or hold the kernel back."
        shell.run.caution(Finding("no_way_back", shell.label, message, remedy))
    elif not boot.trial and (changed := [p for p in boot.known_files if boot.files[p].changed_at > boot.began_at]):
        message = f"The way back from a new kernel has never been booted, as {listing(changed)} changed after the boot."
        shell.run.caution(Finding("way_back_untested", shell.label, message, "Have a BMC or a person ready."))
    return boot


def _pin(shell: Shell, boot: Boot, asked: Asked) -> Boot:
    """Copies the running kernel and its initramfs, and makes the copies the default."""
    is_whole = boot.trial and boot.trial.pinned_in and boot.trial.release == boot.kernels.running
    if is_whole or boot.stage is TrialStage.ON_TRIAL:
        return _pin_again(shell, boot)
    # An earlier pin was cut off, or someone has booted another kernel since.
    boot = _tidy(shell, boot, asked)
    if boot.obstacle or not (known := boot.known):
        return boot
    menu = boot.menu
    trial = Trial(menu.loader, menu.folder, menu.users_default, known.release, boot.known_files)
    trial = replace(trial, known=fingerprint(shell, menu, known))
    script = _recorded(trial) + f"mkdir -p {quote(menu.folder)}\n"
    for number, path in enumerate(trial.files):
        # A link to an image would change its time, and so look like an update.
        command = "ln -L" if number and not boot.has_room_for_copies else "cp -L"
        script += files.written_by(f'{command} {quote(path)} "$new"', f"{menu.folder}/{copy_name(number)}")
    trial = replace(trial, pinned_in=boot.id)
    loader = LOADERS[menu.loader]
    script += loader.add_known(menu, known, boot.command_line) + files.FLUSH
    script += loader.pin(menu.folder) + files.FLUSH + _recorded(trial)
    what = f"keep kernel {trial.release} as the default"
    try:
        _do(shell, script, what, "it is known to work")
    except Silent:
        raise
    except MaintenanceError:
        shell.ask(part("removed", _removal(trial)))
        raise
    return replace(boot, trial=trial, stage=TrialStage.PINNED, default=trial.known if known == menu.default else "")


def _pin_again(shell: Shell, boot: Boot) -> Boot:
    """The user's tasks may have replaced custom.cfg, or set another default."""
    if not boot.trial or boot.trial.loader != boot.menu.loader:
        return boot
    trial = replace(boot.trial, users_default=boot.menu.users_default)
    script = "" if trial == boot.trial else _recorded(trial)
    _write(shell, script + LOADERS[trial.loader].pin(trial.folder) + files.FLUSH, "keep its old kernel as the default")
    return replace(boot, trial=trial)


def _arm(shell: Shell, boot: Boot, asked: Asked) -> Boot:
    """Just before the reboot. Where there is nothing to try, the boot loader is given back."""
    is_still_bad = boot.trial is not None and (boot.default == boot.trial.tried or bool(boot.obstacle))
    if boot.stage is TrialStage.FELL_BACK or (boot.stage is TrialStage.HELD and is_still_bad and asked.enabled):
        return boot
    entry = boot.menu.entry_of(asked.release) if asked.release else boot.menu.default
    if not asked.enabled or boot.obstacle or entry is None:
        return _tidy(shell, _look(shell, boot, asked), asked)
    if not boot.trial and entry.release == boot.kernels.running:
        return boot
    boot = _pin(shell, boot, asked)
    if not boot.trial or (tried := fingerprint(shell, boot.menu, entry)) == boot.trial.known:
        return _tidy(shell, boot, asked)
    # A boot that is on trial already keeps its mark, in case no further reboot is sent.
    token = boot.trial.token if boot.stage is TrialStage.ON_TRIAL else secrets.token_hex(4)
    trial = replace(boot.trial, tried_release=entry.release, tried=tried)
    trial = replace(trial, token=token, armed_in="", failure="", held=False, by_request=bool(asked.release))
    query = shell.ask(part("query", deadline.find_cordon_query(asked.node)))["query"].text.strip() if asked.node else ""
    script = _recorded(trial) + deadline.install(token, asked.boot_timeout, query) + files.FLUSH
    script += LOADERS[trial.loader].arm(boot.menu, _on_trial(entry, token)) + files.FLUSH
    trial = replace(trial, armed_in=boot.id)
    why = f"kernel {trial.release} comes back unless that boot is confirmed"
    _do(shell, script + _recorded(trial), f"have the next boot try kernel {entry.release}", why)
    return replace(boot, trial=trial, stage=TrialStage.ARMED)


def _on_trial(entry: BootEntry, token: str) -> BootEntry:
    return replace(entry, options=deadline.with_arguments(entry.options, token))


def _disarm(shell: Shell, boot: Boot, asked: Asked) -> Boot:
    """After the reboot, or with a `failure` before the way back: the next boot starts the old kernel."""
    if asked.failure and boot.stage is TrialStage.ON_TRIAL:
        boot = _pin_again(shell, boot)
    if not (trial := boot.trial):
        return boot
    script = deadline.RENEW if boot.stage is TrialStage.ON_TRIAL and not asked.failure else ""
    if boot.stage is TrialStage.ARMED:
        # Or the boot that has passed over it would count as its trial.
        trial, boot = replace(trial, armed_in=""), replace(boot, stage=TrialStage.PINNED)
    trial = replace(trial, failure=trial.failure or shell.run.masked(asked.failure)[:_LONGEST_FAILURE])
    if trial != boot.trial or boot.menu.is_armed:
        script += _recorded(trial) + LOADERS[trial.loader].disarm(trial.folder) + files.FLUSH
    if script:
        _write(shell, script, "see to its trial boot")
    return replace(boot, trial=trial)


def _confirm(shell: Shell, boot: Boot, asked: Asked) -> Boot:
    """Gives the boot loader back, unless its own default is known to be bad."""
    if boot.stage in (TrialStage.FELL_BACK, TrialStage.HELD):
        return boot
    if boot.trial and boot.trial.failure and boot.stage is TrialStage.ON_TRIAL:
        message = (
            f"It still runs kernel {boot.kernels.running}, which has failed, so {boot.trial.release} stays pinned."
        )
        shell.run.caution(Finding("kernel_pinned", shell.label, message, "Run the maintenance again to go back."))
        return _stop_timer(shell, boot, asked)
    return _tidy(shell, boot, asked)


def _stop_timer(shell: Shell, boot: Boot, asked: Asked) -> Boot:
    """The old kernel stays the default, and a later run judges the one that runs."""
    if boot.stage is TrialStage.ON_TRIAL:
        _do(shell, deadline.REMOVE + files.FLUSH, "stop the timer of its trial boot", "that boot is to last for now")
    return boot


def _fall_back(shell: Shell, boot: Boot, asked: Asked) -> Boot:
    """On the old kernel, once all that can be has been taken back. The pin stays for all that could not."""
    if not (trial := boot.trial) or boot.stage is TrialStage.ON_TRIAL:
        return boot
    copies = [quote(f"{trial.folder}/{copy_name(number)}") for number in range(len(trial.files))]
    script = deadline.REMOVE + LOADERS[trial.loader].disarm(trial.folder)
    for path, copy in zip(trial.files[1:], copies[1:], strict=True) if trial.pinned_in and asked.is_undone else ():
        is_due = f"cmp -s {copies[0]} {quote(trial.files[0])} && ! cmp -s {copy} {quote(path)}"
        restored = files.written_by(f'cp -p {copy} "$new"', path)
        script += f"if {is_due}; then {restored}fi\n"
    _write(shell, script + files.FLUSH, "put back its old initramfs")
    default = fingerprint(shell, boot.menu, boot.menu.default) if boot.menu.default else ""
    if default == trial.known or not trial.pinned_in:
        return _tidy(shell, boot, asked)
    if not trial.failure:
        message = f"What its boot loader would start has never booted, so kernel {trial.release} stays pinned."
        shell.run.caution(Finding("kernel_pinned", shell.label, message, "Run the maintenance again to try it."))
        return boot
    trial = replace(trial, tried=default, held=True)
    _do(shell, _recorded(trial), f"leave kernel {trial.release} as the default", "what failed is still installed")
    return replace(boot, trial=trial, stage=TrialStage.HELD, default=default)


def _tidy(shell: Shell, boot: Boot, asked: Asked) -> Boot:
    if not boot.trial:
        return boot
    is_confirmed = boot.stage is TrialStage.ON_TRIAL
    what = f"make kernel {boot.kernels.running} the default" if is_confirmed else "give the boot loader back"
    _do(shell, _removal(boot.trial), what, "its trial boot is over" if is_confirmed else "no boot is to be tried")
    return replace(boot, trial=None, stage=TrialStage.NONE)


def _removal(trial: Trial) -> str:
    """The timer goes first. The copies go only once nothing on the disk leads to them."""
    loader = LOADERS[trial.loader]
    ending = replace(trial, pinned_in="", token="", armed_in="", failure="", held=False)
    script = f"set -e\n{deadline.REMOVE}{loader.disarm(trial.folder)}{bls.STRIP_OURS}"
    script += loader.unpin(trial.folder, trial.users_default) + files.FLUSH
    script += _recorded(ending) + loader.remove_known(trial.folder)
    return script + files.remove(trial.folder, TRIAL_FILE) + files.remove_unfinished(*trial.files) + files.FLUSH


def _recorded(trial: Trial) -> str:
    return f"mkdir -p {FOLDER}\n{files.put(TRIAL_FILE, encode(trial))}sync {FOLDER}\n"


def _do(shell: Shell, script: str, what: str, why: str) -> None:
    shell.run.do(shell.label, what, why, lambda: _write(shell, script, what))


def _write(shell: Shell, script: str, what: str) -> None:
    if shell.run.check_mode:
        return
    limit = QUICK if script == deadline.RENEW else None
    if (written := shell.ask(part("written", f"set -e\n{script}"), limit)["written"]).code:
        said = shell.run.masked(written.text.strip())[-300:] or "nothing"
        remedy = f"Check that its boot partition can be written and has room. {_WITHOUT_A_TRIAL}"
        raise MaintenanceError(f"Could not {what} on {shell.label}. {remedy}\nIt says: {said}")


STEPS: dict[str, Callable[[Shell, Boot, Asked], Boot]] = {
    "look": _look,
    "pin": _pin,
    "arm": _arm,
    "disarm": _disarm,
    "confirm": _confirm,
    "stop_timer": _stop_timer,
    "fall_back": _fall_back,
}
