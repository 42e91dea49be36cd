"""Systems that are updated as a whole image, and lose or refuse single packages."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .._core.errors import Finding
from .shell import part

# Each has a pattern for the system's name or for a line that MARKERS prints, and says what updates it.
_SYSTEMS = (
    ("Harvester", r"^Harvester|^/etc/harvester-release", "Use Harvester's own upgrade."),
    ("Talos", r"^Talos", "Use talosctl upgrade, for example in maintain_tasks."),
    ("Flatcar", r"Flatcar", "Let its update_engine fetch the image, and use maintain_action=reboot_if_needed alone."),
    ("Bottlerocket", r"^Bottlerocket", "Use its update operator, or apiclient update."),
    (
        "RHCOS",
        r"Red Hat Enterprise Linux CoreOS|CentOS Stream CoreOS",
        "Upgrade the cluster with oc adm upgrade or, on a single node, with maintain_action=upgrade.",
    ),
    ("Kairos", r"^[Kk]airos|^/etc/kairos-release", "Run kairos-agent upgrade in maintain_tasks, and reboot."),
    ("Elemental", r"^/run/(elemental|cos)/", "Use a ManagedOSImage of Elemental, or elemental upgrade."),
    (
        "an ostree or bootc image",
        r"CoreOS|^/run/ostree-booted|^/.*/bootc$",
        "Run rpm-ostree upgrade or bootc upgrade in maintain_tasks, with maintain_action=reboot_if_needed.",
    ),
)
_FILES = (
    *("/etc/harvester-release.yaml", "/etc/kairos-release", "/run/ostree-booted"),
    *("/run/elemental/active_mode", "/run/elemental/passive_mode", "/run/cos/active_mode", "/run/cos/passive_mode"),
)
USR_IS_READ_ONLY = 'findmnt -no OPTIONS -T /usr/ | tail -n 1 | grep -qw "^ro"'
# bootc without ostree has no such file. The program alone shows nothing, as it is also used to build images.
MARKERS = f"exec 2>/dev/null; ls {' '.join(_FILES)}; {USR_IS_READ_ONLY} && command -v bootc"
# An update that the next clean shutdown makes bootable. A locked one is only downloaded, and a reboot discards it.
STAGED = part(
    "staged",
    "for file in /run/ostree/staged-deployment /run/composefs/staged-deployment; do "
    "[ ! -e $file ] || [ -e $file-locked ] || echo $file; done",
)
# Names the deployment that runs. Empty on any other system.
BOOTED = part(
    "deployment",
    r"""{ [ ! -e /run/ostree-booted ] || ostree admin status | sed -n "s/^\* *[^ ]* \([0-9a-f.]*\).*/\1/p"
grep -o "composefs=[^ ]*" /proc/cmdline; } 2>/dev/null""",
)


def refusal(node: str, os_image: str, markers: Sequence[str] = ()) -> Finding | None:
    """`os_image` is the Node's osImage, which is the PRETTY_NAME of the host's os-release."""
    for system, sign, instead in _SYSTEMS:
        if any(re.search(sign, text) for text in (os_image, *markers)):
            message = f"It runs {system}, which is updated as a whole image and not by packages."
            return Finding("image_based", node, message, f"Set maintain_packages to none for it. {instead}")
    return None
