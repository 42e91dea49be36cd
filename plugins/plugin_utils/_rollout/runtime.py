"""What the coordinator lends the engine: operations here, on a host or on a bastion, the journal, and the chat."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ansible.errors import AnsibleError

from ...module_utils._boot import host_steps as boot
from ...module_utils._core.data import Json
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._kubernetes import host_steps as kubernetes
from ...module_utils._operations import host_kubernetes, host_updates, reboot_host, trial_boot
from ...module_utils._operations.registry import OPERATIONS
from ...module_utils._patching import host_steps as patching
from ...module_utils._power import host_steps as power
from ...module_utils._power.rescue_rules import Restart
from ...module_utils._rollout.audit import HostAudit, LastKnown
from ...module_utils._rollout.host import Host
from ...module_utils._rollout.replies import FindingRow
from ...module_utils._rollout.rollout import Rollout
from ...module_utils._rollout.runtime import Message, Place, Request, Stage
from .. import _journal, _notify
from .._bastion import check_bastion, require_the_same_cluster
from .._host import with_host
from .._in_process import InProcessAction, display, plain
from .._metrics.publisher import Publisher
from .._report.audit_files import AuditFolder
from .._report.folder import ReportFolder
from .._report.restarts import RestartFile
from .._secrets import masked
from . import playbook_process
from .connections import OWN_PROCESS, Connected, Connections
from .exchange import Exchange
from .reading import Reader

_ON_THE_HOST = {
    "reboot_host": (reboot_host.OPERATION, power.take_step),
    "host_updates": (host_updates.OPERATION, patching.take_step),
    "host_kubernetes": (host_kubernetes.OPERATION, kubernetes.take_step),
    "trial_boot": (trial_boot.OPERATION, boot.take_step),
}
_WITH_A_BMC = ("reboot_step", "firmware_step")
# The options whose text is stored in the cluster, perhaps from a bastion that knows few of the secrets.
_STORED_TEXTS = ("reason", "park", "failure", "cause")
_NOTIFY_TIMEOUT, _QUICK_FAILURE = 4.4, 1.0
# The seconds for which a host's first connection of the work counts against the forks.
_CONNECTING = 1.0


@dataclass(frozen=True)
class ReportName:
    dir: str
    id: str
    title: str
    # The folder that other changes' runs use too.
    shared_dir: str

    @property
    def folder(self) -> ReportFolder:
        return ReportFolder(self.dir, self.id)

    def journal_settings(self, site: str = "") -> dict[str, str]:
        return {"dir": self.dir, "id": self.id, "site": site}


class AnsibleRuntime:
    rollout: Rollout

    def __init__(self, action: InProcessAction, reader: Reader, connections: Connections, exchange: Exchange) -> None:
        self.check_mode = bool(action._task.check_mode)
        self.report: ReportName | None = None
        # An audit has these in place of a report.
        self.audit_folder: AuditFolder | None = None
        self.audit: list[HostAudit] = []
        # Those of check mode, which has no journal.
        self.unwritten_cautions: list[FindingRow] = []
        self.receivers: list[str] = []
        self.metrics = Publisher()
        self._action, self._reader, self._connections, self._exchange = action, reader, connections, exchange
        self._forks = threading.Semaphore(int(action.variables.get("ansible_forks") or 1))
        self._at_work: set[str] = set()
        self._slow_receivers: list[int] | None = None

    def perform(
        self,
        host: str,
        request: Request,
        say: Callable[[str], None],
        on_action: Callable[[Json], None],
        is_over: Callable[[], bool],
    ) -> Json:
        arguments = plain(request.options)
        arguments |= masked({name: arguments[name] for name in _STORED_TEXTS if name in arguments})
        bastion, module = self._bastion_of(self.rollout.by_name[host], request), None
        try:
            if request.operation in _ON_THE_HOST:
                become = request.place is Place.HOST_AS_ROOT and self.rollout.by_name[host].spec.become
                action: InProcessAction = self._connections.to(host, become=become, use=_use_of(request))
                operation = with_host(action, *_ON_THE_HOST[request.operation])
            else:
                operation = OPERATIONS[request.operation]
                action = self._carrier(host, request, bastion) or self._action
                module = None if action is self._action else request.operation
            with contextlib.nullcontext() if action is self._action else self._fork_for(host):
                # It may have waited for its fork, and a module on a bastion does not ask before it starts.
                self.rollout.run.stop_if_cancelled()
                result = action.invoke(
                    operation,
                    arguments,
                    module=module,
                    variable=self._reader.logins[host].get,
                    check_mode=self.check_mode or request.is_rehearsal,
                    say=say,
                    on_action=on_action,
                    cancelled=lambda: is_over() or self.is_cancelled(),
                )
        except AnsibleError as error:
            subject = f"The bastion {bastion}" if bastion else f"The connection to {host}"
            return {"failed": True, "msg": masked(f"{subject} cannot be used: {str(error).strip()[-300:]}")}
        if result.get("failed") and result.get("module_stderr"):
            result["msg"] = (
                f"On {bastion or 'localhost'}: {result.get('msg')}\n{masked(result['module_stderr'])[-1000:]}"
            )
        if result.get("failed"):
            # It may be cut short before it leaves, and half a secret would not be recognized.
            result["msg"] = masked(str(result.get("msg")))
        if request.operation == "site_info" and module and bastion:
            require_the_same_cluster(result, arguments)
        return plain(result) if module else result

    def task_digests(self, host: str) -> dict[str, str]:
        return self._reader.digests(host)

    def journal(self, host: str, site: str, result: Json | None = None, **entry: object) -> None:
        if self.check_mode:
            told: Json = {**(result or {}), **entry}
            self.unwritten_cautions += told.get("cautions") or ()
        elif self.report:
            _journal.Journal(self.report.journal_settings(site), host).record(result, **entry)

    def stored_restart(self, host: str) -> Restart | None:
        return self._restart_file(host).read()

    def store_restart(self, host: str, restart: Restart | None) -> None:
        self._restart_file(host).write(restart)

    def earlier_audit(self) -> dict[str, LastKnown]:
        return self.audit_folder.last_known(self.rollout.by_name) if self.audit_folder else {}

    def keep_audit(self, rows: list[HostAudit]) -> None:
        self.audit = rows

    def update_report(self) -> None:
        if self.report and not self.check_mode:
            self.report.folder.update(self.report.title)

    def notify(self, message: Message) -> None:
        """A receiver that is slow to fail gets only the last message, so that it costs two timeouts at most."""
        if self.check_mode or not self.receivers:
            return
        skipped = [] if message.is_last else self._slow_receivers or []
        urls = [None if index in skipped else url for index, url in enumerate(self.receivers)]
        began = time.monotonic()
        if failed := dict(_notify.notify(urls, message.title, message.body, message.kind, _NOTIFY_TIMEOUT)):
            if time.monotonic() - began > _QUICK_FAILURE or self._slow_receivers is not None:
                skipped = [*skipped, *failed]
            self._slow_receivers = skipped
            self.rollout.hosts[0].journal(cautions=[row.as_dict() for row in failed.values()])

    def publish_metrics(self) -> None:
        if self.check_mode or not (failed := self.metrics.publish(self.rollout.hosts)):
            return
        if self.report:
            self.rollout.hosts[0].journal(cautions=[row.as_dict() for row in failed])
        else:
            display.display("\n".join(["", "Cautions:", *(f"- {row}" for row in failed)]))

    def say(self, text: str) -> None:
        display.display(text)

    def is_cancelled(self) -> bool:
        return self._exchange.cancelled.is_set() or playbook_process.is_gone()

    def _restart_file(self, host: str) -> RestartFile:
        if self.report is None:
            raise MaintenanceError("This run has no report, beside which a restart could be recorded.")
        address = (self.rollout.by_name[host].change.bmc or {}).get("address")
        return RestartFile(self.report.shared_dir, f"{host} {address}")

    def _bastion_of(self, host: Host, request: Request) -> str:
        if request.operation in _ON_THE_HOST:
            return ""
        return host.spec.upgrade_bastion if request.place is Place.UPGRADED_CLUSTER else host.spec.bastion

    def _carrier(self, host: str, request: Request, bastion: str) -> Connected | None:
        """None if the operation can run in the coordinator."""
        spec, use = self.rollout.by_name[host].spec, _use_of(request)
        if bastion and not (carrier := self._connections.to(host, bastion, use=use)).is_local():
            check_bastion(bastion, carrier.variables)
            return carrier
        # IPMI is spoken in a fork, which a process with many threads cannot safely make.
        if spec.own_environment or (spec.speaks_ipmi and request.operation in _WITH_A_BMC):
            return self._connections.to(host, OWN_PROCESS, use=use)
        return None

    @contextlib.contextmanager
    def _fork_for(self, host: str) -> Iterator[None]:
        """Ansible's forks limit the connections, as a jump host or a mirror may need. In the work, only new ones."""
        if self.rollout.run.stage is not Stage.WORK:
            with self._forks:
                yield
            return
        if host not in self._at_work:
            self._at_work.add(host)
            self._forks.acquire()
            threading.Timer(_CONNECTING, self._forks.release).start()
        yield


def _use_of(request: Request) -> str:
    """A heartbeat goes on beside the host's steps, and so needs a connection of its own."""
    return request.step if request.step == "heartbeat" else ""
