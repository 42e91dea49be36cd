"""What an install left on a host must open in every later release. The samples are never edited."""

from pathlib import Path

from ansible_collections.edgeops.maintenance.plugins.module_utils._patching import job, scriptlets
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.dnf import Dnf
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.inventory import Inventory
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.shell import Part

SAMPLE = Path(__file__).parent / "stored" / "format-1" / "before"


def test_the_packages_before_an_install():
    before = job.read_before("a host", {"before": Part(0, SAMPLE.read_text())})
    assert (before.change, before.kernel) == (job.digest("CHG-1"), "5.14.0-70.el9.x86_64")
    assert before.inventory.versions == {
        "kernel": {"5.14.0-9.el9", "5.14.0-70.el9"},
        "libc6:i386": {"1:2.36-9~deb12u1"},
    }


def test_the_packages_whose_scripts_failed():
    unfinished = {"dracut": "057-44.el9", "kernel-core": "5.14.0-70.el9"}
    installed = unfinished | {"zlib": "1.2.11-40.el9"}
    inventory = Inventory({name: frozenset([version]) for name, version in installed.items()})
    parts = {"scripts": Part(0, SAMPLE.with_name("scripts").read_text())}
    assert scriptlets.unfinished("a host", parts, Dnf(), inventory) == unfinished
