"""The chat hears of work and of trouble, by site, and of nothing else."""

from fleet_on_paper import CLOSED, OPEN, PaperFleet, PaperHost, nightly


def heard(fleet):
    return [(message.kind, message.title) for message in fleet.chat]


def test_an_hour_in_which_nothing_is_due_is_quiet():
    fleet = PaperFleet(a=PaperHost("oslo", nightly(OPEN), has_update=False), b=PaperHost("lima", nightly(CLOSED)))
    for _ in range(2):
        assert (fleet.outcomes(), fleet.chat) == (["current", "deferred"], [])


def test_sites_that_wait_for_a_canary_whose_window_is_closed_are_quiet():
    fleet = PaperFleet(a=PaperHost("oslo", nightly(OPEN)), b=PaperHost("lima", nightly(CLOSED)))
    assert (fleet.outcomes(maintain_canaries=["lima"]), fleet.chat) == (["deferred", "deferred"], [])


def test_work_is_told_by_site_however_many_sites_have_none():
    idle = {f"idle-{number}": PaperHost(f"far-{number}", nightly(CLOSED)) for number in range(30)}
    fleet = PaperFleet(**idle, a=PaperHost("oslo", nightly(OPEN)), b=PaperHost("oslo", nightly(OPEN)))
    fleet.run()
    assert heard(fleet) == [
        ("info", "Maintenance has started on 2 hosts at oslo"),
        ("success", "Maintenance has ended at oslo"),
    ]
    start, end = (message.body for message in fleet.chat)
    assert "oslo: a, then b" in start and "far-" not in start
    assert end.splitlines()[0] == "done (2): oslo" and end.splitlines()[-1] == "Installed at oslo: app 2"
    assert end.splitlines()[1].startswith("deferred (30): far-0, far-1, ")
    fleet.run()
    assert fleet.chat == []


def test_a_failure_names_its_site_and_its_host():
    fleet = PaperFleet(c=PaperHost("lima", has_update=False), a=PaperHost("oslo", fails=True), b=PaperHost("oslo"))
    fleet.run()
    assert heard(fleet)[1:] == [
        ("failure", "Maintenance: a failed at oslo"),
        ("failure", "Maintenance has ended with failures at oslo"),
    ]
    assert fleet.chat[-1].body.splitlines() == [
        "failed (1): oslo (a)",
        "not started (1): oslo (b)",
        "current (1): lima",
    ]


def test_trouble_in_an_hour_without_work_is_one_message_with_its_cause():
    fleet = PaperFleet(a=PaperHost("oslo", nightly(CLOSED)), b=PaperHost("lima", nightly(CLOSED), answers=False))
    assert fleet.outcomes() == ["deferred", "unreachable"]
    assert heard(fleet) == [("failure", "Maintenance has ended with failures at lima")]
    assert "b did not answer at lima: It does not answer." in fleet.chat[0].body
    assert "restore" not in fleet.chat[0].body
