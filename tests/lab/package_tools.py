"""Stand-ins for the package tools that Debian lacks, as shell scripts for a PackageHost.

Each does its work with the real tool beneath it, and follows its upstream in what it accepts and prints.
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
# After libdnf5-cli/output/transaction_table.cpp of rpm-software-management/dnf5: every version has its epoch, an
# upgrade has a row for what it replaces, a narrow table cuts versions short, and the summary looks like a table.
# The solver's problems come first, on stderr.
_DNF5 = r"""#!/usr/bin/python3
import os, subprocess, sys

done = subprocess.run(["/usr/bin/dnf", *sys.argv[1:]], capture_output=True, text=True)
if "Operation aborted." not in done.stderr:
    print(done.stdout, done.stderr)
    sys.exit(done.returncode)
width = 40 if int(os.environ.get("DNF5_FORCE_COLUMNS") or os.environ.get("FORCE_COLUMNS") or 80) > 80 else 4


def row(name, arch, version, repository):
    version = version if ":" in version else "0:" + version
    print(f"{name:30} {arch:8} {version[:width]:{width}} {repository:12} 2.0   B")


print("Updating and loading repositories:\nRepositories loaded.", file=sys.stderr)
for line in done.stderr.splitlines():
    if line.startswith((" Problem", "  - ")):
        print(line.removeprefix(" ") if "Problem" in line else line, file=sys.stderr)
print("Package   Arch   Version   Repository   Size")
count = 0
for line in done.stdout.split("=\n")[2].partition("\nTransaction Summary")[0].splitlines():
    cells = line.split()
    if line.endswith(":"):
        print(heading := line)
    elif cells[:1] == ["replacing"]:
        row("   replacing " + cells[1].rpartition(".")[0], "noarch", cells[2], "<unknown>")
    elif cells:
        count += 1
        row(" " + cells[0], *cells[1:4])
        if heading == "Upgrading:":
            old = subprocess.check_output(["rpm", "-q", "--qf", "%{EVR}", cells[0]], text=True)
            row("   replacing " + cells[0], cells[1], old, "<unknown>")
print(f"\nTransaction Summary:\n Upgrading:       {count:4} packages\n")
sys.exit("Operation aborted by the user.")
"""


def use_dnf5(host: PackageHost) -> None:
    host.write("/local/bin/dnf", _DNF5)


def make_transactional(host: PackageHost) -> None:
    """What is installed becomes snapshot 1, and the root becomes read-only."""
    host.write("/local/bin/transactional-update", _TRANSACTIONAL_UPDATE)
    host.write("/local/bin/btrfs", _BTRFS)
    host.write("/var/lab/default", "1\n")
    host.run(
        "mkdir -p /.snapshots/1/snapshot/var/lib; cp -a /var/lib/rpm /.snapshots/1/snapshot/var/lib; "
        "mount --bind /.snapshots /.snapshots; mount -o remount,bind,ro /"
    )
