"""A job that is cancelled after any write, to whichever system."""

import itertools

import pytest

from lab.provider import Provider
from support import attempt, succeed


@pytest.mark.parametrize("remedy", ["rerun", "restore"])
def test_the_next_run_or_restore_leaves_nothing_behind(unchecked_net, alertmanager, remedy):
    net, kytos = unchecked_net, unchecked_net.kytos
    circuits = [net.add("plain"), net.add("static", primary=net.upper), net.add("spur", a="z", z="s")]
    setups = list(map(net.setup_of, circuits))
    probe = {"name": "probe", "uni_a": kytos.network.port("a"), "uni_z": kytos.network.port("b")}
    with Provider("optical", {}) as provider:
        window = {"name": "w", "start": "now", "duration": "1h", "links": [net.ab, net.zs], "confirm_outage": True}
        window |= {"alertmanager_url": alertmanager.url, "providers": [provider.options], "test_circuits": [probe]}
        window |= {"silence_labels": {"nodes": [], "links": ["link"]}}
        for cut in itertools.count(1):
            kytos.eline.patch(circuits[0]["id"], {"dynamic_backup_path": True})
            states = set()

            def cancelled(states=states, cut=cut):
                files = tuple(sorted(file.read_bytes() for file in net.store.glob("*.json")))
                states.add((len(kytos.writes()), len(provider.interruptions), files))
                return len(states) > cut

            kytos.exchanges.clear()
            if not any(
                net.step(step, "one", window, attempt, cancelled=cancelled).get("failed") for step in ("open", "close")
            ):
                break
            for step in ("open", "close") if remedy == "rerun" else ("restore",):
                net.step(step, "one", window, succeed)
            assert list(map(net.setup_of, kytos.eline.live())) == setups
            assert (kytos.maintenance.windows, kytos.caught, alertmanager.silences(), provider.interruptions) == (
                {},
                [],
                [],
                [],
            )
            assert not list(net.store.glob("setups*"))
    assert cut > 20
