"""Harvester's installer configuration for a node that joins as the witness."""

from __future__ import annotations

import stat
from pathlib import Path
from urllib.parse import urlsplit

from .._core.data import Json
from .._core.errors import MaintenanceError, MissingLibrary
from .._core.files import write_atomically
from .._core.run import Run
from .names import check_name

try:
    import yaml

    INSTALLED = True
except ImportError:
    INSTALLED = False

_PRIVATE = 0o600
_FIXED = {"mode": "join", "role": "witness"}


def configuration(options: Json) -> Json:
    check_name("hostname", options["hostname"])
    _check_server(options["server_url"])
    system, install = options["os"], options["install"]
    for key, value in _FIXED.items():
        if install.get(key, value) != value:
            raise MaintenanceError(f"install.{key} must be {value}: a witness only ever joins a cluster. Leave it out.")
    if "password" in system:
        raise MaintenanceError("os.password would show in logs. Give it as the option password.")
    if missing := [key for key in ("device", "management_interface") if not install.get(key)]:
        raise MaintenanceError(f"install lacks {' and '.join(missing)}, which Harvester's installer needs. Add it.")
    if not (options["password"] or system.get("ssh_authorized_keys")):
        raise MaintenanceError("Nobody could log in to the node. Give password, or os.ssh_authorized_keys.")
    password = {"password": options["password"]} if options["password"] else {}
    return {
        "scheme_version": 1,
        "server_url": options["server_url"],
        "token": options["token"].strip(),
        "os": {**system, "hostname": options["hostname"], **password},
        "install": {**install, **_FIXED},
    }


def write(path: Path, content: Json, run: Run) -> None:
    if not INSTALLED:
        raise MissingLibrary("PyYAML")
    text = yaml.safe_dump(content)
    if not _holds(path, text.encode()):
        run.do(f"File {path}", "write", "the witness installs from it", lambda: write_atomically(path, text, _PRIVATE))


def _holds(path: Path, content: bytes) -> bool:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise MaintenanceError(f"{path} is not a file. Give dest as the path of the file to write.")
        same_size = status.st_size == len(content)
        return stat.S_IMODE(status.st_mode) == _PRIVATE and same_size and path.read_bytes() == content
    except OSError:
        return False


def _check_server(url: str) -> None:
    try:
        parts = urlsplit(url)
        sound = parts.scheme == "https" and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        sound = False
    if not sound:
        raise MaintenanceError("server_url is not the cluster's address. Write it as https://VIP:443.")
