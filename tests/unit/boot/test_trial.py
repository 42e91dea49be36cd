import shlex
import subprocess
from pathlib import Path

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._boot import deadline, files, grub, trial
from ansible_collections.edgeops.maintenance.plugins.module_utils._boot.menu import BootEntry, Menu, without_ours
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from hypothesis import example, given, settings
from hypothesis import strategies as st

SAMPLE = Path(__file__).parents[1] / "compatibility/stored/format-1/trial.json"
WORDS = st.lists(st.sampled_from(["ro", "root=UUID=1", "panic=0", "$kernelopts", "--", "single"]), min_size=1)


def shell(script):
    subprocess.run(["sh", "-ec", script.replace(files.FLUSH, "")], check=True)


def pinned(folder, command_line="ro"):
    (ours := folder / "edgeops-trial").mkdir(exist_ok=True)
    known = BootEntry("/vmlinuz-1", ("/initrd.img-1",))
    shell(grub.add_known(Menu(folder=str(ours)), known, command_line) + grub.pin(str(ours)))
    return ours


@settings(max_examples=15)
@given(st.none() | st.binary(max_size=30))
@example(b"")
@example(b"set timeout=3")
@example(b"# caf\xe9\r\n\n")
def test_the_users_custom_cfg_comes_back_byte_for_byte(tmp_path_factory, content):
    custom = (folder := tmp_path_factory.mktemp("grub")) / "custom.cfg"
    if content is not None:
        custom.write_bytes(content)
        custom.chmod(0o600)
    for _ in range(2):
        ours = pinned(folder)
    assert custom.read_bytes().count(b'known.cfg"; fi\n') == 1
    for _ in range(2):
        shell(grub.unpin(str(ours), ""))
    assert (custom.read_bytes() if custom.exists() else None) == content
    assert content is None or custom.stat().st_mode & 0o777 == 0o600
    assert {file.name for file in folder.iterdir()} <= {"custom.cfg", ours.name}


def test_what_the_user_adds_to_custom_cfg_meanwhile_stays(tmp_path):
    ours = pinned(tmp_path)
    with (tmp_path / "custom.cfg").open("a") as custom:
        custom.write("set timeout=3\n")
    shell(grub.unpin(str(ours), ""))
    assert (tmp_path / "custom.cfg").read_text() == "set timeout=3\n"


def test_the_running_kernels_arguments_stay_text_in_grub(tmp_path):
    config = (pinned(tmp_path, 'ro "acpi_osi=Windows 2015" memmap=4G$2G a;reboot') / "known.cfg").read_text()
    [line] = [line for line in config.splitlines() if line.startswith("linux ")]
    assert line.endswith(" ro 'acpi_osi=Windows 2015' 'memmap=4G$2G' 'a;reboot'")


@given(WORDS.filter(lambda words: words[0] != "--"))
def test_our_arguments_win_are_for_the_kernel_and_can_be_taken_out(words):
    options = deadline.with_arguments(" ".join(words), "a1")
    for_the_kernel = options.split(" --")[0].split()
    assert [word for word in for_the_kernel if word.startswith("panic=")][-1] == "panic=10"
    assert (deadline.is_trial(options, "a1"), deadline.is_trial(options, "a")) == (True, False)
    assert without_ours(options).split() == words


@pytest.mark.parametrize(("answer", "reboots"), [("cordoned=", False), ("cordoned=true", True), ("", True)])
def test_the_timer_spares_only_a_node_that_is_seen_to_be_uncordoned(answer, reboots, tmp_path):
    for name, body in {"kubectl": f"printf '{answer}'", "systemctl": "echo $1"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    shell(deadline.install("a1", 900, "kubectl get node a").replace("/etc/systemd/system", str(tmp_path)))
    command = (tmp_path / "edgeops-trial-boot.service").read_text().partition("ExecStart=")[2]
    said = subprocess.run(shlex.split(command), env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, capture_output=True).stdout
    assert said == b"reboot\n" * reboots


def test_a_nodes_name_never_becomes_a_command():
    assert "touch" not in deadline.find_cordon_query("a; touch b")


def test_the_stored_record_opens_whole():
    record = trial.decode(SAMPLE.read_text(), "a host")
    assert trial.encode(record) == SAMPLE.read_text()
    stages = [
        trial.stage_of(record, boot, record.release, False, False, "") for boot in (record.armed_in, "a later boot")
    ]
    assert stages == ["pinned", "fell_back"]


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 2}'])
def test_a_record_that_cannot_be_read_is_left_alone(text):
    with pytest.raises(MaintenanceError, match="left untouched"):
        trial.decode(text, "a host")
