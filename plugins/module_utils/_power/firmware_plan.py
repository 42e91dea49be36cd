"""The firmware that a user asks for, read and checked. Pure."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field, fields
from typing import Any
from urllib.parse import unquote, urlsplit

from .._core import secret_search
from .._core.data import Json, listing
from .._core.errors import MaintenanceError
from .._core.masking import MASK

NEEDS = ("none", "reboot", "bmc_reset", "power_cycle")
# The schemes of an image's URL, by their names in Redfish.
PROTOCOLS = {name: name.upper() for name in ("http", "https", "ftp", "sftp", "scp", "tftp", "nfs", "cifs")} | {
    "smb": "CIFS"
}
SETTLE = 60
MOST_UPDATES = 50
_LONGEST = {"component": 200, "version": 200, "image": 4096, "checksum": 200, "needs": 20}
_DIGESTS = {"sha256": 64, "sha384": 96, "sha512": 128}
_SECRET_PARAMETERS = ("Password", "ImageURI")


@dataclass(frozen=True, slots=True)
class Update:
    component: str
    version: str
    image: str = field(repr=False)
    # ALGORITHM:HEX, or empty.
    checksum: str = ""
    needs: str = "reboot"
    settle: float = SETTLE
    parameters: Json = field(default_factory=dict, repr=False)

    @property
    def scheme(self) -> str:
        """Empty for a file."""
        return urlsplit(self.image).scheme if "://" in self.image else ""

    @property
    def shown(self) -> str:
        """The image without its login and its query, which may be a signature."""
        return without_login(self.image).partition("?")[0] if self.scheme else self.image

    @property
    def label(self) -> str:
        return f"Firmware {self.component}"

    @property
    def file_name(self) -> str:
        return self.shown.rpartition("/")[2]

    @property
    def waits_for_host(self) -> bool:
        return self.needs in ("reboot", "power_cycle")

    @property
    def mark(self) -> str:
        """Names this update in the Node's record, and in the BMC's copy of the request."""
        return hashlib.sha256(f"{self.component.casefold()}\n{self.version}".encode(errors="replace")).hexdigest()[:16]

    @property
    def secrets(self) -> list[str]:
        found = [str(self.parameters[name]) for name in _SECRET_PARAMETERS if self.parameters.get(name)]
        found += secret_search.secrets_in(self.parameters)
        if self.scheme:
            url = urlsplit(self.image)
            # A name without a password is a token.
            login = url.password or url.username or ""
            found += [login, unquote(login), url.query, unquote(url.query)]
        return found


def read_firmware(value: Any, name: str) -> list[Json]:
    """The variable `name`, with defaults filled in. Reading the answer again gives the same."""
    return [asdict(update) for update in read_updates(value, name)]


def without_secrets(firmware: list[Json]) -> list[Json]:
    """For what `read_firmware` gave."""
    return [
        item
        | {
            "image": Update(**item).shown,
            "parameters": secret_search.without_secrets(
                {key: MASK if key == "ImageURI" else value for key, value in item["parameters"].items()}
            ),
        }
        for item in firmware
    ]


def read_updates(value: Any, name: str) -> list[Update]:
    shape = f"{name} must be a list, in which each entry has a component, a version and an image."
    if isinstance(value, str):
        try:
            value = json.loads(value.removeprefix("\ufeff").strip() or "[]")
        except (ValueError, RecursionError):
            raise MaintenanceError(shape) from None
    entries = [value] if value and isinstance(value, dict) else value or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise MaintenanceError(shape)
    if len(entries) > MOST_UPDATES:
        raise MaintenanceError(f"{name} has {len(entries)} entries. Give at most {MOST_UPDATES}.")
    updates, faults = [], []
    for index, entry in enumerate(entries):
        try:
            updates.append(read_update(entry, f"{name}[{index}]."))
        except MaintenanceError as error:
            faults.append(str(error))
    components = [update.component.casefold() for update in updates]
    if twice := sorted({component for component in components if components.count(component) > 1}):
        faults.append(f"{name} names {listing(twice)} more than once. Give each component one version.")
    if faults:
        raise MaintenanceError(" ".join(faults))
    return updates


def read_update(entry: Json, prefix: str = "") -> Update:
    """No error repeats the image, as a URL may hold a password."""
    known = [item.name for item in fields(Update)]
    if unknown := [prefix + str(key)[:40] for key in entry if key not in known]:
        raise MaintenanceError(f"{listing(unknown)} is not known. The keys are: {', '.join(known)}.")
    text = {key: _text(entry.get(key), prefix + key, longest) for key, longest in _LONGEST.items()}
    if missing := [prefix + key for key in ("component", "version", "image") if not text[key]]:
        raise MaintenanceError(f"{listing(missing)} must be given.")
    needs = text["needs"] or ("bmc_reset" if text["component"].casefold() == "bmc" else "reboot")
    if needs not in NEEDS:
        raise MaintenanceError(f"{prefix}needs is {needs!r}. It must be one of: {', '.join(NEEDS)}.")
    if not isinstance(parameters := entry.get("parameters") or {}, dict):
        raise MaintenanceError(f"{prefix}parameters is not a dict. Write it as keys and values.")
    image = _image(text["image"], prefix + "image")
    checksum = _checksum(text["checksum"], prefix + "checksum")
    settle = _settle(entry.get("settle"), prefix + "settle")
    update = Update(text["component"], text["version"], image, checksum, needs, settle, parameters)
    if checksum and update.scheme not in ("", "http", "https"):
        raise MaintenanceError(
            f"{prefix}checksum cannot be checked over {update.scheme}. Serve the image over HTTP, or give a file."
        )
    return update


def without_login(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def _text(value: Any, name: str, longest: int) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise MaintenanceError(f"{name} is not text. Put it in quotes: YAML reads 2.10 as the number 2.1.")
    if len(text := value.strip()) > longest or not text.isprintable():
        raise MaintenanceError(f"{name} must be one line of at most {longest} characters.")
    return text


def _image(image: str, name: str) -> str:
    if "://" not in image:
        return image
    try:
        url = urlsplit(image)
        # An @ after the host is the end of a password that holds a / or a ?.
        valid = url.hostname and url.port != 0 and "@" not in url.path + url.query and not {" ", "#"} & set(image)
    except ValueError:
        valid = False
    if not valid:
        raise MaintenanceError(
            f"{name} is not a valid URL. Write it as https://HOST/PATH or https://USER:PASSWORD@HOST/PATH, "
            "with special characters percent-encoded."
        )
    if url.scheme not in PROTOCOLS:
        raise MaintenanceError(f"{name} must be the path of a file, or a URL with one of: {', '.join(PROTOCOLS)}.")
    return image


def _checksum(checksum: str, name: str) -> str:
    if not checksum:
        return ""
    named, _, digest = checksum.lower().rpartition(":")
    algorithm = next((algorithm for algorithm, length in _DIGESTS.items() if length == len(digest)), "")
    if not algorithm or named not in ("", algorithm) or not re.fullmatch("[0-9a-f]+", digest):
        raise MaintenanceError(f"{name} is not valid. Write it as sha256:HEX, sha384:HEX or sha512:HEX.")
    return f"{algorithm}:{digest}"


def _settle(value: Any, name: str) -> float:
    try:
        seconds = float(SETTLE if value in (None, "") else value)
    except (TypeError, ValueError, OverflowError):
        seconds = -1
    if isinstance(value, bool) or not 0 < seconds <= 3600:
        raise MaintenanceError(f"{name} is {str(value)[:40]!r}. Give it in seconds, more than 0 and up to 3600.")
    return seconds
