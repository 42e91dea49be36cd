"""Requests to an API server: retries, throttling, renewed credentials, and errors in our own words."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from ..._core.crowd import spaced
from ..._core.data import Json, dig
from ..._core.errors import MaintenanceError, TimedOut
from ..._core.run import Run
from ..session import NoAnswer, Reply
from . import config
from .sharing import SharedCluster

_READ_TIMEOUT = 30.0
# How often a reply that is slow to arrive looks whether its task was cancelled.
_CANCEL_CHECK = 0.5
# A request that is sent at the deadline, or after it, still gets this long.
_LEAST_PATIENCE = 2.0
_FIRST_CONTACT_TRIES = 3
# A restarted server refuses valid credentials until its caches are filled.
_WARM_UP = 10.0
# Whatever renews a token may do so a little after it has expired.
_RENEWAL = 15.0
# How /readyz lists the checks that only a starting server fails.
_START_UP_CHECKS = (b"[-]poststarthook/", b"[-]autoregister-completion", b"[-]informer-sync")
_OUTAGES = (500, 502, 503, 504)
_PASSING_CAUSES = ("etcdserver", "rpc error", "deadline", "failed calling webhook")
# KubeVirt's actions declare no response type, and answer 406 to a client that takes only JSON.
_ACCEPT = "application/json, */*"


class ApiError(MaintenanceError):
    """The server said no. `status` is its Status object, empty where it sent none."""

    def __init__(
        self, method: str, path: str, code: int, body: bytes, retry_after: float | None = None, title: str = "cluster"
    ) -> None:
        try:
            status = json.loads(body)
        except ValueError:
            status = None
        self.code = code
        self.status: Json = status if isinstance(status, dict) else {}
        self.said: str = self.status.get("message") or body[:200].decode(errors="replace").strip()
        self.retry_after = retry_after
        self.starting = any(check in body for check in _START_UP_CHECKS)
        # The server's own failures are a Status, or the checks of /readyz. Rancher's proxy sends a 500 in plain text.
        self.from_gateway = code in _OUTAGES and self.status.get("kind") != "Status" and b"[-]" not in body
        remedy = {
            401: "Check the token or client certificate; it may have expired.",
            403: "Grant the permission; the manifests in the collection's rbac folder hold all that is needed.",
        }.get(code, "Check that the proxy or gateway in front of it can reach it." if self.from_gateway else "")
        super().__init__(f"The {title} answered {code} to {method} {path}: {self.said.rstrip('.')}. {remedy}".strip())
        if self.from_gateway:
            self.details["no_answer"] = True

    @property
    def throttled(self) -> bool:
        """A 429 about the server's load, and not a refusal by a budget or a webhook."""
        return self.code == 429 and not dig(self.status, "details", "causes") and "admission webhook" not in self.said

    @property
    def passing(self) -> bool:
        """The server is busy or cut off from its gateway, or its etcd or a webhook is away, as after a reboot."""
        behind_it = self.code == 500 and any(sign in self.said for sign in _PASSING_CAUSES)
        return self.throttled or self.from_gateway or behind_it or self.code in (502, 503, 504)


class Unreachable(MaintenanceError):
    """No answer came, so a write may or may not have happened."""

    def __init__(self, host: str, error: NoAnswer, title: str = "cluster") -> None:
        self.untrusted = error.untrusted
        message = f"Cannot reach the {title} at {host}: {error}. {error.remedy('ca_cert')}"
        # Not "unreachable": Ansible would take that key for a lost host, and skip the user's rescue.
        super().__init__(message, no_answer=not error.untrusted)


@dataclass(frozen=True, slots=True)
class _Silence:
    """From when the first request went unanswered until the last one failed."""

    since: float
    until: float
    error: Unreachable


class Transport:
    def __init__(self, options: Json, run: Run, patient: bool = False, title: str = "cluster") -> None:
        """A cluster that has never answered fails at once, unless `patient`; later outages are waited out."""
        self.run = run
        self._options = options
        self._title = title
        self._connection = config.connect(options, run)
        self._reached = patient
        self._away = False
        self._silence: _Silence | None = None
        self._back_at: float | None = None
        self._rejected_at: float | None = None
        self._quiet_until = 0.0
        # The headers of the last reply, and when it came.
        self._last_reply: tuple[Reply, float] | None = None
        self._renewing = threading.Lock()
        self._closed = False
        self._asked_discovery = False
        self.host = self._connection.host
        run.cleanup.callback(self._close)

    @property
    def shared(self) -> SharedCluster | None:
        return self._connection.shared

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Json | None = None,
        headers: dict[str, str] | None = None,
        retry: bool = True,
    ) -> Json:
        """Retried through outages until the deadline, so a write must be safe to repeat, or set `retry` false."""
        return self.parsed(self.fetch(method, path, body, query=query, headers=headers, retry=retry))

    def fetch(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Json | None = None,
        headers: dict[str, str] | None = None,
        retry: bool = True,
    ) -> bytes:
        """As `request`, but the reply is not parsed."""
        attempt = 0
        silence = self._silence
        if retry and silence and self._time_left() <= 0 and time.monotonic() - silence.until < _LEAST_PATIENCE:
            # Each further request would add its own wait to a task that is over.
            raise silence.error
        while True:
            try:
                within = self._time_left() if retry else None
                return self.send(method, path, body, query=query, headers=headers, within=within).data
            except (ApiError, Unreachable) as error:
                if retry and self._looked_for_a_start(error):
                    continue
                attempt += 1
                pause = self._pause_after(error, attempt) if retry else None
                if pause is None or self._time_left() <= pause:
                    raise
                if attempt % 40 == 4:
                    self.run.say(f"waiting for the API server: {error}")
                self.run.sleep(pause)

    def parsed(self, data: bytes) -> Json:
        try:
            answer = json.loads(data or b"{}")
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise MaintenanceError(f"{self.host} does not answer like a Kubernetes API server. Check the address.")
        return answer

    def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Json | None = None,
        headers: dict[str, str] | None = None,
        within: float | None = None,
        stream_for: float | None = None,
    ) -> Reply:
        """One attempt. With `stream_for`, the caller reads the reply's stream, which may be silent for that long."""
        query = {key: value for key, value in (query or {}).items() if value}
        self.run.sleep(self._quiet_until - time.monotonic())
        if method != "GET":
            self.run.guard()
            if self.run.check_mode and "dryRun" not in query:
                raise AssertionError(f"{method} {path} in check mode")
        sent = {"Accept": _ACCEPT}
        if stream_for is None:
            sent["Accept-Encoding"] = "gzip"
        self._asked_discovery |= path == "/apis"
        if authorization := self._connection.authorization():
            sent["Authorization"] = authorization
        patience = max(self.run.remaining() if within is None else within, _LEAST_PATIENCE)
        began = time.monotonic()
        try:
            reply = self._connection.session.send(
                method,
                self.host + path + (f"?{urlencode(query)}" if query else ""),
                body,
                [*(sent | (headers or {})).items(), *self._connection.impersonation],
                timeout=stream_for or min(_READ_TIMEOUT, patience),
                stream=stream_for is not None,
                patience=self._patience_with_reply(method, path, began, patience),
            )
        except NoAnswer as error:
            raise self._unanswered(error, began) from None
        self._silence = None
        # Every account may read the discovery, once a starting server knows its own rules.
        if self._away or (path, reply.status, self._back_at) == ("/apis", 403, None):
            self._away, self._back_at = False, time.monotonic()
        # Where the discovery is shared, an object that is absent may be the cluster's first answer.
        self._reached |= reply.status == 404 and self.shared is not None
        if reply.status >= 300:
            raise self._heeded(ApiError(method, path, reply.status, reply.data, reply.retry_after, self._title))
        self._reached, self._rejected_at = True, None
        self._last_reply = Reply(reply.status, reply.headers), time.monotonic()
        return reply

    def server_time(self) -> datetime:
        """The present on the API server's clock, from the Date header of its last reply."""
        if self._last_reply is None:
            self.request("GET", "/version")
        assert self._last_reply
        reply, received = self._last_reply
        if reply.sent_at is None:
            return datetime.now(UTC)
        return reply.sent_at + timedelta(seconds=time.monotonic() - received)

    def await_start(self) -> None:
        """A server answers requests before it has finished starting. One that hides /readyz is taken as started."""

        def starting() -> list[str]:
            try:
                self.send("GET", "/readyz")
            except (ApiError, Unreachable) as error:
                if isinstance(error, Unreachable) or error.starting or error.throttled or error.from_gateway:
                    return [f"the API server at {self.host} to finish starting"]
            return []

        self.run.wait(starting, poll=0.25)

    def may_relent(self, code: int) -> bool:
        """Whether a 401 or 403 may be owed to a server that has just started, or to a token about to be renewed."""
        now = time.monotonic()
        waited = now - (self._rejected_at or now)
        warming_up = self._back_at is not None and now - self._back_at < _WARM_UP
        return warming_up or (code == 401 and self._reached and waited < _RENEWAL)

    def require_time_to_read(self, path: str, began: float) -> None:
        """For a list of many pages, each of which would otherwise get its least patience after the deadline."""
        if self.run.remaining() <= 0 and time.monotonic() - began > _LEAST_PATIENCE:
            raise self._too_slow(path, began)
        if time.monotonic() - began > _CANCEL_CHECK:
            self.run.raise_if_cancelled()

    def _patience_with_reply(self, method: str, path: str, began: float, allowed: float) -> Callable[[], float]:
        """A socket's timeout starts again with each byte, so it does not end a reply that trickles in."""
        checked_at = time.monotonic()

        def seconds_for_next_piece() -> float:
            nonlocal checked_at
            now = time.monotonic()
            # The reply to a write says what has been done, and is short.
            if method == "GET" and now - checked_at > _CANCEL_CHECK:
                checked_at = now
                self.run.raise_if_cancelled()
                if now - began > allowed:
                    raise self._too_slow(path, began)
            return min(_READ_TIMEOUT, max(began + allowed - now, _LEAST_PATIENCE))

        return seconds_for_next_piece

    def _too_slow(self, path: str, began: float) -> TimedOut:
        return TimedOut(
            f"Timed out after {time.monotonic() - began:.0f} s, while the {self._title}'s reply to GET {path} "
            "was still arriving. The link is slow: run it again with a longer timeout."
        )

    def _looked_for_a_start(self, error: ApiError | Unreachable) -> bool:
        """Only a refused discovery tells a starting server's 403 from a lasting one, and a shared one was not asked."""
        if not (self.shared and isinstance(error, ApiError) and error.code == 403) or self._asked_discovery:
            return False
        with contextlib.suppress(ApiError, Unreachable):
            self.send("GET", "/apis")
        return True

    def _time_left(self) -> float:
        """One outage is waited out for the task's timeout at most, whatever overtime the task takes to clean up."""
        silent_for = time.monotonic() - silence.since if (silence := self._silence) else 0.0
        return min(self.run.remaining(), self.run.timeout - silent_for)

    def _unanswered(self, error: NoAnswer, began: float) -> Unreachable:
        now, since = time.monotonic(), silence.since if (silence := self._silence) else began
        cause = NoAnswer(f"it gave no answer for {now - since:.0f} s") if error.mute else error
        unreachable = Unreachable(self.host, cause, self._title)
        self._away, self._silence = True, _Silence(since, now, unreachable)
        if self.shared:
            self.shared.note_outage()
        return unreachable

    def _heeded(self, refusal: ApiError) -> ApiError:
        """Prepares the next request, so that callers that retry by themselves behave as well as `request` does."""
        self._away |= refusal.from_gateway
        if self.shared and (refusal.from_gateway or refusal.starting):
            self.shared.note_outage()
        if refusal.throttled and refusal.retry_after:
            self._quiet_until = time.monotonic() + refusal.retry_after
        if refusal.code == 401 and self._reached:
            self._rejected_at = self._rejected_at or time.monotonic()
            # Reads the kubeconfig or token file, or runs the login plugin, again. The file may be half written.
            with self._renewing, contextlib.suppress(MaintenanceError):
                if not self._closed:
                    renewed = config.connect(self._options, self.run)
                    if renewed.stands_in_for(self._connection):
                        self._connection = renewed
        return refusal

    def _close(self) -> None:
        """A watch's thread must not be left writing keys to disk when the process ends."""
        with self._renewing:
            self._closed = True

    def _pause_after(self, error: ApiError | Unreachable, attempt: int) -> float | None:
        backoff = spaced(min(0.05 * 2.0 ** min(attempt, 5), 1.0))
        if isinstance(error, Unreachable):
            return backoff if self._reached or (attempt < _FIRST_CONTACT_TRIES and not error.untrusted) else None
        if error.passing:
            worth_it = self._reached or error.throttled or attempt < _FIRST_CONTACT_TRIES
            return (error.retry_after or backoff) if worth_it else None
        return backoff if error.code in (401, 403) and self._reached and self.may_relent(error.code) else None
