"""Where maintain_metrics sends each host's metrics, and how long a run waits for that."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from concurrent.futures import wait
from dataclasses import dataclass, field

from ...module_utils._core.bounded import in_background
from ...module_utils._core.errors import Finding, MaintenanceError
from ...module_utils._core.secret_search import secrets_in
from ...module_utils._rollout.host import Host, message_of
from ...module_utils._rollout.metrics import Readings, Subject, readings_of
from ...module_utils._rollout.state import TROUBLES
from ...module_utils._rollout.variables import is_blank
from .._secrets import MASKER, masked
from .exposition import library
from .gateway import Gateway
from .textfile import Textfile

Receiver = Textfile | Gateway
# The seconds for which a receiver may be silent, and those for all that it is sent.
_LONGEST_SILENCE, _LONGEST_WRITE = 5, 60


def receiver_named(value: object) -> Receiver:
    """Touches nothing."""
    text = value.strip() if isinstance(value, str) and value.strip().isprintable() else ""
    if "://" in text:
        MASKER.add(*secrets_in(text))
        return Gateway.named(text)
    if text.endswith(".prom"):
        return Textfile.named(text)
    raise MaintenanceError(
        "maintain_metrics is neither a file nor a URL. Give one file whose name ends in .prom, as node_exporter "
        "reads no other, or one Pushgateway as http://HOST:PORT."
    )


@dataclass
class Publisher:
    # Tells a host whose site was renamed from a host of the same name in another inventory.
    inventory: str = ""
    _receivers: dict[str, Receiver] = field(default_factory=dict)

    def add(self, host: str, value: object) -> None:
        """Raises for a value of maintain_metrics that can never work."""
        if not (is_blank(value) or value is False):
            self._receivers[host] = receiver_named(value)
            library()

    def publish(self, hosts: Iterable[Host]) -> list[Finding]:
        """Writes to all receivers at once. Returns a caution for each that has failed."""
        observed: dict[Receiver, dict[Subject, Readings]] = {}
        now, inventory = time.time(), masked(self.inventory)
        # Trouble goes first, in case a slow receiver does not get it all.
        for host in sorted(hosts, key=lambda host: host.state.outcome not in TROUBLES):
            if (receiver := self._receivers.get(host.name)) and host.state.site_name:
                readings = readings_of(host.spec, host.state, inventory, now)
                observed.setdefault(receiver, {})[Subject(host.state.site_name, host.name)] = readings
        writes = {receiver: _Write(receiver, readings) for receiver, readings in observed.items()}
        return [
            Finding("metrics_not_written", f"maintain_metrics {receiver}", masked(cause), "The next run tries again.")
            for receiver, write in writes.items()
            if (cause := write.failure())
        ]


class _Write:
    """In a thread that is left behind if it hangs, as a name server or a network file system may."""

    def __init__(self, receiver: Receiver, observed: Mapping[Subject, Readings]) -> None:
        self._began = self._heard_at = time.monotonic()
        self._outcome = in_background(lambda: receiver.write(observed, self._note_progress))

    def failure(self) -> str:
        """Waits for its end. Empty if all was written."""
        while not self._outcome.done():
            now = time.monotonic()
            if now > self._began + _LONGEST_WRITE:
                return f"It has not taken all metrics in {_LONGEST_WRITE} s. See docs/metrics.md."
            if now > self._heard_at + _LONGEST_SILENCE:
                return f"It gave no answer in {_LONGEST_SILENCE} s. Check that it works."
            wait([self._outcome], 0.1)
        if (error := self._outcome.exception()) is None:
            return ""
        return message_of(error) if isinstance(error, Exception) else type(error).__name__

    def _note_progress(self) -> None:
        self._heard_at = time.monotonic()
