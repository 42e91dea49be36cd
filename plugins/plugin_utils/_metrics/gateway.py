"""A Pushgateway. Each host is a group of its own there, so a run touches no host that it did not have."""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import unquote, urlsplit

from ...module_utils._clients.session import NoAnswer, Reply, Session, tls_context
from ...module_utils._core.errors import MaintenanceError
from ...module_utils._core.run import Run
from ...module_utils._rollout.metrics import PREFIX, Readings, Subject, update_of
from .exposition import Exposition, library

_JOB = "edgeops_maintenance"
_PATH = re.compile(r"(?P<root>.*?)(/metrics(/job/(?P<job>[\w.-]+))?)?/*")
_TIMEOUT = 30
_LARGEST_REPLY = 2**26
_OUR_LINE = re.compile(rf"^(?:# TYPE )?{PREFIX}.*\n", re.MULTILINE)


@dataclass(frozen=True)
class Gateway:
    url: str
    job: str
    login: str = field(repr=False)

    @classmethod
    def named(cls, value: str) -> Gateway:
        with contextlib.suppress(ValueError):
            parts = urlsplit(value)
            path = _PATH.fullmatch(parts.path)
            # An @ in the path is the end of a password that has a slash.
            is_plain = not re.search(r"[\s?#]", value) and path and not re.search(r"@|/metrics/job", path["root"])
            if path and is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}" if "@" in value else ""
                address = parts.netloc.rpartition("@")[2]
                return cls(f"{parts.scheme}://{address}{path['root']}", path["job"] or _JOB, login)
        raise MaintenanceError(
            "maintain_metrics is not the URL of a Pushgateway. The value is not shown, as it may hold a secret. "
            "Write it as https://USER:PASSWORD@HOST:PORT or without the login, and percent-encode any / ? or # in that."
        )

    def __str__(self) -> str:
        return self.url

    def write(self, observed: Mapping[Subject, Readings], on_progress: Callable[[], None]) -> None:
        run = Run()
        with run.cleanup:
            session = Session(run, partial(tls_context, "The Pushgateway", None))

            def handler(url: str, method: str, headers: list[tuple[str, str]], data: bytes, **_: object) -> object:
                return lambda: self._require_success(self._send(session, method, url, data, headers), on_progress)

            update = update_of(self._stored(session), observed)
            on_progress()
            # Unlike a push, an add keeps the group's other metrics.
            for subject, readings in update.changes.items():
                series = Exposition({subject: readings})
                library().pushadd_to_gateway(self.url, self.job, series, subject._asdict(), handler=handler)
            for subject in update.former:
                library().delete_from_gateway(self.url, self.job, subject._asdict(), handler=handler)

    def _stored(self, session: Session) -> Mapping[Subject, Readings]:
        """Only a renamed site needs them, so a proxy may well forbid this."""
        reply = self._send(session, "GET", f"{self.url}/metrics", None, [("Accept", "text/plain")])
        text = reply.data.decode(errors="replace") if reply.status == 200 else ""
        return Exposition.read("".join(_OUR_LINE.findall(text)), self.job).hosts

    def _send(
        self, session: Session, method: str, url: str, body: bytes | None, headers: list[tuple[str, str]]
    ) -> Reply:
        if self.login:
            headers = [*headers, ("Authorization", f"Basic {base64.b64encode(self.login.encode()).decode()}")]
        try:
            return session.send(method, url, body, headers, timeout=_TIMEOUT, largest=_LARGEST_REPLY)
        except NoAnswer as error:
            raise MaintenanceError(f"It cannot be reached: {error}. {error.remedy('SSL_CERT_FILE')}") from None

    @staticmethod
    def _require_success(reply: Reply, on_progress: Callable[[], None]) -> None:
        if reply.status >= 300:
            remedy = "Check the login in the URL." if reply.status in (401, 403) else "Check the URL, and its log."
            raise MaintenanceError(f"It answered {reply.status}. {remedy}")
        on_progress()
