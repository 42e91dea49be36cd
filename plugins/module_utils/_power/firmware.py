"""A machine's firmware updates: checked before the drain, sent once, followed, and proved by the inventory."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from .._clients.bmc import address as addresses
from .._clients.bmc import updates as service
from .._clients.bmc.base import Declined, Unanswered
from .._clients.bmc.flashing import failed_flash, running_updates
from .._clients.bmc.inventory import Component, Inventory
from .._clients.bmc.redfish import Redfish
from .._clients.bmc.tasks import Phase, Task, Tasks, id_of
from .._core.data import Json, timestamp
from .._core.errors import Cancelled, Finding, MaintenanceError, Refused
from .._core.run import Run
from . import firmware_image as images
from . import firmware_rules as rules
from .firmware_plan import Update
from .firmware_record import ACCEPTED, BMC_RESTARTED, DONE, SENDING, STAGED, Ledger, Sent
from .firmware_request import Request, request
from .firmware_rules import Limits, Move
from .switching import Switch

_WHAT = "update the firmware"
_UNSURE = (Phase.IDLE, Phase.GONE, Phase.UNTRACKED)
# Nothing is reset, or given up, while the BMC writes any firmware.
_AFTER_EVERY_FLASH = (Move.AWAIT_HOST, Move.RESTART_BMC, Move.NO_TRACE, Move.NOT_APPLIED)


class Firmware:
    def __init__(self, bmc: Json, updates: list[Update], limits: Limits, ledger: Ledger, run: Run) -> None:
        run.hide(*(secret for update in updates for secret in update.secrets))
        if (address := addresses.parse(bmc["address"])).transport == "ipmi":
            message, remedy = "IPMI cannot update firmware.", "Give the BMC's Redfish address, such as https://HOST."
            raise Refused(_WHAT, [Finding("needs_redfish", f"BMC {address}", message, remedy)])
        self.run, self._limits, self._ledger = run, limits, ledger
        # A BMC that restarts may forget an image that waits for the host, so those go last.
        self._updates = sorted(updates, key=lambda update: update.waits_for_host)
        self._bmc = Redfish(address, bmc, run, bool(limits.forbidder))
        self._inventory = Inventory(self._bmc)
        self._tasks = Tasks(self._bmc, self._inventory)
        # What each component was at the last look, and what it was when it was last seen at all.
        self._found: dict[str, list[Component]] = {}
        self._known: dict[str, list[Component]] = {}
        # The host's power at each change, since the update at hand began.
        self._power: list[str] = []

    def version_of(self, update: Update) -> str:
        return rules.versions(self._known.get(update.mark, []))

    def check(self, patient: bool = False) -> list[Update]:
        """Those that are not at their version."""
        for update in self._updates:
            if update.needs == "bmc_reset" and (sent := self._ledger.entries.get(update.mark)) and sent.state != DONE:
                self._await_restart(update)
        self._bmc.read(self.run.timeout if patient else None)
        due, blockers = self._bmc.patiently(self._plan)
        if blockers:
            raise Refused(_WHAT, blockers)
        return due

    def row(self, update: Update) -> Json:
        sent = self._ledger.entries.get(update.mark)
        old = sent.old if sent else self.version_of(update)
        return {"component": update.component, "old": old, "new": update.version}

    def stage(self, due: list[Update]) -> None:
        blockers = []
        for update in due:
            try:
                if update.mark not in self._ledger.entries:
                    images.verify(update, self.run)
            except Refused as refusal:
                blockers += refusal.blockers
        if blockers:
            raise Refused(_WHAT, blockers)

    def send(self, due: list[Update], recover: bool) -> bool:
        """Whether an image waits for the host's reset."""
        begun = [update for update in self._updates if update in due or update.mark in self._ledger.entries]
        for update in begun:
            if not self.run.check_mode:
                self._apply(update, recover)
            elif not self._earlier(update, recover):
                self.run.did(update.label, f"send {update.shown}", self._why(update))
        return any(update.waits_for_host for update in begun)

    def prove(self, expected: list[Json]) -> list[Json]:
        """The rows of what this maintenance has updated. Without a cluster only `expected` knows the old versions."""
        self._bmc.read(self.run.timeout)
        olds, rows = {row.get("component"): row.get("old", "") for row in expected}, []
        for update in self._updates:
            if not self._ledger.lasts and not self._bmc.patiently(partial(self._is_current, update)):
                # Its task may still run.
                self._take_up(update, self._bmc.patiently(self._update_tasks), ended_too=False)
            move, task = self._follow(update, lambda _, task, current, quiet: rules.verdict(task, current, quiet))
            if move is not Move.DONE:
                raise self._failure(update, move, task, "Run restore, and then run this again to send it again.")
            if (recorded := update.mark in self._ledger.entries) or update.component in olds:
                self.run.note(update.label, "prove the update", f"the BMC shows version {update.version}")
                rows.append(self.row(update) | ({} if recorded else {"old": olds[update.component]}))
        return rows

    def _await_restart(self, update: Update) -> None:
        """An earlier run has sent the BMC its own image."""

        def pending() -> list[str]:
            try:
                self._bmc.read(patience=0)
            except (Declined, Unanswered) as error:
                return [f"{self._bmc.label} to come back from its update. {error}"]
            return []

        self.run.wait(pending, timeout=max(rules.SHOWS_WITHIN * update.settle, 60), poll=self._poll(update))

    def _plan(self) -> tuple[list[Update], list[Finding]]:
        due, blockers, offer = [], [], self._offer()
        for update in self._updates:
            if self._is_current(update) and not self._is_only_staged(update):
                continue
            due.append(update)
            if update.mark in self._ledger.entries:
                continue
            if found := self._found[update.mark]:
                layout, size = self._inventory.layout, images.size_of(update)
                blockers += rules.blockers(update, found, offer, layout, size, self._limits)
                blockers += rules.target_blockers(update, self._request(update, offer), layout)
            else:
                blockers.append(rules.unknown_component(update, self._inventory.all()))
        return due, blockers + rules.contradictions([(update, self._found[update.mark]) for update in self._updates])

    def _offer(self) -> service.Offer:
        return service.read_offer(self._bmc, self._inventory.service)

    def _request(self, update: Update, offer: service.Offer) -> Request:
        behind = [item for item in self._known[update.mark] if item.version != update.version]
        return request(update, [self._inventory.member_for(item) for item in behind], offer, self._inventory.layout)

    def _is_about(self, task: Task, update: Update) -> bool:
        return rules.is_about(task, update, self._known.get(update.mark, ()))

    def _is_only_staged(self, update: Update) -> bool:
        """Some BMCs show the version of an image that waits for the reboot. Without a record, only a task tells."""
        if self._ledger.lasts or not update.waits_for_host:
            return False
        unfinished = (task for task in self._update_tasks() if task.phase in (Phase.RUNNING, Phase.STAGED))
        return any(self._is_about(task, update) for task in unfinished)

    def _is_current(self, update: Update) -> bool:
        found = self._found[update.mark] = self._inventory.called(update.component)
        # After its own update, a BMC may list no network card until the host has rebooted.
        self._known[update.mark] = found or self._known.get(update.mark, [])
        return rules.is_current(update, found)

    def _apply(self, update: Update, recover: bool) -> None:
        self._power = [self._bmc.read(self.run.timeout).power]
        if earlier := self._earlier(update, recover):
            self.run.note(update.label, "send nothing", "an earlier run has sent this update", "skipped")
            if recover and self._ledger.entries[update.mark].state == BMC_RESTARTED:
                # The earlier run may have ended between recording that restart and sending it.
                self._amend(update, state=STAGED)
        else:
            self._send_once(update)
        move, task = self._see_through(update)
        if earlier and recover and move in (Move.NO_TRACE, Move.NOT_APPLIED):
            self._send_once(update)
            move, task = self._see_through(update)
        went_off = self._revive_host(update)
        if move is Move.FAILED:
            self._ledger.write(update.mark, None)
            raise self._failure(update, move, task, "Check the image and the BMC's log. The next run sends it again.")
        if move not in (Move.DONE, Move.AWAIT_HOST):
            raise self._failure(update, move, task, "It was not sent again. To send it once more, set recover to true.")
        if move is Move.AWAIT_HOST and task.phase in _UNSURE and self._ledger.entries[update.mark].state != STAGED:
            message = f"The BMC does not say that the image is staged. It has shown no change for {update.settle:g} s."
            remedy = "The version after the reboot decides. If this part needs more time before it, raise settle."
            self.run.caution(Finding("staging_unconfirmed", update.label, message, remedy))
        self._amend(update, state=DONE if move is Move.DONE else STAGED)
        if went_off and self._limits.forbidder:
            raise MaintenanceError(
                f"The update of {update.component} switched the host off, although {self._limits.forbidder} forbids "
                "that. The host is on again. Run this again to finish, and leave the image out for other machines."
            )

    def _revive_host(self, update: Update) -> bool:
        """Whether the update has switched the host off. One that is still off is switched on."""
        # While a BMC starts, it may show a running host as off.
        seen = self._power[-1:] if update.needs == "bmc_reset" else self._power
        if self._power[0] != "on" or "off" not in seen:
            return False
        message, remedy = "The BMC switched the host off during the update.", "Give it needs: power_cycle."
        self.run.caution(Finding("host_went_off", update.label, message, remedy))
        if self._power[-1] == "off":
            with self.run.overtime(90):
                Switch(self._bmc).reach("on", "force", 0, "its firmware update has left it off")
        return True

    def _running(self) -> list[str]:
        running = running_updates(self._bmc, self._inventory, self._tasks)
        return [f"the BMC's {name} to end" for name in running]

    def _earlier(self, update: Update, recover: bool) -> bool:
        """Whether an earlier run has sent it, by the record or else by the BMC's tasks."""
        if update.mark not in self._ledger.entries:
            tasks = self._bmc.patiently(self._update_tasks)
            self._take_up(update, tasks, ended_too=not (self._ledger.lasts or recover))
        return update.mark in self._ledger.entries

    def _take_up(self, update: Update, tasks: list[Task], ended_too: bool) -> None:
        known = [sent.task for sent in self._ledger.entries.values()]
        task = next((t for t in tasks if self._is_about(t, update) and t.path not in known), None)
        if not task or task.phase is Phase.FAILED or (task.phase is Phase.FINISHED and not ended_too):
            return
        if task.phase is Phase.FINISHED and update.mark not in task.text:
            message = f"It is not sent, as the BMC's completed task {task.id} names an image called {update.file_name}."
            self.run.caution(Finding("sent_before", update.label, message, "If that was another one, set recover."))
        self._ledger.write(update.mark, replace(self._intent(update), state=ACCEPTED, task=task.path))

    def _intent(self, update: Update) -> Sent:
        return Sent(update.component, self.version_of(update), update.version, time=timestamp())

    def _update_tasks(self) -> list[Task]:
        return self._tasks.updates(self._tasks.paths() or [])

    def _why(self, update: Update) -> str:
        return f"it is at {self.version_of(update)}, and is to be at {update.version}"

    def _send_once(self, update: Update) -> None:
        bmc, offer = self._bmc, self._bmc.patiently(self._offer)
        remedy = "Nothing was sent. See that task in the BMC."
        self.run.wait(partial(bmc.patiently, self._running), poll=self._poll(update), remedy=remedy)
        paths = bmc.patiently(self._tasks.paths) or []
        asked = bmc.patiently(partial(self._request, update, offer))
        what, why = f"send {update.shown}", self._why(update)
        if update.scheme and update.checksum:
            # Hours may have passed since the stage, and a node that an earlier run drained has had none.
            images.verify(update, self.run)
        with contextlib.nullcontext() if update.scheme else images.opened(update, self.run) as file:
            self._ledger.write(update.mark, replace(self._intent(update), earlier_tasks=list(map(id_of, paths))))
            try:
                target = offer.push_at if file else offer.fetch_at
                task = service.send(bmc, target, asked.parameters, asked.on_demand, update.mark, file, update.file_name)
            except Unanswered as error:
                self.run.did(update.label, what, why, f"uncertain, and not sent again: {error}")
                return
            except Declined as error:
                self.run.note(update.label, what, why, f"failed: {error}")
                with self.run.overtime(30):
                    self._ledger.write(update.mark, None)
                hint = f" If it may restart the host by itself, give parameters: {{'{service.APPLY_TIME}': null}}."
                raise MaintenanceError(
                    f"{update.label} was not updated. {error}{hint if 'ApplyTime' in error.body else ''}"
                ) from None
        self.run.did(update.label, what, why)
        self._amend(update, state=ACCEPTED, task=task.path, earlier_tasks=[], cuts_power=task.cuts_power)

    def _see_through(self, update: Update) -> tuple[Move, Task]:
        def decide(sent: Sent, task: Task, current: bool, quiet: float) -> Move:
            return rules.next_move(update, sent, task, current, quiet, self._limits.forbidder)

        move, task = self._follow(update, decide)
        if move is not Move.RESTART_BMC:
            return move, task
        self._amend(update, state=BMC_RESTARTED)
        what, why = "restart the BMC", "its new firmware waits for that"
        try:
            service.restart_bmc(self._bmc, self._inventory)
        except Unanswered as error:
            self.run.did(self._bmc.label, what, why, f"uncertain, and not sent again: {error}")
        except Declined:
            self._amend(update, state=STAGED)
            raise
        else:
            self.run.did(self._bmc.label, what, why)
        return self._follow(update, decide)

    def _follow(self, update: Update, decide: Callable[[Sent, Task, bool, float], Move]) -> tuple[Move, Task]:
        """Look at the task and the version until `decide` has something to do."""
        move, task, last, since = Move.WAIT, Task(Phase.UNTRACKED), None, time.monotonic()

        def look() -> list[str]:
            nonlocal move, task, last, since
            task, current = self._task_of(update), self._is_current(update)
            power = self._bmc.read(patience=0).power
            if power not in self._power[-1:]:
                self._power.append(power)
            if (shown := (task.phase, task.said, self._found[update.mark], power)) != last:
                last, since = shown, time.monotonic()
            quiet = (time.monotonic() - since) / min(update.settle, self.run.timeout / 8)
            sent = self._ledger.entries.get(update.mark, Sent())
            move = decide(replace(sent, cuts_power=sent.cuts_power or task.cuts_power), task, current, quiet)
            if move in _AFTER_EVERY_FLASH and (running := self._running()):
                last = None
                return running
            # Asked only after the quiet time, as until then it may be the result of an earlier flash.
            is_unexplained = task.phase is Phase.UNTRACKED and sent.state == ACCEPTED and not current
            if move in _AFTER_EVERY_FLASH and is_unexplained and (said := failed_flash(self._bmc, self._inventory)):
                move, task = Move.FAILED, Task(Phase.FAILED, said=said)
            if move is not Move.WAIT:
                return []
            version = rules.versions(self._found[update.mark]) or "no version"
            said = f" Its task says: {self.run.masked(task.said)[:300]}" if task.said else ""
            return [f"the update of {update.component} to {update.version}. The BMC shows {version}.{said}"]

        def pending() -> list[str]:
            nonlocal last
            try:
                waiting = look()
            except Cancelled:
                raise
            except MaintenanceError as error:
                # While it restarts, a BMC gives any answer or none, and may refuse the login.
                last, waiting = None, [f"{self._bmc.label} to answer again. {error}"]
            if (sent := self._ledger.entries.get(update.mark)) and task.path:
                state = ACCEPTED if sent.state == SENDING else sent.state
                cuts_power = sent.cuts_power or task.cuts_power
                self._amend(update, state=state, task=task.path, earlier_tasks=[], cuts_power=cuts_power)
            return waiting

        remedy = "The update was not sent again. Run this again to go on waiting."
        self.run.wait(pending, poll=self._poll(update), remedy=remedy)
        return move, task

    def _task_of(self, update: Update) -> Task:
        sent = self._ledger.entries.get(update.mark)
        if sent and sent.task:
            return self._tasks.read(sent.task)
        if not sent or sent.state != SENDING or (paths := self._tasks.paths()) is None:
            return Task(Phase.UNTRACKED)
        # The reply was lost, so the task is one that was not there before.
        new = self._tasks.updates([path for path in paths if id_of(path) not in sent.earlier_tasks])
        return next((task for task in new if self._is_about(task, update)), new[0] if new else Task(Phase.LOST))

    def _amend(self, update: Update, **changes: Any) -> None:
        self._ledger.write(update.mark, replace(self._ledger.entries[update.mark], **changes))

    def _poll(self, update: Update) -> float:
        return min(max(update.settle / 4, 0.05), 3.0)

    def _failure(self, update: Update, move: Move, task: Task, remedy: str) -> MaintenanceError:
        task = replace(task, said=self.run.masked(task.said)[:300])
        if move is Move.NEEDS_POWER_CYCLE:
            return Refused("go on", [rules.needs_power_cycle(update, task, self._limits.forbidder)])
        shown = rules.versions(self._found[update.mark]) or "no version"
        cause = {
            Move.FAILED: "The BMC reports that the update failed." if task.said else "The BMC has dropped the update.",
            Move.NO_TRACE: "The update may have been sent, but the BMC shows no task for it.",
            Move.NOT_APPLIED: "The new version did not appear. Check version and needs against the image.",
        }[move]
        said = f" Its task says: {task.said.rstrip('.')}." if task.said else ""
        return MaintenanceError(
            f"{update.label} of {self._bmc.label} is at {shown}, and not at {update.version}. {cause}{said} {remedy}"
        )
