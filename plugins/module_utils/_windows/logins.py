"""Where a task's logins may go. Whoever can write to the store must not be able to choose that.

A login goes to an address that the task names. It goes to one that the window remembers only if an earlier task gave
both together. The proof of that is a seal: a slow hash of the two, which nobody can make without the login.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from functools import cache

from .._clients.http import CREDENTIALS, TLS_OPTIONS, access
from .._clients.providers import Provider
from .._core.data import Json
from .._core.run import Run
from .window import Window

SYSTEMS = ("kytos", "alertmanager")
_CERTIFICATE = ("client_cert", "client_key")
_TRUST = ("validate_certs", "ca_cert")
_ROUNDS = 210_000
_MOST_SEALS = 200
_LARGEST_KEY = 2**20


def connection(window: Window, options: Json, system: str) -> Json:
    """The options for that system's client."""
    place, named = _remembered(window, options, system), bool(options.get(f"{system}_url"))
    if not (_is_the_tasks(place, options, system) or _may_log_in(window, place)):
        if named:
            # Turning verification off would hand the login to anyone on the way.
            place |= {name: options.get(f"{system}_{name}") for name in _TRUST}
        else:
            place = _without_login(place, f"{system}_url")
    return {f"{system}_{name}": value for name, value in place.items()}


def providers_of(window: Window, options: Json, run: Run) -> list[Provider]:
    """Those of the task, which have their credentials, or else those that the window remembers."""
    if (places := options.get("providers")) is None:
        remembered = window.settings.get("providers", ())
        places = [one if _may_log_in(window, one) else _without_login(one, "providers") for one in remembered]
    return [Provider(one, run) for one in places]


def seal(window: Window, options: Json) -> None:
    """Note in the window each address that the task has given together with a login."""
    places = {system: _remembered(window, options, system) for system in SYSTEMS}
    given = [place for system, place in places.items() if _is_the_tasks(place, options, system)]
    given += window.settings["providers"] if options.get("providers") else []
    if seals := [_seal_of(window, place) for place in given if _has_login(place)]:
        kept = dict.fromkeys([*window.settings.get("seals", ()), *seals])
        window.settings = window.settings | {"seals": list(kept)[-_MOST_SEALS:]}


def _remembered(window: Window, options: Json, system: str) -> Json:
    """The window's settings have the task's laid over them already."""
    stored = {name: window.settings.get(f"{system}_{name}") for name in ("url", "tenant", *TLS_OPTIONS)}
    return access(options, system) | stored


def _is_the_tasks(place: Json, options: Json, system: str) -> bool:
    return bool(options.get(f"{system}_url")) and all(place[name] == options.get(f"{system}_{name}") for name in _TRUST)


def _has_login(place: Json) -> bool:
    return any(place.get(name) for name in (*CREDENTIALS, *_CERTIFICATE))


def _may_log_in(window: Window, place: Json) -> bool:
    return not _has_login(place) or _seal_of(window, place) in window.settings.get("seals", ())


def _without_login(place: Json, option: str) -> Json:
    """The system may need none, so it is still asked."""
    why = f"No login was sent, as only the stored window names this address. If it is right, give {option} in the task."
    return place | dict.fromkeys((*CREDENTIALS, *_CERTIFICATE)) | {"withheld": why}


def _seal_of(window: Window, place: Json) -> str:
    secret = json.dumps([place.get(name) or "" for name in CREDENTIALS]).encode()
    if os.path.isfile(key := place.get("client_key") or place.get("client_cert") or ""):
        with contextlib.suppress(OSError), open(key, "rb") as file:
            secret += file.read(_LARGEST_KEY)
    public = {name: value for name, value in place.items() if name not in CREDENTIALS and value is not None}
    return _hashed(secret, json.dumps([window.name, public], sort_keys=True).encode())


@cache
def _hashed(secret: bytes, salt: bytes) -> str:
    return hashlib.pbkdf2_hmac("sha512", secret, salt, _ROUNDS, 16).hex()
