"""Builds the machines' tree, and a mirror's images and programs, from Debian's and conda-forge's packages."""

from __future__ import annotations

import hashlib
import json
import re
import shutil
import tempfile
from email.utils import formatdate
from pathlib import Path

from ..guest_image import cached, run, unpack, write_files
from ..programs import PACKAGES, from_conda_forge
from ..registry import FORMATS, digest_of
from . import system
from .boot import FIRST_ID

OLD, NEW = "v1.33.4", "v1.34.3"
# The newest that conda-forge has.
ETCD_TAG = "3.4.16-0"
MANIFEST_TYPE, _, _CONFIG_TYPE = FORMATS["oci"]
TOOLS = ("kubeadm", "kubectl", "kubelet")

_SYSTEM = (
    "systemd systemd-sysv openssh-server python3 iproute2 iptables dash coreutils grep mount base-files kmod procps "
    "containerd runc containernetworking-plugins apt diffutils libc-bin findutils sed mawk gzip tar util-linux"
    " curl haproxy"
)
# Every image has these. Kubernetes' programs need the dynamic loader, and kube-proxy needs iptables.
_IMAGE_BASE = "busybox-static iptables"
_PAUSE = '#!/bin/sh\n[ "$1" != -v ] || exit 0\ntrap exit TERM\nsleep 1000d &\nwait\n'


def build() -> Path:
    """A folder with `tree`, `mirror`, and `key`, which is each machine's host key and root's login."""
    return cached("kubeadm", Path(__file__).read_text() + json.dumps([system.files(), FIRST_ID]), _build)


def repository_of(version: str) -> str:
    """Its folder on the mirror. As Kubernetes has it, there is one for each minor version."""
    return f"kubernetes/{version.rpartition('.')[0]}/deb"


def _build(scratch: Path, folder: Path) -> None:
    releases = {
        OLD: from_conda_forge(f"kubernetes-server=={OLD[1:]}", f"kubernetes-client=={OLD[1:]}") / "bin",
        NEW: from_conda_forge(*PACKAGES) / "bin",
    }
    # It is as private as the key, and its files belong to ids that a container of this machine may have.
    folder.chmod(0o700)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", scratch / "key")
    _make_tree(scratch / "tree", releases[OLD], scratch / "key")
    _make_images(scratch, releases)
    _publish_programs(releases[NEW], scratch / f"mirror/{NEW}/bin/linux/amd64")
    for version, release in releases.items():
        _publish_packages(release, version, scratch / "mirror" / repository_of(version))
    for name in ("tree", "mirror", "key", "key.pub"):
        (scratch / name).rename(folder / name)


def _unpack_with_dependencies(packages: str, root: Path) -> None:
    # Against an empty status file, apt names everything that the packages need.
    with tempfile.NamedTemporaryFile() as status:
        options = ["-s", f"-oDir::State::status={status.name}", "--no-install-recommends"]
        plan = run("apt-get", *options, "install", *packages.split())
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    unpack(re.findall(r"^Inst (\S+)", plan, re.MULTILINE), root)
    shutil.rmtree(root / "usr/share/doc")
    # The packages' scripts make these links on a real system.
    for name in ("iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"):
        (root / "usr/sbin" / name).symlink_to("xtables-nft-multi")


def _make_tree(root: Path, release: Path, key: Path) -> None:
    _unpack_with_dependencies(_SYSTEM, root)
    (root / "usr/bin/awk").symlink_to("mawk")
    (root / "var/run").rmdir()
    (root / "var/run").symlink_to("/run")
    write_files(root, system.files())
    for unit in system.MASKED:
        (root / "etc/systemd/system" / unit).symlink_to("/dev/null")
    programs, wanted = root / system.PROGRAMS[1:], root / "etc/systemd/system/multi-user.target.wants"
    for folder in (programs, wanted, root / "var/log/journal"):
        folder.mkdir(parents=True, exist_ok=True)
    for unit in system.ENABLED:
        is_ours = (wanted.parent / unit).exists()
        (wanted / unit).symlink_to(f"/{'etc' if is_ours else 'lib'}/systemd/system/{unit}")
    for name in TOOLS:
        shutil.copy(release / name, programs)
    for file in (key, key.with_suffix(".pub")):
        shutil.copy(file, root / "etc/ssh")
    run("chown", "-hR", f"{FIRST_ID}:{FIRST_ID}", root)


def _publish_programs(release: Path, folder: Path) -> None:
    """As Kubernetes publishes them."""
    folder.mkdir(parents=True)
    for name in TOOLS:
        shutil.copy(release / name, folder)
        (folder / f"{name}.sha256").write_text(hashlib.sha256((folder / name).read_bytes()).hexdigest())


def _publish_packages(release: Path, version: str, folder: Path) -> None:
    """A flat apt repository. Each package has its program and nothing else."""
    folder.mkdir(parents=True)
    entries = []
    for name in TOOLS:
        control = f"Package: {name}\nVersion: {version[1:]}-1.1\nArchitecture: amd64\n"
        control += "Maintainer: Lab <lab@example.invalid>\nDescription: a program of Kubernetes\n"
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            root, deb = Path(scratch, name), folder / f"{name}.deb"
            write_files(root, {"DEBIAN/control": control})
            (root / system.PROGRAMS[1:]).mkdir(parents=True)
            shutil.copy(release / name, root / system.PROGRAMS[1:])
            run("dpkg-deb", "--root-owner-group", "-Znone", "--build", root, deb)
        digest = hashlib.sha256(deb.read_bytes()).hexdigest()
        entries.append(f"{control}Filename: ./{deb.name}\nSize: {deb.stat().st_size}\nSHA256: {digest}\n")
    index = "\n".join(entries)
    listed = f"SHA256:\n {hashlib.sha256(index.encode()).hexdigest()} {len(index)} Packages\n"
    write_files(
        folder, {"Packages": index, "Release": f"Origin: Kubernetes\nDate: {formatdate(usegmt=True)}\n{listed}"}
    )


def _make_images(scratch: Path, releases: dict[str, Path]) -> None:
    """Those that kubeadm asks for, but for its own choice of etcd, which the cluster does not use."""
    base, images = scratch / "base", _Images(scratch / "mirror")
    _unpack_with_dependencies(_IMAGE_BASE, base)
    for name in ("sh", "sleep", "httpd"):
        (base / "bin" / name).symlink_to("busybox")
    write_files(base, {"pause": _PAUSE})
    shared = images.layer("-C", base, ".")

    def with_programs(folder: Path, *names: str) -> list[dict[str, object]]:
        return [shared, images.layer("--dereference", "--transform=s,^,usr/local/bin/,", "-C", folder, *names)]

    images.add("busybox", "1", [shared], [])
    images.add("etcd", ETCD_TAG, with_programs(releases[NEW], "etcd", "etcdctl"), [])
    coredns = with_programs(from_conda_forge("coredns==1.8.4") / "bin", "coredns")
    for version, release in releases.items():
        listed = run(release / "kubeadm", "config", "images", "list", f"--kubernetes-version={version}")
        for name, tag in re.findall(r"([\w-]+):(\S+)", listed):
            if name.startswith("kube-"):
                images.add(name, tag, with_programs(release, name), [])
            elif name == "coredns":
                images.add(name, tag, coredns, ["coredns"])
            elif name == "pause":
                images.add(name, tag, [shared], ["/pause"])


class _Images:
    """A registry's files: `blobs/DIGEST`, and `v2/NAME/manifests/TAG`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        (folder / "blobs").mkdir(parents=True)

    def layer(self, *tar_arguments: object) -> dict[str, object]:
        with tempfile.NamedTemporaryFile(dir=self._folder) as archive:
            run("tar", "-cf", archive.name, *tar_arguments)
            return self._blob(Path(archive.name).read_bytes(), "application/vnd.oci.image.layer.v1.tar")

    def add(self, name: str, tag: str, layers: list[dict[str, object]], entrypoint: list[str]) -> None:
        config = {
            "architecture": "amd64",
            "os": "linux",
            # The label gives each tag an image of its own.
            "config": {"Entrypoint": entrypoint, "Env": ["PATH=/usr/local/bin:/sbin:/bin"], "Labels": {name: tag}},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
        }
        described = self._blob(json.dumps(config).encode(), _CONFIG_TYPE)
        manifest = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": described, "layers": layers})
        write_files(self._folder / "v2" / name / "manifests", {tag: manifest, digest_of(manifest.encode()): manifest})

    def _blob(self, data: bytes, media_type: str) -> dict[str, object]:
        digest = digest_of(data)
        (self._folder / "blobs" / digest).write_bytes(data)
        return {"mediaType": media_type, "size": len(data), "digest": digest}
