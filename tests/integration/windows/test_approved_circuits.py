import pytest

from support import succeed


@pytest.mark.kytos_contract
def test_a_circuit_that_the_plan_did_not_disable_is_drift_and_an_open_window_is_none(net):
    def preview(**options):
        return succeed("impact_info", **net.common, links=[net.zs, net.ab], confirm_outage=True, **options)

    net.add("spur", z="s")
    net.add("static", primary=net.upper)
    approved = preview()["harm"]
    assert list(approved["disabled_circuits"].values()) == ["spur"]
    net.start(links=[net.zs, net.ab], confirm_outage=True)
    assert preview(window="work", approved=approved)["safe"]
    net.end()
    net.add("newcomer", a="b", z="s")
    assert [(b["code"], b["object"]) for b in preview(approved=approved)["blockers"]] == [
        ("not_in_plan", "Circuit newcomer")
    ]
