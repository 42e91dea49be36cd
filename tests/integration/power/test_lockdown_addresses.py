"""What a lockdown does with addresses that others give and take: a virtual IP, and a router's prefix."""

import shlex
import sys

import pytest

from lab.processes import until
from support import debian_program

ELSEWHERE = {"boot_id": "another machine", "network": "net:[1]"}
# The other end of the host's link goes to a second machine, in a namespace within the host's.
PEER = """
    mkdir /run/netns; touch /run/netns/peer
    unshare --net=/run/netns/peer true
    ip link set switch netns /run/netns/peer
    nsenter --net=/run/netns/peer sh -ec '
        ip link set lo up
        ip link add lan type bridge
        ip link add spare type veth peer name other
        for port in switch spare; do ip link set $port master lan up; done
        for link in other lan; do ip link set $link up; done
        ip address add 192.0.2.11/24 dev lan
        ip address add 2001:db8::11/64 dev lan nodad
    '
    ip address add 2001:db8::10/64 dev uplink nodad
"""
VIRTUAL = ("192.0.2.100", "2001:db8::100")
KEEPALIVED = """
    vrrp_instance api {{
        state BACKUP
        nopreempt
        interface {link}
        virtual_router_id 7
        version 3
        advert_int 0.5
        virtual_ipaddress {{
            192.0.2.100/32
        }}
        virtual_ipaddress_excluded {{
            2001:db8::100/128
        }}
    }}
"""
ADVERTISE = """
import socket, struct, time
sender = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6)
sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
prefix = struct.pack("!BBBBIII", 3, 4, 64, 0xC0, 600, 600, 0) + socket.inet_pton(socket.AF_INET6, "2001:db8:5::")
header = struct.pack("!BBHBBHII", 134, 0, 0, 64, 0, 0, 0, 0)
while True:
    try:
        sender.sendto(header + prefix, ("ff02::1", 0, 0, socket.if_nametoindex("lan")))
    except OSError:
        pass
    time.sleep(0.1)
"""
ON_THE_PEER = "nsenter --net=/run/netns/peer"


def addresses(host, where=""):
    return {line.split()[3].partition("/")[0] for line in host.run(f"{where} ip -o address").splitlines()}


def start_keepalived(host, name, link, where=""):
    program = debian_program("keepalived", "keepalived")
    (host.folder / f"{name}.conf").write_text(KEEPALIVED.format(link=link))
    files = f"-f {host.folder}/{name}.conf -p /run/{name}.pid -r /run/{name}-vrrp.pid"
    host.run(f"{where} {program} --dont-fork --log-console --vrrp {files} > {host.folder}/{name}.log 2>&1 &")


@pytest.mark.slow
@pytest.mark.parametrize("kept", [[], ["uplink"]], ids=["link down", "link kept"])
def test_a_virtual_ip_that_has_moved_is_not_taken_back(host, kept):
    host.run(PEER)
    start_keepalived(host, "host", "uplink")
    until(lambda: set(VIRTUAL) <= addresses(host), "the host to have the virtual IP")
    start_keepalived(host, "peer", "lan", ON_THE_PEER)
    host.module("lockdown", controller=ELSEWHERE, keep_links=kept, undo_after=8)
    until(lambda: set(VIRTUAL) <= addresses(host, ON_THE_PEER), "the peer to have the virtual IP")
    until(lambda: "start kubelet" in host.record, "the lockdown to be undone")
    assert {"192.0.2.10", "2001:db8::10"} <= addresses(host)
    assert addresses(host).isdisjoint(VIRTUAL)


def test_a_kept_link_takes_no_address_from_a_router_until_the_lockdown_is_undone(host):
    def advertised():
        return [address for address in addresses(host) if address.startswith("2001:db8:5:")]

    host.run(PEER)
    host.run(f"{ON_THE_PEER} {sys.executable} -c {shlex.quote(ADVERTISE)} > /dev/null 2>&1 &")
    until(advertised, "an address from the router")
    host.module("lockdown", controller=ELSEWHERE, keep_links=["uplink"], undo_after=4)
    until(lambda: not host.answers(), "silence")
    host.run("ip monitor address > /run/events 2>&1 & sleep 2; kill $!")
    assert (host.run("grep -v Deleted /run/events | grep 2001:db8:5: || true"), advertised()) == ("", [])
    until(lambda: "start kubelet" in host.record, "the lockdown to be undone")
    assert advertised() and host.run("cat /proc/sys/net/ipv6/conf/uplink/accept_ra") == "1\n"
