"""What the benchmark of the disruption rests on."""

from lab.mixed_site import Kind, Layout, Service, build, settle
from lab.processes import until
from lab.random_rolls import suffering


def test_a_reboot_without_a_drain_counts_as_restarts_and_as_seconds_for_the_last_replica_only(site):
    services = [
        Service("web", Kind.STATELESS, ["a", "b"], False, 100),
        Service("db", Kind.SINGLE_DATABASE, ["a"], False, 100),
        Service("guest", Kind.MIGRATING_VM, ["b"], False, 100),
    ]
    build(site, layout := Layout(["a", "b"], services))
    assert (len(site.pods("a")), site.host_of("guest")) == (2, "b")
    site.kubelet.start_seconds = 1
    with suffering(site) as seen:
        site.kubelet.halt("a")
        until(lambda: seen.outages["db"], "the outage")
        site.kubelet.boot("a")
        settle(site, layout)
    assert (+seen.restarts, +seen.moves, list(seen.seconds)) == ({"web": 1, "db": 1}, {}, ["db"])
    assert seen.seconds["db"] > 0.5
