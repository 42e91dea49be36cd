"""Messages to chat and mail, through Apprise. Its URLs are secrets, so nothing that it logs or raises is passed on."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from concurrent.futures import wait
from functools import partial
from typing import Any

from ..module_utils._core.bounded import in_background
from ..module_utils._core.errors import Finding, MaintenanceError, MissingLibrary
from ._secrets import masked

MOST_RECEIVERS = 20
# Discord takes 2000 characters with the title.
_LONGEST_TITLE, _LONGEST_BODY = 200, 1700
# Where a mention, a tag or a link begins. Apprise escapes markup only for the services that it knows to render it.
_ACTIVE = re.compile(r"[@<](?=\S)|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"
_HTTP_STATUS = re.compile(r"error=([1-5]\d\d)\b")
_REMEDY = "The run goes on. Check the URL, the network and any proxy."


def check_urls(urls: Sequence[str]) -> None:
    """Sends nothing."""
    if len(urls) > MOST_RECEIVERS:
        raise MaintenanceError(f"maintain_notify has {len(urls)} URLs. Give up to {MOST_RECEIVERS}.")
    if bad := [_named(index) for index, url in enumerate(urls) if not (isinstance(url, str) and _service(url))]:
        raise MaintenanceError(
            f"Apprise cannot use {' and '.join(bad)}. The value is not shown, as it may hold a secret. "
            "Write it as Apprise documents it for that service, such as slack://TOKEN_A/TOKEN_B/TOKEN_C."
        )


def notify(urls: Sequence[str | None], title: str, body: str, kind: str, timeout: float) -> list[tuple[int, Finding]]:
    """Sends to all at once, and names those that failed. `kind` is info, failure or success. None skips a receiver."""
    title, body = " ".join(masked(title).split()), masked(body)
    send = partial(_send, _as_text(title, _LONGEST_TITLE), _as_text(body, _LONGEST_BODY), kind)
    sending = {index: in_background(partial(send, url)) for index, url in enumerate(urls) if url}
    done = wait(sending.values(), timeout).done
    late = f"it gave no answer in {timeout:g} s"
    causes = {index: outcome.result() if outcome in done else late for index, outcome in sending.items()}
    return [
        (index, Finding("not_notified", _named(index), f"A notification was not delivered: {cause}.", _REMEDY))
        for index, cause in causes.items()
        if cause
    ]


def _send(title: str, body: str, kind: str, url: str) -> str:
    """Why it failed, or nothing."""
    try:
        if not (service := _service(url)):
            return "Apprise cannot use the URL"
        result = _apprise().Apprise(service, service.asset).notify(body, title, kind, body_format="text")
        if result:
            return ""
        status = _HTTP_STATUS.search(" ".join(map(str, result.logs())))
        return f"it answered {status[1]}" if status else "it could not be reached, or refused the message"
    except MissingLibrary as error:
        return str(error)
    except Exception as error:  # Any of Apprise's services may raise anything.
        return f"Apprise failed with {type(error).__name__}"


def _service(url: str) -> Any:
    apprise = _apprise()
    # With a limit of its own, Apprise sends from threads that keep the process from ending.
    asset = apprise.AppriseAsset(async_mode=False, service_timeout=0, http_redirects=False)
    try:
        return apprise.Apprise.instantiate(url.strip(), asset)
    except Exception:  # Each service parses its own URLs, and an error may quote one.
        return None


def _apprise() -> Any:
    try:
        # Imported here, as it takes half a second to load its services.
        import apprise
    except ImportError:
        raise MissingLibrary("apprise") from None
    # With log_path set, Ansible writes every library's log to that file.
    for library in ("apprise", "urllib3"):
        logging.getLogger(library).propagate = False
    return apprise


def _as_text(text: str, longest: int) -> str:
    text = "".join(char if char.isprintable() or char == "\n" else " " for char in text)
    text = _ACTIVE.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)
    # The remedy is at the end.
    return text if len(text) <= longest else f"{text[: longest // 2 - 5]} ... {text[-longest // 2 :]}"


def _named(index: int) -> str:
    return f"URL {index + 1} of maintain_notify"
