"""Small RPM packages, and a repository of them with security advisories."""

from __future__ import annotations

import hashlib
import subprocess
import tempfile
from pathlib import Path

_SPEC = """
Name: {name}
Version: {version}
Release: 1
Summary: A package of the lab
License: GPL-3.0-or-later
Vendor: {vendor}
BuildArch: noarch
AutoReqProv: no
{fields}
%description
A package of the lab.
%install
mkdir -p %{{buildroot}}/opt/lab
echo {name} {version} > %{{buildroot}}/opt/lab/{file}
{scripts}
%files
/opt/lab/{file}
{owns}
"""
_ADVISORY = """
<update from="lab@example.invalid" status="stable" type="security" version="1">
  <id>LAB-{name}-{version}</id><title>Security update for {name}</title><severity>important</severity>
  <issued date="1700000000"/><description>A fix.</description>
  <references>{references}</references>
  <pkglist><collection><package name="{name}" epoch="0" version="{version}" release="1" arch="noarch">
    <filename>{name}-{version}-1.noarch.rpm</filename>{hint}
  </package></collection></pkglist>
</update>
"""
_LICENCE = """<susedata xmlns="http://linux.duke.edu/metadata/susedata" packages="1">
  <package pkgid="{digest}" name="{name}" arch="noarch">
    <version epoch="0" ver="{version}" rel="1"/><eula>Terms of the lab.</eula>
  </package>
</susedata>
"""
_REFERENCE = '<reference href="https://example.invalid/{cve}" id="{cve}" title="{cve}" type="cve"/>'


def _run(*command: object) -> None:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


class RpmRepository:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._advisories: list[str] = []

    def add(
        self,
        name: str,
        version: str,
        *,
        security: bool = False,
        first: bool = False,
        fields: str = "",
        scripts: str = "",
        owns: str = "",
        vendor: str = "Lab",
        cves: tuple[str, ...] = (),
        file: str = "",
    ) -> None:
        """Its one `file` in /opt/lab is NAME-VERSION by default.

        `first` marks a fix of the package manager, which zypper wants to install before it shows any other.
        """
        file = file or f"{name}-{version}"
        with tempfile.TemporaryDirectory() as top:
            spec = Path(top, "lab.spec")
            values = {"fields": fields, "scripts": scripts, "owns": owns, "vendor": vendor, "file": file}
            spec.write_text(_SPEC.format(name=name, version=version, **values))
            macros = {"_topdir": top, "_tmppath": top, "_dbpath": top, "_rpmdir": self.folder}
            macros |= {"__os_install_post": "%{nil}"}
            _run("rpmbuild", "-bb", *(f"--define={key} {value}" for key, value in macros.items()), spec)
        if security:
            hint = "<restart_suggested>1</restart_suggested>" * first
            references = "".join(_REFERENCE.format(cve=cve) for cve in cves)
            self._advisories.append(_ADVISORY.format(name=name, version=version, hint=hint, references=references))

    def publish(self, *, with_advisories: bool = True) -> None:
        _run("createrepo_c", "--no-database", self.folder)
        if not with_advisories:
            return
        advisories = self.folder / "updateinfo.xml"
        advisories.write_text(f"<updates>{''.join(self._advisories)}</updates>")
        _run("modifyrepo_c", advisories, self.folder / "repodata")

    def demand_licence(self, name: str, version: str) -> None:
        """After `publish`. zypper then asks for consent before it installs that package."""
        digest = hashlib.sha256((self.folder / f"noarch/{name}-{version}-1.noarch.rpm").read_bytes()).hexdigest()
        data = self.folder / "susedata.xml"
        data.write_text(_LICENCE.format(digest=digest, name=name, version=version))
        _run("modifyrepo_c", data, self.folder / "repodata")
