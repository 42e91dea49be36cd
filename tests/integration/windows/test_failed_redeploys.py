"""A redeploy that finds no path leaves the circuit stored as disabled, which is not its owner's doing."""

import pytest
import requests

from support import codes


def reads_enabled(net, circuit):
    return requests.get(f"{net.kytos.url}/api/kytos/mef_eline/v2/evc/{circuit['id']}", timeout=60).json()["enabled"]


def test_a_circuit_that_cannot_be_put_back_either_stays_enabled(net):
    circuit = net.add("static", primary=net.upper)
    net.kytos.eline.rejecting |= {net.ab, net.ac}
    assert "It is down" in net.refuse(links=[net.ab])["msg"]
    assert (reads_enabled(net, circuit), circuit["primary_path"]) == (True, net.upper)


@pytest.mark.kytos_contract
@pytest.mark.parametrize("then", ["finish", "undo"])
def test_a_run_cut_after_a_failed_redeploy_brings_the_circuit_up_again(net, then):
    circuit, kytos = net.add("static", primary=net.upper), net.kytos
    kytos.set_vlans(net.ac, left=False)

    def lose_the_reply(request):
        reply = kytos.answer(request)
        return None if request.method == "PATCH" else reply

    kytos.intercept = lose_the_reply
    net.refuse(links=[net.ab])
    assert not reads_enabled(net, circuit)

    kytos.intercept = None
    kytos.set_vlans(net.ac, left=True)
    if then == "finish":
        assert net.verdicts(net.window("started")) == {"static": ("move", "restore")}
        assert circuit["current_path"] == net.lower
    assert codes(net.end()["cautions"]) == []
    assert (reads_enabled(net, circuit), circuit["current_path"]) == (True, net.upper)
