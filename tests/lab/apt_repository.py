"""Small Debian packages, and a repository of them with a plain and a security suite."""

from __future__ import annotations

import hashlib
import os
import subprocess
import tempfile
import time
from email.utils import formatdate
from pathlib import Path
from urllib.parse import unquote

from .web import Reply, Request

PLAIN, SECURITY = "lab", "lab-security"
# While a host has the file HOLD, a package that pauses makes the file PAUSED and waits. A reboot clears both.
HOLD, PAUSED = "/run/lab-hold", "/run/lab-paused"
PAUSE = f"while [ -e {HOLD} ]; do touch {PAUSED}; sleep 0.2; done"


def build_deb(
    folder: Path,
    name: str,
    version: str,
    *,
    reboot: bool = False,
    pause: bool = False,
    preinst: str = "",
    postinst: str = "",
    files: dict[str, str | bytes] | None = None,
    fields: dict[str, str] | None = None,
) -> Path:
    """It installs /opt/lab/NAME, which holds its version. `files` under /etc are conffiles."""
    control = {"Package": name, "Version": version, "Architecture": "all", "Maintainer": "Lab <lab@example.invalid>"}
    control |= {"Installed-Size": "1", **(fields or {}), "Description": "a package of the lab"}
    asks = f"touch /run/reboot-required; echo {name} >> /run/reboot-required.pkgs"
    content = {f"/opt/lab/{name}": version, **(files or {})}
    content |= {
        "/DEBIAN/control": "".join(f"{key}: {value}\n" for key, value in control.items()),
        "/DEBIAN/conffiles": "".join(f"{path}\n" for path in content if path.startswith("/etc/")),
        "/DEBIAN/preinst": f"#!/bin/sh\n{preinst}\n",
        "/DEBIAN/postinst": "\n".join(["#!/bin/sh", PAUSE * pause, asks * reboot, postinst, ""]),
    }
    folder.mkdir(parents=True, exist_ok=True)
    deb = folder / f"{name}_{version.rpartition(':')[2]}_all.deb"
    with tempfile.TemporaryDirectory() as root:
        for path, text in content.items():
            file = Path(root + path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
            file.chmod(0o755 if path.endswith("inst") else 0o644)
        for inner in (Path(root), Path(root, "DEBIAN")):
            inner.chmod(0o755)
        command = ["dpkg-deb", "--root-owner-group", "-Zgzip", "--build", root, str(deb)]
        subprocess.run(command, check=True, capture_output=True)
    return deb


class AptRepository:
    """Serve `folder` as it is, or give `answer` to a WebServer."""

    def __init__(self, folder: Path, releases: dict[str, dict[str, str]] | None = None) -> None:
        """`releases` has fields for the Release file of PLAIN or SECURITY."""
        self.folder = folder
        self._releases = releases or {}
        self._entries: dict[str, list[str]] = {PLAIN: [], SECURITY: []}
        # apt asks only for what is newer than its copy, by the second, and takes no Release from the future.
        self._date = int(time.time()) - 24 * 3600
        self._publish()

    def add(self, name: str, version: str, *, security: bool = False, **package: object) -> Path:
        """`package` goes to build_deb."""
        deb = build_deb(self.folder / "pool", name, version, **package)
        control = subprocess.run(["dpkg-deb", "--field", deb], check=True, capture_output=True, text=True).stdout
        data = deb.read_bytes()
        location = f"Filename: pool/{deb.name}\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
        self._entries[SECURITY if security else PLAIN].append(control + location)
        self._publish()
        return deb

    def drop(self, name: str, version: str) -> None:
        """As a mirror does when a newer version comes."""
        start = f"Package: {name}\nVersion: {version}\n"
        for entries in self._entries.values():
            entries[:] = [entry for entry in entries if not entry.startswith(start)]
        (self.folder / "pool" / f"{name}_{version.rpartition(':')[2]}_all.deb").unlink()
        self._publish()

    def sources(self, url: str) -> str:
        """A sources.list, for a host that reaches the repository at `url`."""
        return "".join(f"deb [trusted=yes arch=all] {url} {suite} main\n" for suite in self._entries)

    def answer(self, request: Request) -> Reply:
        files = {f"/{file.relative_to(self.folder)}": file for file in self.folder.rglob("*") if file.is_file()}
        if file := files.get(unquote(request.path)):
            return Reply(200, file.read_bytes(), {"Content-Type": "application/octet-stream"})
        return Reply(404)

    def _publish(self) -> None:
        self._date += 1
        for suite, entries in self._entries.items():
            index = "\n".join(entries).encode()
            packages = self.folder / "dists" / suite / "main/binary-all/Packages"
            packages.parent.mkdir(parents=True, exist_ok=True)
            packages.write_bytes(index)
            release = packages.parents[2] / "Release"
            fields = {"Origin": "Lab", "Label": "Lab", "Suite": suite, "Codename": suite} | self._releases.get(
                suite, {}
            )
            named = "".join(f"{key}: {value}\n" for key, value in fields.items())
            release.write_text(
                f"{named}"
                f"Date: {formatdate(self._date, usegmt=True)}\nArchitectures: all\nComponents: main\n"
                f"SHA256:\n {hashlib.sha256(index).hexdigest()} {len(index)} main/binary-all/Packages\n"
            )
            for file in (packages, release):
                os.utime(file, (self._date, self._date))
