"""Makes a PackageHost a node of RKE2 or k3s, and publishes their releases. systemctl, RKE2 and k3s are stand-ins.

The files' names and places are those of the projects' install.sh. What a stand-in is told to do goes into a record.
"""

from __future__ import annotations

import hashlib
import io
import platform
import tarfile
from pathlib import Path

from .package_host import PackageHost

ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
RKE2, K3S = "v1.34.3+rke2r3", "v1.34.3+k3s3"
TOKEN = "K10-lab-join-token"
IMAGES = f"rke2-images.linux-{ARCH}.tar.zst"
# While the host has the first file, a restart makes the second and waits. With the third, it fails.
HOLD, PAUSED, BROKEN = "/var/lab/hold", "/var/lab/paused", "/var/lab/broken"
_SYSTEMCTL = """#!/bin/sh
state=$(cat /var/lab/state)
case "$*" in
    list-unit-files*) printf 'ssh.service enabled enabled\\n%s enabled enabled\\n' {unit} ;;
    list-units*) [ $state != active ] || echo "{unit} loaded active running Kubernetes" ;;
    "is-active {unit}") echo $state; [ $state = active ] ;;
    is-active*|status*) echo inactive; exit 3 ;;
    *--property=ExecStart*) echo "{{ path={path} ; argv[]={path} {arguments} ; ignore_errors=no ; pid=7 }}" ;;
    *--property=EnvironmentFiles*) echo "/etc/systemd/system/{unit}.env (ignore_errors=yes)" ;;
    show\\ {unit}*) printf 'LoadState=loaded\\nActiveState=%s\\n' $state ;;
    stop*) echo inactive > /var/lab/state; echo "$*" >> /var/lab/record ;;
    start*) echo active > /var/lab/state; echo "start {unit}" >> /var/lab/record ;;
    restart*)
        while [ -e {hold} ]; do touch {paused}; sleep 0.1; done
        [ ! -e {broken} ] || {{ echo failed > /var/lab/state; echo "Job for {unit} failed." >&2; exit 1; }}
        echo active > /var/lab/state
        echo "$* with $({path} --version | grep -o 'v1[^ ]*')" >> /var/lab/record ;;
esac
"""
CRICTL = """#!/bin/sh
while case $1 in --*) ;; *) false ;; esac; do shift; done
for image; do :; done
case $1 in
    images) echo '{"images": ['; sed 's/.*/{"repoTags": ["&"]},/' /var/lab/images; echo '{}]}' ;;
    inspecti) grep -qxF $image /var/lab/images ;;
    pull) ! grep -qsxF $image /var/lab/missing || { echo "$image: not found" >&2; exit 1; }
        echo $image >> /var/lab/images; echo "pull $image" >> /var/lab/record ;;
esac
"""


def pretending(name: str, version: str) -> str:
    said = f"Kubernetes {version}" if name == "kubelet" else f"{name} version {version} (0a1b2c3d)\\ngo version go1.24"
    return (
        f'#!/bin/sh\ncase $1 in --version) printf "{said}\\n" ;; crictl) shift; exec /var/lab/crictl "$@" ;;\n'
        f'*) echo "{version} $*" >> /var/lab/record; esac\n'
    )


def run_service(host: PackageHost, unit: str, path: str, arguments: str = "") -> None:
    values = {"unit": unit, "path": path, "arguments": f"{arguments} --token {TOKEN}"}
    host.write("/local/bin/systemctl", _SYSTEMCTL.format(**values, hold=HOLD, paused=PAUSED, broken=BROKEN))
    for file, text in {"state": "active\n", "record": "", "images": "", "crictl": CRICTL}.items():
        host.write(f"/var/lab/{file}", text)


def run_rancher(host: PackageHost, unit: str, version: str, arguments: str = "", data: str = "") -> None:
    """Its program is in /opt/bin, unless a package has put it there already."""
    name = "rke2" if "rke2" in version else "k3s"
    data = data or f"/var/lib/rancher/{name}"
    if not (host.root / f"opt/bin/{name}").exists():
        host.write(f"/opt/bin/{name}", pretending(name, version))
    host.write(f"{data}/agent/etc/crictl.yaml", "")
    host.write(f"{data}/bin/crictl", CRICTL)
    run_service(host, unit, f"/opt/bin/{name}", arguments)


def publish_rancher(folder: Path, version: str, images: str = "", holds: str = "") -> Path:
    """Returns the folder of the version. `holds` is the version that its program really has."""
    if "rke2" in version:
        packed, content = io.BytesIO(), pretending("rke2", holds or version).encode()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for name in ("bin/rke2", "lib/systemd/system/rke2-server.service"):
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(content), 0o755
                archive.addfile(member, io.BytesIO(content))
        files = {f"rke2.linux-{ARCH}.tar.gz": packed.getvalue(), IMAGES: b"new"}
    else:
        files = dict.fromkeys(["k3s-arm64", "k3s"], pretending("k3s", holds or version).encode())
        files[f"k3s-airgap-images-{ARCH}.tar.zst"] = b"new"
    sums = "".join(f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in files.items())
    files[f"sha256sum-{ARCH}.txt"] = sums.encode()
    if images:
        files[f"rke2-images-all.linux-{ARCH}.txt" if "rke2" in version else "k3s-images.txt"] = images.encode()
    (folder / version).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / version / name).write_bytes(content)
    return folder / version


def record(host: PackageHost) -> list[str]:
    return (host.root / "var/lab/record").read_text().splitlines()
