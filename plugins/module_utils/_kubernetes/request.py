"""What a host is asked to install, and where the files of that are kept on it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum

from .._core.errors import MaintenanceError
from .._power.host_mark import FOLDER as _PARENT
from .version_rules import Version

FOLDER = f"{_PARENT}/kubernetes"
OWN_TASKS = "Or install the version with maintain_tasks."


class Distribution(Enum):
    """Each by the program that its service starts."""

    KUBEADM = "kubelet"
    RKE2 = "rke2"
    K3S = "k3s"


@dataclass(frozen=True)
class Request:
    target: Version
    node: str
    # Whether its Node reported the version when the run began.
    has_version: bool = False
    source: str = ""
    archives: tuple[str, ...] = ()
    patches: str = ""
    discard_changes: bool = False

    @property
    def distribution(self) -> Distribution:
        return {"+rke2r": Distribution.RKE2, "+k3s": Distribution.K3S}.get(self.target.family, Distribution.KUBEADM)

    @property
    def staged(self) -> str:
        """A version has no character that a shell would read."""
        return f"{FOLDER}/staged/{self.target}"

    @property
    def stage_mark(self) -> str:
        """What the file `verified` holds once all that this request needs is staged. It is plain in a shell."""
        return ",".join(self.archives)

    @property
    def backup(self) -> str:
        return f"{FOLDER}/before-{self.target}"


def read_source(value: object, name: str) -> str:
    if not isinstance(value, str) or not re.fullmatch(r'https?://[^\s"\\?#]+|/[^\0\r\n]*', value.strip()):
        # Not quoted, as it may hold a login.
        raise MaintenanceError(
            f"{name} is neither a URL nor an absolute path. "
            "Give the HTTP or HTTPS address of a mirror, without a query, or a folder on the nodes."
        )
    return value.strip().rstrip("/") or "/"


def read_folder(value: object, name: str) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"/[^\0\r\n]*", value.strip()):
        raise MaintenanceError(f"{name} is {str(value)[:80]!r}. Give the absolute path of a folder on the nodes.")
    return value.strip()


def is_archive(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"\w[\w.+-]*\.tar(\.(zst|gz|bz2|lz4))?", name, re.A))
