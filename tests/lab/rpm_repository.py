"""Small RPM packages, and a repository of them with security advisories."""

from __future__ import annotations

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
echo {version} > %{{buildroot}}/opt/lab/{name}-{version}
{scripts}
%files
/opt/lab/{name}-{version}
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
    ) -> None:
        """`first` marks a fix of the package manager, which zypper wants to install before it shows any other."""
        with tempfile.TemporaryDirectory() as top:
            spec = Path(top, "lab.spec")
            values = {"fields": fields, "scripts": scripts, "owns": owns, "vendor": vendor}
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
