"""Which entry a boot loader starts, from files in the shapes that the distributions generate."""

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._boot import bls, grub, systemd_boot
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching.shell import Part
from hypothesis import given
from hypothesis import strategies as st

OLD, NEW = "6.1.0-9-amd64", "6.1.0-18-amd64"
RHEL_OLD, RHEL_NEW = "5.14.0-70.13.1.el9_0.x86_64", "5.14.0-503.14.1.el9_5.x86_64"
MACHINE = "a343998b88a34ce78a8a06339e65eeab"


def header(default):
    return f"""
        if [ "${{next_entry}}" ] ; then
           set default="${{next_entry}}"
           set boot_once=true
        else
           set default="{default}"
        fi
        function load_video {{
          insmod all_video
        }}
    """


def linux(title, name, release, options="ro quiet"):
    return f"""
        menuentry '{title}' --class debian $menuentry_id_option '{name}' {{
            recordfail
            savedefault
            load_video
            if [ x$feature_platform_search_hint = xy ]; then
              search --no-floppy --fs-uuid --set=root --hint-bios=hd0,gpt2 1234
            else
              search --no-floppy --fs-uuid --set=root 1234
            fi
            echo 'Loading Linux {release} ...'
            linux\t/vmlinuz-{release} root=UUID=99 {options}
            initrd\t/intel-ucode.img /initrd.img-{release}
        }}
    """


def debian(default="0"):
    inner = "".join(
        linux(f"Debian, with Linux {release}{mode}", f"gnulinux-{release}-{kind}-99", release, options)
        for release in (NEW, OLD)
        for mode, kind, options in (("", "advanced", "ro quiet"), (" (recovery mode)", "recovery", "ro single"))
    )
    return f"""{header(default)}{linux("Debian", "gnulinux-simple-99", NEW)}
        submenu 'Advanced options' $menuentry_id_option 'gnulinux-advanced-99' {{
        {inner}
        }}
        menuentry 'Windows' {{
            chainloader +1
        }}
    """


def entry_file(name, release, more="", folder=""):
    kernel = f"{folder}/linux" if folder else f"/vmlinuz-{release}"
    return (
        f"@file /boot/loader/entries/{name}.conf\n# A comment\ntitle Linux ({release})\r\nversion {release}\n"
        f"linux   {kernel}\ninitrd /initramfs-{release}.img $tuned_initrd\noptions $kernelopts\noptions quiet\n{more}\n"
    )


def parts_of(prefix, texts, failed):
    parts = {f"{prefix}_{name}": Part(int(name in failed), text) for name, text in texts.items()}
    return parts | {"command_line": Part(0, "BOOT_IMAGE=/vmlinuz root=UUID=99")}


def grub_menu(config, failed=("armed",), **texts):
    usual = {"config": config, "custom": "", "environment": "next_entry=\n", "entries": "", "root": "/boot\n"}
    usual |= {"type": "ext4\n", "device": "/sys/devices/pci0000:00/block/vda/vda2\n", "armed": ""}
    return grub.read(parts_of("grub", usual | texts, failed) | {"grub": Part(0, "/boot/grub\n")}, "")


def sd_menu(entries, users_default="", failed=(), **texts):
    usual = dict.fromkeys(("config", "images", "default", "once", "last", "writable"), "")
    return systemd_boot.read(
        parts_of("sd", usual | {"root": "/efi", "entries": entries} | texts, failed), users_default
    )


@pytest.mark.parametrize(
    ("default", "saved", "release"),
    [
        ("0", "", NEW),
        ("1>2", "", OLD),
        (f"gnulinux-advanced-99>gnulinux-{OLD}-advanced-99", "", OLD),
        (f"Advanced options>Debian, with Linux {OLD}", "", OLD),
        # Without its submenu it matches nothing.
        (f"gnulinux-{OLD}-advanced-99", "", NEW),
        ("17", "", NEW),
        ("${saved_entry}", "", NEW),
        ("${saved_entry}", "1>2", OLD),
        ("0", "1>2", NEW),
    ],
)
def test_the_default_of_debian(default, saved, release):
    assert grub_menu(debian(default), environment=f"saved_entry={saved}\n").default.release == release


def test_an_entry_keeps_what_finds_its_files_and_nothing_that_writes():
    menu = grub_menu(debian())
    entry = menu.entry_of(OLD)
    assert (entry.options, [line.split()[0] for line in entry.setup]) == (
        "root=UUID=99 ro quiet",
        ["load_video", "search", "search"],
    )
    assert menu.files_of(entry) == [f"/boot/vmlinuz-{OLD}", "/boot/intel-ucode.img", f"/boot/initrd.img-{OLD}"]


def test_the_users_custom_cfg_may_choose_the_default():
    assert grub_menu(debian(), custom="default='1>2'\n").default.release == OLD
    assert grub_menu(debian(), custom=linux("Mine", "mine", "6.9") + "set default=mine").default.release == "6.9"
    assert grub_menu(debian("Windows")).default is None


def test_ubuntus_cloud_image_is_tried_with_its_initramfs():
    config = f"""{header("0")}
        menuentry 'Ubuntu' {{
            if [ "${{initrdfail}}" = 1 ]; then
                linux /boot/vmlinuz-{NEW} root=PARTUUID=1 ro
                initrd /boot/initrd.img-{NEW}
            else
                linux /boot/vmlinuz-{NEW} root=PARTUUID=1 ro panic=-1
            fi
            initrdfail
        }}
    """
    menu = grub_menu(config, root="/\n")
    assert (menu.default.options, menu.default.setup) == ("root=PARTUUID=1 ro", ())
    assert menu.files_of(menu.default) == [f"/boot/vmlinuz-{NEW}", f"/boot/initrd.img-{NEW}"]


@pytest.mark.parametrize(
    ("saved", "release"),
    [("", RHEL_NEW), (f"{MACHINE}-{RHEL_OLD}", RHEL_OLD), ("1", RHEL_OLD), (f"Linux ({RHEL_OLD})", RHEL_OLD)],
)
def test_the_default_of_the_rhel_family(saved, release):
    config = f"""{header("${saved_entry}")}
        blscfg
        if [ -n "${{boot_counter}}" ]; then
          set default=1
        fi
    """
    entries = "".join(entry_file(f"{MACHINE}-{one}", one) for one in (f"0-rescue-{MACHINE}", RHEL_OLD, RHEL_NEW))
    menu = grub_menu(config, entries=entries, environment=f"saved_entry={saved}\n")
    assert (menu.default.options, menu.default.initrds[1]) == ("$kernelopts quiet", "$tuned_initrd")
    assert menu.files_of(menu.default) == [f"/boot/vmlinuz-{release}", f"/boot/initramfs-{release}.img"]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({}, ""),
        ({"type": "xfs", "device": "/sys/devices/virtual/nvme-subsystem/nvme-subsys0/nvme0n1/nvme0n1p2"}, ""),
        ({"type": "btrfs"}, "on btrfs"),
        ({"type": "zfs"}, "on zfs"),
        ({"device": "/sys/devices/virtual/block/dm-0"}, "LVM"),
        ({"device": "/sys/devices/virtual/block/md126/md126p1"}, "RAID"),
        ({"environment": "next_entry=1>2"}, "grub-reboot"),
        ({"failed": ("device",)}, "cannot write"),
    ],
)
def test_where_grub_cannot_boot_once(texts, cause):
    obstacle = grub_menu(debian(), **texts).obstacle
    assert (cause in obstacle, bool(obstacle)) == (True, bool(cause))


SD_ENTRIES = "".join(entry_file(f"{MACHINE}-{r}", r, "sort-key debian", f"/{MACHINE}/{r}") for r in (OLD, NEW))


@pytest.mark.parametrize(
    ("given_", "release"),
    [
        ({}, NEW),
        ({"config": f"#default x\ndefault {MACHINE}-*\n"}, NEW),
        ({"config": f"default {MACHINE}-{OLD}"}, OLD),
        ({"config": f"default {MACHINE}-{NEW}.conf", "default": f"{MACHINE}-{OLD}.conf"}, OLD),
        ({"default": "edgeops-known.conf"}, NEW),
        ({"default": "edgeops-known.conf", "users_default": f"*-{OLD}.conf"}, OLD),
        ({"config": "default @saved", "last": f"{MACHINE}-{OLD}.conf"}, OLD),
        ({"default": "gone.conf"}, NEW),
    ],
)
def test_the_default_of_systemd_boot(given_, release):
    assert sd_menu(SD_ENTRIES + entry_file("edgeops-known", "9"), **given_).default.release == release


def test_an_entry_that_has_used_its_tries_goes_last():
    assert sd_menu(SD_ENTRIES.replace(f"{NEW}.conf", f"{NEW}+0-3.conf")).default.release == OLD
    assert sd_menu(SD_ENTRIES.replace(f"{NEW}.conf", f"{NEW}+3.conf")).default.release == NEW


def test_where_systemd_boot_cannot_boot_once():
    assert not sd_menu(SD_ENTRIES, once="edgeops-trial.conf").obstacle
    assert "set-oneshot" in sd_menu(SD_ENTRIES, once="other.conf").obstacle
    assert "unified" in sd_menu(SD_ENTRIES, images="/efi/EFI/Linux/a.efi").obstacle
    assert "cannot be written" in sd_menu(SD_ENTRIES, failed=("writable",)).obstacle


@given(st.lists(st.integers(1, 300), min_size=1, unique=True), st.booleans())
def test_the_newest_entry_is_first_in_any_order_of_files(numbers, has_keys):
    files = "".join(entry_file(f"{MACHINE}-6.1.{n}", f"6.1.{n}", "sort-key a" * has_keys) for n in numbers)
    assert [file.entry.release for file in bls.read(files)] == [f"6.1.{n}" for n in sorted(numbers, reverse=True)]


LINES = ["menuentry 'a' {", "menuentry '", "menuentry {", "submenu b {", "}", "linux", "linux /vmlinuz-1", "blscfg"]


@given(st.lists(st.sampled_from([*LINES, 'set default="0>>1>"']) | st.text(max_size=20), max_size=30))
def test_any_config_has_a_default_that_is_among_its_entries_or_none(lines):
    menu = grub_menu("\n".join(lines), entries=SD_ENTRIES)
    assert menu.default is None or menu.default in menu.entries
