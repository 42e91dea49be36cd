"""Finding the secrets in variables and options: by their names, and in URLs, kubeconfigs and pull secrets. Pure."""

from __future__ import annotations

import base64
import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from .masking import MASK, Masker, is_weak

_SECRET_NAME = re.compile(
    r"(^|_)(pass|pw|auth|authorization|credential|psk|sig|signature|(api|private|secret|access|encryption)_?key)s?$"
    r"|(password|passwd|passphrase|_pwd|secret|token|key_data)s?$"
)
# These name a Secret in the cluster.
_NAME_OF_A_SECRET = re.compile(r"(pull|tls|existing)_secrets?$")
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]")
# A BMC's maker chooses the names under these keys, so they say nothing of what is secret.
_VENDOR_FIELDS = ("Oem", "OemParameters")
_SWITCHES = frozenset(["true", "false", "yes", "no", "on", "off", "none", "null", "0", "1"])
_URL_LOGIN = re.compile(r"://([^/\s:@]*)(?::([^/\s]*))?@")
# The start of `name: value` or `name=value` in YAML, JSON, a command line or a URL's query.
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]+)["']?[ \t]*(?:=|:\s*+(?!//))(?:[|>]-?\s+)?""")
_ASSIGNED = re.compile(r""""([^"\n]*)"|'([^'\n]*)'|(?:Bearer |Basic )?([^\s"'&,;{}\[\]$]+)""")


@functools.lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    words = _WORD_BREAK.sub("_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _NAME_OF_A_SECRET.search(words)


def secrets_in(value: Any, name: str = "", confidential: bool = False) -> Iterator[str]:
    """In a `confidential` value, such as a vault's, every text counts but plain words and very short ones."""
    if isinstance(value, Mapping):
        yield from _in_mapping(value, name, confidential)
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from secrets_in(item, name, confidential)
    elif isinstance(value, str) or (isinstance(value, int) and is_secret_name(name)):
        text = str(value).strip()
        if is_secret_name(name) and text.lower() not in _SWITCHES:
            yield from _with_its_parts(text)
        elif confidential and not _is_plain(text):
            yield text
        if ":" in text or "=" in text:
            yield from _in_text(text)


def parts_of_a_secret_url(url: str) -> Iterator[str]:
    """For a URL whose path is its login, as a chat's webhook has it."""
    yield url
    for part in re.split(r"[/?&=@:]", url.partition("://")[2]):
        if not is_weak(part) and "." not in part:
            yield from (part, unquote(part))


def without_secrets(value: Any) -> Any:
    """Plain data with the secrets that it holds masked. The answer depends on nothing else, so it can be compared."""
    masker = Masker()
    masker.add(*secrets_in(value))
    return masker.masked(_blanked(value, "", confidential=False))


def _blanked(value: Any, name: str, confidential: bool) -> Any:
    if isinstance(value, dict):
        confidential = confidential or name in _VENDOR_FIELDS
        return {key: _blanked(item, _inner_name(name, key, value), confidential) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_blanked(item, name, confidential) for item in value]
    if not value or isinstance(value, bool):
        return value
    return MASK if is_secret_name(name) or (confidential and not _is_plain(str(value))) else value


def _in_mapping(fields: Mapping[Any, Any], name: str, confidential: bool) -> Iterator[str]:
    for key, item in fields.items():
        yield from secrets_in(item, _inner_name(name, key, fields), confidential or name in _VENDOR_FIELDS)
        if isinstance(key, str) and key.endswith("password") and item:
            user = fields.get(f"{key.removesuffix('password')}username")
            if user:
                yield _basic_login(f"{user}:{item}")


def _inner_name(outer: str, key: object, fields: Mapping[Any, Any]) -> str:
    """Each value of `bmc_passwords` is a password, whatever its key. A health check may hold a Secret's value."""
    if key == "equals" and str(fields.get("kind")).strip().lower() == "secret":
        return "secret"
    return outer if outer.endswith(("passwords", "tokens")) else str(key)


def _in_text(text: str) -> Iterator[str]:
    for user, password in _URL_LOGIN.findall(text):
        if password:
            yield from (password, unquote(password), _basic_login(unquote(f"{user}:{password}")))
        elif not is_weak(user):
            # A name without a password is a token.
            yield user
    for assignment in _ASSIGNMENT.finditer(text):
        if is_secret_name(assignment[1]) and (found := _ASSIGNED.match(text, assignment.end())):
            secret = found[1] or found[2] or found[3] or ""
            # "Bad token: expired" is a sentence.
            is_a_setting = not found[3] or assignment[0].endswith("=") or not _is_plain(secret)
            is_a_value = not secret.startswith(("{", "$")) and not secret.endswith(":")
            if is_a_setting and is_a_value and secret.lower() not in _SWITCHES:
                yield from (*_with_its_parts(secret), unquote(secret))


def _with_its_parts(secret: str) -> Iterator[str]:
    """A header has a scheme before its token. A pull secret has a login, and a kubeconfig a key, in Base64."""
    yield secret
    yield (token := secret.removeprefix("Bearer ").removeprefix("Basic "))
    try:
        decoded = base64.b64decode(token, validate=True).decode("ascii")
    except ValueError:
        return
    if decoded.startswith("-----BEGIN"):
        yield decoded
    elif decoded.isprintable():
        yield decoded.partition(":")[2]


def _basic_login(login: str) -> str:
    return base64.b64encode(login.encode(errors="replace")).decode()


def _is_plain(text: str) -> bool:
    return len(text) < 6 or (text.isalpha() and is_weak(text))
