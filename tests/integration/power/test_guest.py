"""A real kernel, systemd and sshd, whose lab BMC pulls the reset line."""

import secrets

import pytest

from lab.guest import Guest
from lab.processes import until
from support import codes

pytestmark = pytest.mark.guest
STATE = """
    ip -o address | grep -v 'scope link\\|dynamic' | cut -d'\\' -f1
    ip -4 route show table all
    systemctl is-active k3s pod
"""


@pytest.fixture(scope="module")
def _guest(guest_programs, tmp_path_factory):
    guest = Guest(tmp_path_factory.mktemp("guest"))
    yield guest
    guest.stop()


@pytest.fixture
def guest(_guest):
    until(lambda: _guest.link_history[-1], "the link to be up", timeout=400)
    _guest.run("rm -f /data/*; sync")
    return _guest


@pytest.fixture
def bmc(make_bmc, guest):
    return make_bmc(guest.reset)


def write_without_sync(guest):
    data = secrets.token_hex()
    guest.run(f"echo {data} > /data/precious")
    return data


def start_unknown_service(guest):
    """It counts in a file and never syncs, and tells the console each number that the kernel has taken."""
    script = "n=0; while echo $((n += 1)) >> /data/count; do echo lab: wrote $n > /dev/console; sleep 0.3; done"
    guest.run(f"setsid sh -c '{script}' < /dev/null > /dev/null 2>&1 &")


def mount_efi_partition(guest):
    """FAT cannot freeze. This one is stored on the root file system, so it also has to go first."""
    guest.run("""
        set -e
        truncate -s 40M /data/efi
        busybox mkdosfs /data/efi
        mkdir -p /efi
        mount -t vfat -o loop /data/efi /efi
    """)


def test_data_survives_the_hard_reset_and_the_network_is_dead_before_it(guest, bmc, play):
    at_reset = []
    bmc.on_reset = lambda: (at_reset.extend([guest.link_history[-1], guest.answers()]), guest.reset())
    before, data = guest.boot_id, write_without_sync(guest)
    start_unknown_service(guest)
    result = play(guest.variables, "reboot", bmc=bmc.options)
    assert not result["failed"], result["msg"]
    assert guest.run("cat /data/precious /data/k3s").split() == [data, "stopped"]
    written = [line.split()[1] for line in guest.told if line.startswith("wrote ")]
    assert written and set(written) <= set(guest.run("cat /data/count").split())
    assert at_reset == [False, False]
    assert before != result["boot_id"] == guest.boot_id
    assert (bmc.resets, result["cautions"]) == (["ForceRestart"], [])
    assert "flush /dev/vda" in [action["what"] for action in result["actions"]]


def test_without_lockdown_the_same_data_is_lost(guest, bmc, play):
    data = write_without_sync(guest)
    result = play(guest.variables, "reboot", bmc=bmc.options, lockdown=False)
    assert (result["confirmed"], codes(result["cautions"])) == (True, ["unflushed_data"])
    assert data not in guest.run("cat /data/precious || true")


def test_with_the_reset_withheld_it_comes_back_by_itself_and_the_reboot_fails(guest, bmc, play):
    bmc.ignores_resets = True
    mount_efi_partition(guest)
    watch = "until grep -q '/efi vfat ro' /proc/mounts && ip link show eth0 | grep -q DOWN; do sleep 1; done"
    guest.run(f'setsid sh -c "{watch}; echo lab: read-only > /dev/console" < /dev/null > /dev/null 2>&1 &')
    before, state, told = guest.boot_id, guest.run(STATE), len(guest.link_history)
    assert "198.51.100.0/24" in state and "fd00::15" in state
    result = play(guest.variables, "reboot", bmc=bmc.options, undo_after=30)
    assert "its boot id has stayed the same" in result["msg"]
    assert (bmc.resets, guest.boot_id, guest.link_history[told:]) == (["ForceRestart"], before, [False, True])
    until(lambda: guest.run(STATE + "true") == state, "addresses, routes and services to be back")
    assert "read-only" in guest.told
    guest.run("touch /efi/file /data/file && umount /efi")


def test_a_file_system_that_cannot_be_kept_still_is_refused(guest, play):
    mount_efi_partition(guest)
    writer = guest.run("sleep 900 < /dev/null > /efi/log 2>&1 & echo $!")
    told = len(guest.link_history)
    result = play(guest.variables, "lockdown", stop_containers=False)
    assert "/efi can be neither frozen nor made read-only" in result["msg"]
    until(lambda: guest.run("systemctl is-active k3s || true") == "active", "the services to be back")
    guest.run(f"touch /data/file && kill {writer} && sleep 1 && umount /efi")
    assert guest.link_history[told:] == []


def test_a_shutdown_that_comes_in_place_of_the_reset_finds_its_disks_writable(guest, play):
    before = guest.boot_id
    script = "until ip link show eth0 | grep -q DOWN; do sleep 1; done; systemctl reboot"
    guest.run(f"""
        printf '[Unit]\\nDefaultDependencies=no\\nConflicts=shutdown.target\\nBefore=shutdown.target\\n
            [Service]\\nType=oneshot\\nRemainAfterExit=yes\\nExecStop=/bin/touch /data/last-words\\n
        ' > /run/systemd/system/last-words.service
        systemctl start last-words
        setsid sh -c '{script}' < /dev/null > /dev/null 2>&1 &
    """)
    told = len(guest.link_history)
    assert play(guest.variables, "lockdown", stop_containers=False, undo_after=900)["frozen"] == ["/"]
    until(lambda: guest.link_history[told:][:1] == [False], "the link to go down")
    guest.await_answer()
    assert guest.boot_id != before and guest.run("ls /data/last-words")


def test_what_containers_write_as_they_stop_is_flushed(guest, play):
    result = play({**guest.variables, "ansible_pipelining": False}, "lockdown", stop_containers=True)
    assert (result["services"], result["containers"], result["links"]) == (["k3s"], 1, ["eth0"])
    until(lambda: not guest.link_history[-1], "the link to go down")
    guest.reset()
    guest.await_answer()
    assert guest.run("cat /data/pod") == "stopped"


def test_a_bmc_on_a_shared_port_is_missed_and_keep_links_keeps_it(guest, bmc, play):
    bmc.cut_off = lambda: not guest.link_history[-1]
    result = play(guest.variables, "reboot", bmc=bmc.options, undo_after=45)
    assert "NC-SI" in result["msg"] and "keep_links" in result["msg"]
    assert bmc.resets == []
    guest.await_answer()
    answered = []
    bmc.on_reset = lambda: (answered.append(guest.answers()), guest.reset())
    assert play(guest.variables, "reboot", bmc=bmc.options, keep_links=["eth0"])["confirmed"]
    assert (bmc.resets, answered) == (["ForceRestart"], [False])


def test_without_a_bmc_it_reboots_in_band_and_never_powers_off(guest, play):
    """Case 9. QEMU ends at a power-off, so a guest that answers again was never off."""
    before = guest.boot_id
    result = play(guest.variables, "reboot")
    assert before != result["boot_id"] == guest.boot_id
    assert "reboot: Restarting system" in guest.console.read_text(errors="replace")
