"""The lockdown module in a network namespace, judged by what iproute2 sees."""

import pytest

from lab import host_pods as pods
from lab.processes import until

ELSEWHERE = {"boot_id": "another machine", "network": "net:[1]"}
STATE = """
    ip -o link
    ip -o address | grep -v 'scope link'
    ip route show table all | grep -v -e fe80 -e ff00
    ip neigh show nud permanent
"""
BUSY_NETWORK = """
    ip link add bridge0 type bridge
    ip link add port type veth peer name spare
    ip link set port master bridge0 up
    ip link set spare up
    ip link set bridge0 up
    ip link add unused type veth peer name unplugged
    ip link set unplugged up
    ip address add 198.51.100.2/24 dev bridge0
    ip address add 198.51.100.3/24 dev bridge0
    ip address add 10.9.0.1/24 dev unplugged
    ip address add 2001:db8::10/64 dev uplink nodad
    ip route add 2001:db8:1::/48 via 2001:db8::1 metric 50
    ip route add 10.1.0.1 dev uplink
    ip route add 10.0.0.0/24 via 10.1.0.1 mtu 1400 table 7
    ip route add 10.2.0.0/16 nexthop via 192.0.2.1 weight 2 nexthop via 10.9.0.2
    ip route add 10.3.0.0/16 via 10.9.0.2
    ip route add 10.4.0.0/16 via 203.0.113.1 dev uplink onlink
    ip route add blackhole 10.5.0.0/16
    ip neigh add 192.0.2.77 lladdr 02:00:00:00:00:77 dev uplink nud permanent
"""
# The namespace has no cgroups of its own, so the process is only shown as being in a pod's.
CONTAINER = """
    sh -c 'trap "echo stopped; exit" TERM; echo started; while :; do sleep 0.1; done' >/run/container 2>&1 &
    echo 0::/kubepods.slice/pod1/container1 > /run/cgroup
    mount --bind /run/cgroup /proc/$!/cgroup
    until [ -s /run/container ]; do sleep 0.1; done
"""


def lock_down(host, **options):
    return host.module("lockdown", **{"controller": ELSEWHERE, **options})


def armed(host):
    return "lockdown" in host.run("ls /run")


def links_up(host):
    return sorted(line.split()[0].partition("@")[0] for line in host.run("ip -br link show up").splitlines())


def test_it_replies_goes_silent_and_then_everything_comes_back(host):
    host.run(BUSY_NETWORK)
    until(lambda: "bridge0: <BROADCAST,MULTICAST,UP,LOWER_UP>" in host.run("ip link show bridge0"), "the carrier")
    before = until(lambda: (state := host.run(STATE)).count("state UP") == 5 and state, "the links to settle")
    result = lock_down(host, services=["kubelet", "idle", "agent"], undo_after=5)
    assert (result["changed"], result["services"], result["boot_id"]) == (True, ["kubelet", "agent"], host.boot_id)
    assert (host.folder / "drop_caches").read_text() == "3\n"
    until(lambda: links_up(host) == ["lo"], "the links to go down")
    until(lambda: host.record == ["stop kubelet agent", "start kubelet agent"], "the services to be started")
    until(lambda: sorted(host.run(STATE).splitlines()) == sorted(before.splitlines()), "the network to be as it was")


def test_a_module_that_is_slow_to_end_can_still_reply(host):
    """As on a busy host, where Ansible takes seconds to remove the module's files."""
    at_exit = "import atexit, os; atexit.register(os.system, 'sleep 4; ip -br link show up > /run/at-exit')"
    (host.folder / "sitecustomize.py").write_text(at_exit)
    lock_down(host)
    assert "uplink" in host.run("cat /run/at-exit")
    until(lambda: links_up(host) == ["lo"], "the links to go down")


def test_a_kept_link_stays_up_and_what_is_built_on_it_loses_its_addresses(host):
    host.run(BUSY_NETWORK)
    result = lock_down(host, keep_links=["port"], undo_after=5)
    assert sorted(result["kept_links"]) == ["bridge0", "port"]
    until(lambda: links_up(host) == ["bridge0", "lo", "port"] and not host.run("ip -4 address show bridge0"), "silence")
    until(lambda: host.run("ip -o -4 address show bridge0").count("198.51.100.") == 2, "the addresses to be back")


@pytest.mark.parametrize(("options", "stopped"), [({}, 1), ({"stop_containers": False}, 0)])
def test_the_containers_that_remain_are_stopped_unless_that_is_declined(host, options, stopped):
    host.run(CONTAINER)
    assert lock_down(host, **options)["containers"] == stopped
    assert host.run("cat /run/container").split() == ["started"] + ["stopped"] * stopped


def test_the_users_of_a_volume_end_and_it_is_unmounted_before_its_server_ends(host):
    pods.start_database_on_served_storage(host)
    assert lock_down(host)["containers"] == 2
    assert host.record == ["stop kubelet", *pods.CLEAN_END]


def test_a_volume_that_stays_busy_keeps_its_server(host):
    pods.start_database_on_served_storage(host)
    host.run(f"cd {pods.VOLUME}; sleep 300 > /dev/null 2>&1 &")
    assert "could not be unmounted" in lock_down(host)["msg"]
    until(lambda: host.record == ["stop kubelet", "database saved", "start kubelet"], "the services to be started")


@pytest.mark.parametrize(
    ("program", "group", "services", "stays"),
    [
        ("k3s-server", "/system.slice/k3s-edge.service", ["kubelet", "k3s-edge"], False),
        ("kubelet", "/system.slice/k0sworker.service", ["kubelet", "k0sworker"], False),
        ("kubelet", "/system.slice/kubelet.service", ["kubelet"], False),
        ("kubelet", "/system.slice/docker-1f.scope/kubelet.slice/other.service", ["kubelet"], True),
    ],
)
def test_the_kubelet_is_stopped_whatever_its_unit_is_called(host, program, group, services, stays):
    pods.start_program(host, program, group)
    result = lock_down(host)
    assert (host.record, result["kubelet_stays"]) == ([f"stop {' '.join(services)}"], stays)


def test_a_staged_deployment_that_nothing_would_finalize_is_refused(host):
    host.run("mkdir /run/composefs; touch /run/composefs/staged-deployment")
    assert "bootc-finalize-staged.service" in lock_down(host, _ansible_check_mode=True)["msg"]
    assert "would discard" in lock_down(host)["msg"]
    assert (host.record, armed(host)) == ([], False)
    assert lock_down(host, hard_reset=False)["changed"]


def test_the_file_systems_of_the_machine_under_a_container_are_not_its_to_freeze(host):
    assert lock_down(host, _ansible_check_mode=True)["frozen"] == []


def test_a_second_lockdown_cannot_take_the_locked_state_for_the_normal_one(host):
    lock_down(host)
    assert armed(host)
    assert "locked down already" in lock_down(host)["msg"]
    assert host.record == ["stop kubelet"]


def test_a_failure_on_the_way_leaves_the_links_up_and_starts_the_services(host):
    (host.folder / "stuck").touch()
    assert "Job canceled" in lock_down(host)["msg"]
    until(lambda: host.record == ["stop kubelet", "start kubelet"], "the services to be started")
    assert host.answers()


def test_check_mode_returns_the_plan_and_arms_nothing(host):
    result = lock_down(host, links=["uplink"], _ansible_check_mode=True)
    assert (result["changed"], result["links"], result["services"]) == (True, ["uplink"], ["kubelet"])
    assert (host.record, armed(host), (host.folder / "drop_caches").read_text()) == ([], False, "")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"links": ["uplnk"]}, "It has: switch, uplink"),
        ({"links": ["uplink"], "keep_links": ["uplink"]}, "in both"),
        ({"services": ["kubelet", "kublet"]}, "no service kublet"),
        ({"services": ["*"]}, "not the name of one service"),
        ({"undo_after": 0}, "from 1 to"),
        ({"controller": None}, "action plugin"),
    ],
)
def test_bad_input_is_refused_before_anything_is_done(host, options, said):
    assert said in lock_down(host, **options)["msg"]
    assert (host.record, armed(host)) == ([], False)


@pytest.mark.parametrize("network", ["the host's", "a pod's"])
def test_the_controller_and_the_machine_under_it_are_refused(host, network):
    namespace = host.run("readlink /proc/self/ns/net").strip() if network == "the host's" else "net:[1]"
    assert "the controller itself" in lock_down(host, controller={"boot_id": host.boot_id, "network": namespace})["msg"]
    assert (host.record, armed(host)) == ([], False)
