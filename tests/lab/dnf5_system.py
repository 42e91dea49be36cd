"""A /usr with dnf5 and rpm 6, for a PackageHost. Only Debian unstable has them. Nothing is installed here."""

from __future__ import annotations

from pathlib import Path

from .guest_image import cached, run

# Besides dnf5 and rpm: what our scripts call, and Python for the host's mirror.
PACKAGES = "dnf5 rpm coreutils dash findutils grep gzip mawk mount python3 sed util-linux"
_SOURCE = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} unstable main\n"
# It is read after this machine's own settings, so that its proxy stays and its hooks go.
_APT_CONF = """
#clear APT::Update;
#clear APT::Default-Release;
Dir::Etc::Preferences "-";
Dir::Etc::PreferencesParts "-";
Dir::Etc::SourceList "{scratch}/sources.list";
Dir::Etc::SourceParts "-";
Dir::State "{scratch}";
Dir::State::status "{scratch}/status";
Dir::Cache "{scratch}";
Acquire::Languages "none";
Acquire::GzipIndexes "false";
APT::Install-Recommends "false";
"""


def dnf5_usr() -> Path:
    """Raises RuntimeError on a machine that cannot get the packages."""
    return cached("dnf5", Path(__file__).read_text(), _build) / "usr"


def _build(scratch: Path, folder: Path) -> None:
    for name in ("lists/partial", "archives/partial"):
        (scratch / name).mkdir(parents=True)
    (scratch / "status").touch()
    (scratch / "sources.list").write_text(_SOURCE.format(mirror=_mirror()))
    (scratch / "apt.conf").write_text(_APT_CONF.format(scratch=scratch))
    apt_get = ("apt-get", "--config-file", scratch / "apt.conf")
    run(*apt_get, "update", "--error-on=any")
    run(*apt_get, "install", "--download-only", "--yes", *PACKAGES.split())
    for package in scratch.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", package, scratch / "root")
    # The scripts of packages make these links on a real system.
    (scratch / "root/usr/bin/awk").symlink_to("mawk")
    (scratch / "root/usr/bin/dnf").symlink_to("dnf5")
    # dnf5 keeps its state here. Each host mounts a folder of its own over it.
    (scratch / "root/usr/lib/sysimage").mkdir(exist_ok=True)
    (scratch / "root/usr").rename(folder / "usr")


def _mirror() -> str:
    """The one from which this machine takes Debian's packages."""
    mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        raise RuntimeError("apt has no list of Debian's own packages. On Debian, run apt-get update.")
    return mirrors[0]
