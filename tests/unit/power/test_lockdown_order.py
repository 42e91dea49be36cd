"""Which file systems a lockdown freezes, which pods it stops first, and which unit it takes for the kubelet's."""

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.lockdown.freezer import in_freezing_order
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.lockdown.mounts import parse_mounts
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.lockdown.services import service_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.lockdown.volumes import Round, plan_rounds
from hypothesis import given
from hypothesis import strategies as st

FILESYSTEMS = "nodev\ttmpfs\nnodev\tnfs4\nnodev\tdevtmpfs\n\text4\n\txfs\n\tbtrfs\n\tvfat\n\tsquashfs\n\tgfs2\n"
WEB, FILES, OSD, PLAIN = (f"0a1b2c3d-0000-4000-8000-00000000000{number}" for number in range(4))
KUBELET = "/var/lib/kubelet"
MOUNTINFO = f"""\
20 1 0:31 /@ / rw,relatime shared:1 - btrfs /dev/sda2 rw,subvol=/@
21 20 0:22 / /run rw shared:2 - tmpfs tmpfs rw
22 20 7:0 / /srv/image rw - ext4 /dev/loop0 rw
23 20 8:1 / /boot/efi rw shared:3 master:1 - vfat /dev/sda1 rw
24 20 0:31 /@/home /home rw shared:4 - btrfs /dev/sda2 rw,subvol=/@/home
25 20 7:1 / /snap/core ro - squashfs /dev/loop1 ro
26 20 8:16 / /sysroot ro - xfs /dev/sdb rw
27 20 8:32 / /shared rw - gfs2 /dev/sdc rw
28 20 8:48 / {KUBELET}/pods/{FILES}/volumes/kubernetes.io~csi/a/mount rw - ext4 /dev/longhorn/a rw
29 20 0:50 / {KUBELET}/pods/{WEB}/volumes/kubernetes.io~nfs/b rw - nfs4 10.43.0.9:/b rw
30 20 0:51 / {KUBELET}/pods/{PLAIN}/volumes/kubernetes.io~projected/token rw - tmpfs tmpfs rw
31 20 0:31 /@/x {KUBELET}/pods/{PLAIN}/volume-subpaths/settings/app/0 rw - btrfs /dev/sda2 rw
32 20 0:5 /sde {KUBELET}/plugins/kubernetes.io/csi/volumeDevices/publish/c/{OSD} rw - devtmpfs udev rw
"""
MOUNTS = parse_mounts(MOUNTINFO, FILESYSTEMS)


def test_each_writable_disk_is_frozen_once_and_before_what_it_may_be_stored_on():
    order = [mount.number for mount in in_freezing_order(MOUNTS, lambda mount: True)]
    assert order == [22, 28, 26, 23, 20]


@given(st.permutations(MOUNTS), st.sets(st.integers(20, 32)))
def test_a_file_system_is_frozen_through_a_mount_that_nothing_hides(mounts, hidden):
    chosen = in_freezing_order(mounts, lambda mount: mount.number not in hidden)
    reachable = {mount.device for mount in mounts if mount.number in {20, 22, 23, 24, 26, 28, 31} - hidden}
    assert sorted(mount.device for mount in chosen) == sorted(reachable)
    assert hidden.isdisjoint(mount.number for mount in chosen)


@given(st.permutations(MOUNTS))
def test_no_pod_stops_after_one_that_may_serve_its_volume(mounts):
    assert plan_rounds(mounts) == [Round({WEB}, {"0:50"}), Round({FILES}, {"8:48"}), Round({OSD}, set())]


@given(st.text(" \t\n\\-a0ä\x0c", max_size=8))
def test_a_path_comes_out_as_it_was_before_the_kernel_escaped_it(name):
    escaped = "".join(f"\\{ord(letter):03o}" if letter in " \t\n\\" else letter for letter in name)
    (mount,) = parse_mounts(f"5 1 8:1 / /{escaped} rw - ext4 /dev/sda1 rw\n", FILESYSTEMS)
    assert mount.path == f"/{name}"


@pytest.mark.parametrize(
    ("cgroups", "service"),
    [
        ("0::/system.slice/k3s-edge.service\n", "k3s-edge"),
        ("4:memory:/kubelet\n1:name=systemd:/system.slice/k0sworker.service\n0::/\n", "k0sworker"),
        ("0::/system.slice/snap.microk8s.daemon-kubelite.service\n", "snap.microk8s.daemon-kubelite"),
        ("0::/user.slice/user-0.slice/session-4.scope\n", ""),
        ("0::/\n", ""),
    ],
)
def test_the_service_of_a_process(cgroups, service):
    assert service_of(cgroups) == service
