import random
import shlex
import subprocess

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.run import Run
from ansible_collections.edgeops.maintenance.plugins.module_utils._patching import (
    apt_policy,
    dnf,
    failures,
    holds,
    image_based,
    inventory,
    offers,
    reboot_signs,
    scriptlets,
    selection,
    shell,
    survey,
    zypper,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.host_access import Answer
from hypothesis import given
from hypothesis import strategies as st

NAMES = st.text("abz019+.-", min_size=1, max_size=50).map("p{}".format)
VERSIONS = st.builds("{}1{}-2{}".format, st.sampled_from(["", "3:"]), st.text("a09.+~", max_size=12), st.text("el9._"))
PACKAGES = st.dictionaries(NAMES, VERSIONS, max_size=5)


def listed(packages):
    return inventory.read_inventory("".join(f"{name}\t{version}\tinstalled\t0\n" for name, version in packages.items()))


def apt_prints(incoming, outgoing):
    lines = [f"Remv {name} [1.0]" for name in outgoing]
    for number, (name, version) in enumerate(incoming.items()):
        old = "[0.1] " * (number % 2)
        lines += [f"Inst {name} {old}({version} Debian:12.5/stable, Debian-Security:12/stable-security [amd64]) [x ]"]
    return "\n".join([*lines, "Conf other (1.0 Debian:12.5/stable [amd64])"])


def dnf4_prints(incoming, outgoing):
    text = " Package Arch Version Repository Size\n=====\nUpgrading:\n"
    for name, version in incoming.items():
        wrap = "\n" + " " * 20 if len(name) > 20 else " "
        text += f" {name}{wrap}x86_64 {version}{wrap}baseos 1.2 M\n"
    text += "".join(f"     replacing  {name}.x86_64 1-1\n" for name in outgoing)
    return text + "Skipping packages with broken dependencies:\n SKIPPED x86_64 2-1 baseos 1 k\n\nTransaction Summary"


def dnf5_prints(incoming, outgoing):
    text = "Package Arch Version Repository Size\nInstalling weak dependencies:\n"
    for name, version in incoming.items():
        text += f" {name} x86_64 {'0:' * (':' not in version)}{version} updates 1.2 MiB\n"
        text += f"   replacing {name} x86_64 0:0-1 fedora 1.0 MiB\n"
    text += "Removing:\n" + "".join(f" {name} x86_64 0:1-1 fedora 1.0 MiB\n" for name in outgoing)
    return text + "\nTransaction Summary:\n Upgrading:  2 packages\n"


def zypper_prints(incoming, outgoing):
    def group(verb, packages):
        rows = (f'<solvable kind="package" name="{n}" edition="{v}" edition-old="0-1"/>' for n, v in packages.items())
        return f'<to-{verb}>\n{"".join(rows)}<solvable kind="product" name="SLES" edition="15"/></to-{verb}>'

    return group("upgrade", incoming) + "a plain line & more\n" + group("remove", dict.fromkeys(outgoing, "1-1"))


@pytest.mark.parametrize(
    ("manager", "prints"), [("apt", apt_prints), ("dnf", dnf4_prints), ("dnf", dnf5_prints), ("zypper", zypper_prints)]
)
@given(PACKAGES, st.sets(NAMES, max_size=2))
def test_a_simulation_is_read_back(manager, prints, incoming, outgoing):
    outgoing -= incoming.keys()
    read = survey.MANAGERS[manager].transaction(prints(incoming, outgoing))
    assert (read.incoming, read.outgoing) == (incoming, outgoing)


@given(st.lists(st.booleans(), min_size=2, max_size=6), st.data())
def test_apts_versions_are_split_at_the_one_that_it_has_chosen(is_security, data):
    candidate = data.draw(st.integers(0, len(is_security) - 2))
    installed = data.draw(st.integers(candidate + 1, len(is_security) - 1))
    sources = {True: "http://m/a mirrored/main amd64 Packages", False: "http://m/no-security b/main amd64 Packages"}
    text = (
        f"Package files:\n 500 {sources[True]}\n     release o=Debian,a=mirrored,l=Debian-Security,c=main\n"
        f" 500 {sources[False]}\n     release o=Debian,a=stable,l=Debian,c=main\nPinned packages:\n"
        f"libc6:i386:\n  Installed: {9 - installed}\n  Candidate: {9 - candidate}\n  Version table:\n"
    )
    for number, security in enumerate(is_security):
        text += f" {'***' if number == installed else '   '} {9 - number} 500\n        500 {sources[security]}\n"
    (update,) = apt_policy.read_updates(text.partition("Pinned packages:\n")[2], apt_policy.read_sources(text))
    assert update.name == "libc6:i386"
    assert [one.suites[0].is_security("") for one in update.passed_over] == is_security[:candidate]
    assert [one.suites[0].is_security("") for one in update.included] == is_security[candidate:installed]


def test_a_suse_patch_names_its_packages_with_architectures():
    info = "Conflicts   : [3]\n    libz1.x86_64 < 1.2-3\n    python3.11.noarch < 3-1\n    srcpackage:zlib < 1.2-3\n"
    fixes = zypper.patched_packages(f"Information for patch SUSE-1:\nDescription : \n    a < b\n{info}")
    assert fixes[:2] == [("libz1", "1.2-3", "SUSE-1"), ("python3.11", "3-1", "SUSE-1")]
    assert len(fixes) == 3


@pytest.mark.parametrize(
    "row", ["RHSA-2025:1 Important/Sec. {}.x86_64", "FEDORA-2025-1a security Moderate   {}.noarch 2025-01-02 03:04:05"]
)
@given(PACKAGES)
def test_the_advisories_of_dnf_4_and_5_are_read_back(row, packages):
    rows = [row.format(f"{name}-{version}") for name, version in packages.items()]
    assert dict(dnf.advised("\n".join(["Name Type Severity Package Issued", *rows]))) == packages


def test_rpm_versions_are_ordered_as_rpm_orders_them():
    rising = ["1.0~rc1-1", "1.0-1", "1.0-1.el9", "1.0-1.el9_3", "1.0-10", "1.0^git1-1", "1.0a-1", "1.0.1-1", "1:0.1-1"]
    assert sorted([*rising[1::2], *rising[::2]], key=inventory.rpm_order) == rising


@given(*[st.dictionaries(st.sampled_from("abcd"), st.integers(1, 12))] * 3)
def test_an_rpm_is_withheld_unless_the_host_or_the_offer_reaches_it(installed, offered, asked):
    def versions(numbers):
        return {name: f"{number}-1" for name, number in numbers.items()}

    rows = offers.withheld_rpms(versions(asked).items(), versions(offered), listed(versions(installed)), "{}{}".format)
    lacking = {name for name in asked.keys() & installed if asked[name] > max(installed[name], offered.get(name, 0))}
    assert {row.name for row in rows} == lacking


@pytest.mark.parametrize(
    ("outcome", "again"),
    [
        ("\nexit 0\n", ""),
        ("", "abc"),
        ("\nexit 1\n", "abc"),
        ("warning: %post(a-2-1.x86_64) scriptlet failed, exit status 1\nexit 0\n", "a"),
        ("warning: %post(a-2-1.x86_64) scriptlet failed, exit status 1\nexit 137\n", "abc"),
        ("warning: %postun(b-1-1.x86_64) scriptlet failed, exit status 1\nexit 0\n", "b"),
        ("warning: %triggerin(d-3:2-1.el9.x86_64) scriptlet failed, exit status 1\nexit 0\n", "d"),
        (">>> Non-critical error in %posttrans scriptlet: a-0:2-1.x86_64\nexit 1\n", "ac"),
        ('error: lua script failed: [string "%post(b-2-1.x86_64)"]:1: no\nexit 0\n', "b"),
        ("Error in <unknown> scriptlet in rpm package other\nexit 0\n", "abc"),
    ],
)
def test_what_to_reinstall_after_an_install_of_a_and_b_that_also_reinstalled_c(outcome, again):
    installed = {("a", "2-1"), ("b", "2-1"), ("c", "2-1"), ("d", "3:2-1.el9")}
    found = scriptlets.suspects({"a": "2-1", "b": "2-1"}, {"c": "2-1"}, outcome, (0,))
    assert {name for name, _version in found & installed} == set(again)


@given(PACKAGES, PACKAGES, PACKAGES)
def test_the_differences_lead_from_one_list_to_the_other(common, only_before, only_after):
    before, after = common | only_before, common | only_after
    changes = inventory.differences(listed(before), listed(after))
    assert all(old == before.get(name) and old != new for name, old, new in changes)
    assert {name: new for name, new in (before | {c.name: c.new for c in changes}).items() if new} == after


def test_a_third_kernel_is_an_update_of_the_newest():
    def kernels(*releases):
        return inventory.read_inventory("".join(f"kernel\t5.14-{release}\tinstalled\t0\n" for release in releases))

    assert inventory.differences(kernels(9, 70), kernels(70, 162)) == [("kernel", "5.14-70", "5.14-162")]


@pytest.mark.parametrize(
    ("running", "newest", "others"),
    [
        ("6.1.0-9-amd64", "6.1.0-18-amd64", ["6.1.0-20-rt-amd64", "6.1.0-20-cloud-amd64"]),
        ("6.12.38+deb13-amd64", "6.12.43+deb13.1-amd64", []),
        ("6.12.63+deb13-amd64", "6.12.74+deb13+1-amd64", ["6.12.80+deb13-cloud-amd64"]),
        ("6.12.74+deb13+1-amd64", "6.12.80+deb13-amd64", ["6.12.90+deb13+1-rt-amd64"]),
        ("6.1.0-18-amd64", "6.12.9+bpo-amd64", []),
        ("6.12.9+bpo-amd64", "6.12.43+deb12-amd64", []),
        ("6.6.31+rpt-rpi-v8", "6.6.51+rpt-rpi-v8", ["6.6.62+rpt-rpi-2712"]),
        ("5.14.0-362.el9.aarch64", "5.14.0-427.el9.aarch64", ["5.14.0-503.el9.aarch64+64k-debug"]),
        ("6.8.0-45-generic", "6.11.0-9-generic", ["6.14.0-1-lowlatency"]),
        ("5.14.0-362.el9.x86_64", "5.14.0-362.8.1.el9_3.x86_64", ["0-rescue-9f", "5.14.0-503.el9.x86_64+debug"]),
        ("5.14.0-362.el9.x86_64", "5.14.0-427.el9.x86_64", ["5.15.0-300.163.18.el9uek.x86_64"]),
        ("4.18.0-513.el8.x86_64", "4.18.0-513.el8.x86_64", ["4.18.0-553.rt7.342.el8_10.x86_64"]),
        ("4.18.0-513.rt7.303.el8.x86_64", "4.18.0-553.rt7.342.el8_10.x86_64", ["4.18.0-560.el8.x86_64"]),
        ("5.14.21-150500.55.7-default", "5.14.21-150500.55.65-default", ["6.4.0-1-rt"]),
        ("6.1.0-18-amd64", "6.1.0-18-amd64", ["6.1.0-9-amd64"]),
    ],
)
def test_the_newest_kernel_is_of_the_running_flavour(running, newest, others):
    images = "".join(f"7 /boot/vmlinuz-{release}\n" for release in (*others, newest, running))
    assert reboot_signs.read_kernels(running, images + "stat: cannot statx '/boot/Image-*'") == (running, newest, 7)


@given(NAMES, st.lists(st.sampled_from(["*", "!*", "lib*", "!kube*"])))
def test_the_last_pattern_decides(name, patterns):
    assert holds.is_held(name, [*patterns, name])
    assert not holds.is_held(f"{name}:i386", [*patterns, f"!{name}"])


@given(NAMES, VERSIONS)
def test_a_ban_holds_one_version(name, version):
    holds.check_patterns([ban := f"{name}={version}"], "exclude")
    assert holds.is_held(name, [ban], version)
    assert holds.is_held(name, [f"{name}={version.split(':')[-1].rpartition('-')[0]}"], version)
    assert not holds.is_held(name, [ban], f"{version}.1")
    assert not holds.is_held(f"{name}x", [ban], version)
    assert not holds.is_held(name, [name, f"!{ban}"], version)


@pytest.mark.parametrize("pattern", ["app=", "=2", "app==2", "app>=2", "app=2;id"])
def test_a_malformed_ban_is_refused(pattern):
    with pytest.raises(MaintenanceError, match="NAME=VERSION"):
        holds.check_patterns([pattern], "exclude")


def test_what_is_held_by_default():
    assert all(holds.is_held(name, []) for name in ("kubelet", "containerd.io", "rke2-server", "cri-o", "runc"))
    assert not any(holds.is_held(name, []) for name in ("kernel", "cron", "crypto-policies", "container-selinux"))


@given(st.lists(NAMES, unique=True, max_size=40), st.data())
def test_halving_leaves_out_only_what_cannot_go(names, data):
    bad = data.draw(st.sets(st.sampled_from(names), max_size=3)) if names else set()
    asked = []
    kept = selection.largest_allowed(names, lambda some: asked.append(some) or not bad & set(some))
    assert kept == [name for name in names if name not in bad]
    assert len(asked) <= 1 + 12 * len(bad)


class Terminal:
    """With as many layers of quotes as Ansible puts around a command that goes through su."""

    label = "Host"

    def script(self, script, limit, private=False):
        for _layer in range(3):
            script = f"sh -c {shlex.quote(script)}"
        output = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout
        return Answer(0, f"Welcome{output}".replace("\n", "\r\n"))


@pytest.mark.parametrize(("word", "count"), [("/var/lib/ahead/package-{0}_1.{0}-1/*", 9000), ("it's {}", 1500)])
def test_a_script_may_be_longer_than_one_argument_of_a_program(word, count):
    script = shell.part("count", f"set -- {shell.words(map(word.format, range(count)))}; echo $#; exit 3")
    assert shell.Shell(Terminal(), Run()).ask(script)["count"] == (3, f"{count}\n")


def test_a_script_that_cannot_be_sent_is_an_error_with_a_remedy():
    with pytest.raises(MaintenanceError, match="maintain_packages_exclude"):
        shell.Shell(Terminal(), Run()).ask(f"# {random.Random(0).randbytes(100_000).hex()}")


@given(st.lists(st.tuples(st.integers(0, 255), st.text("ab \n@'", max_size=20)), max_size=3))
def test_each_part_keeps_its_output_and_exit_code(answers):
    script = "".join(
        shell.part(f"p{n}", f"printf %s {shell.words([text])}; exit {code}") for n, (code, text) in enumerate(answers)
    )
    parts = shell.Shell(Terminal(), Run()).ask(script)
    assert [parts[f"p{n}"] for n in range(len(answers))] == answers


@given(st.lists(st.text()))
def test_words_stay_words(values):
    assert shlex.split(shell.words(values)) == values


@pytest.mark.parametrize(
    ("output", "code"),
    [
        ("E: Failed to fetch https://me:SECRET@m/a.deb  write (28: No space left on device)", "disk_full"),
        ("  At least 42MB more space needed on the /boot filesystem.", "disk_full"),
        ("Download (curl) error for 'https://updates.example/repomd.xml?SECRET':", "mirror_failed"),
        ("W: Failed to fetch http://m/InRelease  not available: NO_PUBKEY 0E98404D386FA1D9", "bad_signature"),
        ("Something new", "package_manager_failed"),
    ],
)
def test_a_failure_has_a_cause_and_no_login(output, code):
    error = failures.failure("Host a", "download", output)
    assert error.details["blockers"][0]["code"] == code
    assert "SECRET" not in str(error)


@pytest.mark.parametrize(
    ("os_image", "instead"),
    [
        ("Harvester v1.4.1", "Harvester's own"),
        ("Talos (v1.9.2)", "talosctl"),
        ("Flatcar Container Linux by Kinvolk 4081.2.1 (Oklo)", "update_engine"),
        ("Red Hat Enterprise Linux CoreOS 418.94.202501221327-0", "oc adm upgrade"),
        ("Fedora CoreOS 41.20250105.3.0", "rpm-ostree"),
        ("Red Hat Enterprise Linux 9.4 (Plow)", None),
        ("kairos-standard-ubuntu v2.4.3-k3s1.28", "kairos-agent"),
        ("SUSE Linux Micro 6.0", None),
    ],
)
def test_image_based_systems_are_told_what_to_use(os_image, instead):
    refusal = image_based.refusal("node-a", os_image)
    assert instead in refusal.remedy if instead else refusal is None
