"""A stand-in for transactional-update, which Debian lacks, as shell scripts for a PackageHost.

It does its work with the real zypper, and follows its upstream in what it accepts and prints.
"""

from __future__ import annotations

from .package_host import PackageHost

# After sbin/transactional-update.in of openSUSE/transactional-update. A snapshot here holds the RPM database alone.
_TRANSACTIONAL_UPDATE = """#!/bin/sh
base=1
while [ "$1" != pkg ]; do case $1 in
    -n|--non-interactive) answers="-y --auto-agree-with-product-licenses" ;;
    -c|--continue) base=$(cat /var/lab/default) ;;
    --no-selfupdate) ;;
    *) echo "Syntax: transactional-update [option...] [general-command...] [package-command]"; exit 1 ;;
esac; shift; done
verb=$2; shift 2
if kill -0 "$(cat /run/transactional-update.pid)" 2>/dev/null; then
    echo "Couldn't get lock, is another instance already running?" >&2; exit 1
fi 2>&1
new=$(($(ls /.snapshots | sort -n | tail -n 1) + 1))
cp -a /.snapshots/$base /.snapshots/$new
mkdir -p /.snapshots/$new/snapshot/opt
unshare -m sh -c "mount -o remount,bind,rw /; mount --bind /.snapshots/$new/snapshot/var/lib/rpm /var/lib/rpm
    mount --bind /.snapshots/$new/snapshot/opt /opt; zypper $verb $answers $*" || { rm -r /.snapshots/$new; exit 1; }
echo $new > /var/lab/default
printf reboot > /run/reboot-needed
"""
_BTRFS = """#!/bin/sh
[ "$*" = "subvolume get-default /" ] || exit 1
echo "ID 270 gen 412 top level 257 path @/.snapshots/$(cat /var/lab/default)/snapshot"
"""


def make_transactional(host: PackageHost) -> None:
    """What is installed becomes snapshot 1, and the root becomes read-only."""
    host.write("/local/bin/transactional-update", _TRANSACTIONAL_UPDATE)
    host.write("/local/bin/btrfs", _BTRFS)
    host.write("/var/lab/default", "1\n")
    host.run(
        "mkdir -p /.snapshots/1/snapshot/var/lib; cp -a /var/lib/rpm /.snapshots/1/snapshot/var/lib; "
        "mount --bind /.snapshots /.snapshots; mount -o remount,bind,ro /"
    )
