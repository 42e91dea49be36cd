import json
from dataclasses import replace

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching import (
    boot_files,
    ledger,
    ledger_file,
    ledger_undo,
    reboot_signs,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.inventory import Change, Inventory
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.ledger import Entry, Ledger
from hypothesis import given
from hypothesis import strategies as st

CHECKS = st.lists(st.sampled_from(["tests", "health", "proof"]), min_size=1)
CHANGES = st.lists(st.builds(Change, st.sampled_from("abc"), st.sampled_from([None, "1"]), st.sampled_from("23")))
EVENTS = st.lists(
    st.tuples(
        st.sampled_from(["begin", "install", "pass", "fail"]), st.sampled_from(["", "A", "ö'\n"]), CHECKS, CHANGES
    ),
    max_size=8,
)


def entry(change, now=1):
    return Entry(change, "ops", "work", now, "6.1.0-9-amd64", "")


def having(**versions):
    return Inventory({name: frozenset([version]) for name, version in versions.items()})


def after(known, event, change, checks, changes):
    if event == "begin":
        return ledger.begun(known, entry(change), checks)
    if event == "install":
        return ledger.installed(known, entry(change), changes, ended=True)
    return ledger.settled(known, entry(change), event == "pass", checks, "why")


@given(EVENTS)
def test_a_check_is_owed_until_it_has_ended_and_all_is_read_back(events):
    known, owed = Ledger(), set()
    for event, change, checks, changes in events:
        known = after(known, event, change, checks, changes)
        owed = {"begin": owed | {*checks}, "install": owed, "pass": owed - {*checks}, "fail": {*checks}}[event]
        assert set(known.unproven.checks if known.unproven else ()) == owed
    text = ledger_file.encode(known)
    assert text.isascii() and "'" not in text
    assert ledger_file.decode(text, "a host") == known


def places(value):
    """Each container in it, with each of its keys."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


def test_any_value_of_a_wrong_type_and_any_cut_is_damage():
    known = ledger.with_pending(Ledger(futile=("flag",)), [("b", "2")], having(b="1"), True, 1)
    for event in ("begin", "install", "fail"):
        known = after(known, event, "A", ["tests"], [Change("a", "1", "2")])
    text = ledger_file.encode(known)
    damaged = [text[:length] for length in range(len(text.strip()))]
    record = json.loads(text)
    for container, key in places(record):
        good = container[key]
        for container[key] in (1.5, -1, {}, [[]]):
            damaged.append(json.dumps(record))
        container[key] = good
    for one in damaged:
        with pytest.raises(ValueError, match=r"^it"):
            ledger_file.decode(one, "a host")


def test_years_of_work_stay_small_and_keep_what_is_owed():
    known = Ledger()
    for night in range(150):
        changes = [Change(f"package-{number}", str(night), str(night + 1)) for number in range(200)]
        for event in ("begin", "install", "fail"):
            known = after(known, event, f"night-{night}", ["tests"], changes)
    assert len(ledger_file.encode(known)) < 120_000
    assert (known.history[-1].id, known.unproven.packages[0]) == ("night-149", ("package-0", "0", "150"))


@pytest.mark.parametrize(
    ("old", "new", "present", "is_gone"),
    [
        ("1.2-1", "1.3-1", "1.2-1", True),
        ("1.2-1", "1.3-1", "1.2-1~bpo1", True),
        ("1:1.2-1", "1:1.3-1", "9.9-1", True),
        ("1.2-1", "1.3-1", "1.10-1", False),
        ("1.2-1~deb12u1", "1.2-1~deb12u2", "1.2-1", False),
        ("9.9-1", "9.9-2", "1:0.1-1", False),
        (None, "1", "2", False),
    ],
)
def test_a_version_is_gone_only_when_nothing_newer_took_its_place(old, new, present, is_gone):
    assert ledger_undo.is_taken_back(Change("app", old, new), having(app=present)) is is_gone


def test_a_package_list_that_could_not_be_read_proves_nothing():
    known = Ledger()
    for event in ("begin", "install"):
        known = after(known, event, "A", ["tests"], [Change("app", "1", "2")])
    assert ledger_undo.without_gone_versions(known, Inventory()) == known
    assert ledger_undo.without_gone_versions(known, having(other="1")) == replace(known, unproven=None)


def test_a_later_install_that_is_taken_back_does_not_end_a_failure_of_other_work():
    known = Ledger()
    for event, change in (("begin", "A"), ("fail", "A"), ("begin", "B"), ("install", "B")):
        known = after(known, event, change, ["tests"], [Change("app", "1", "2")])
    assert ledger_undo.without_gone_versions(known, having(app="1")).unproven.failed


def test_a_fix_keeps_its_age_through_newer_versions_and_other_kinds_of_check():
    known, installed = Ledger(), having(app="1", lib="1")
    nights = [({"app": "2", "lib": "2"}, False), ({"lib": "3"}, True), ({"lib": "4"}, True)]
    for night, (offered, security) in enumerate(nights):
        known = ledger.with_pending(known, offered.items(), installed, security, night)
    assert [(row.name, row.version, row.since) for row in known.pending] == [
        ("app", "2", 0),
        ("lib", "2", 0),
        ("lib", "4", 2),
    ]
    assert ledger.with_pending(known, [("lib", "4")], installed, True, 9) == known
    assert ledger.with_pending(known, [], installed, False, 9).pending == ()


def test_a_host_that_gets_an_older_fix_has_lacked_the_newest_since_that_was_seen():
    known = Ledger()
    for night, (installed, offered) in enumerate(["12", "14", "24"]):
        known = ledger.with_pending(known, [("lib", offered)], having(lib=installed), True, night)
    assert [(row.installed, row.version, row.since) for row in known.pending] == [("2", "4", 1)]


@pytest.mark.parametrize(
    ("plain", "other"),
    [
        ("5.14.0-362.8.1.el9_3.x86_64", "5.15.0-200.131.27.el9uek.x86_64"),
        ("4.18.0-513.5.1.el8_9.x86_64", "4.18.0-513.9.1.rt7.311.el8_9.x86_64"),
        ("5.14.0-362.8.1.el9_3.x86_64", "6.9.3-1.el9.elrepo.x86_64"),
        ("6.1.0-9-amd64", "6.1.0-9-amd64.old"),
    ],
)
def test_a_kernel_of_another_line_is_not_a_newer_one(plain, other):
    images = f"7 /boot/vmlinuz-{plain}\n7 /boot/vmlinuz-{other}\n"
    assert [reboot_signs.read_kernels(running, images).newest for running in (plain, other)] == [plain, other]


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("/boot/initrd.img-6.1.0-1", True),
        ("/boot/initramfs-6.1.0-1.img", True),
        ("/.snapshots/2/snapshot/boot/initrd-6.1.0-1", True),
        ("/efi/0123456789abcdef0123456789abcdef/6.1.0-1/initrd", True),
        ("/boot/efi/EFI/Linux/0123456789abcdef0123456789abcdef-6.1.0-1.efi", True),
        ("/usr/lib/modules/6.1.0-1/initramfs.img", True),
        ("/boot/initramfs-6.1.0-1kdump.img", False),
        ("/boot/initrd.img-6.1.0-18", False),
        ("/boot/initrd.img-6.1.0-1.dpkg-bak", False),
        ("/boot/efi/EFI/Linux/os-6.1.0-1-rt.efi", False),
    ],
)
def test_what_counts_as_a_kernels_initramfs(file, counts):
    assert bool(boot_files.initramfs_sizes("6.1.0-1", f"42 {file}\n")) is counts
