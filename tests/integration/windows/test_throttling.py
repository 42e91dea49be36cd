"""A proxy in front of the controller limits requests."""

import time
from email.utils import formatdate

import pytest

from lab.web import Reply


def throttle(kytos, method, times, retry_after):
    """The answer fills with the moments at which such requests arrive."""
    arrivals = []

    def answer(request):
        if request.method == method:
            arrivals.append(time.monotonic())
            if len(arrivals) <= times:
                return Reply(429, b"slow down", {"Retry-After": retry_after()})
        return kytos.answer(request)

    kytos.intercept = answer
    return arrivals


@pytest.mark.parametrize("retry_after", [lambda: "1", lambda: formatdate(time.time() + 3, usegmt=True)])
def test_a_write_is_sent_again_no_sooner_than_it_was_asked_to_be(net, retry_after):
    arrivals = throttle(net.kytos, "POST", 1, retry_after)
    net.start(links=[net.ab])
    assert arrivals[1] - arrivals[0] >= 1
    assert net.held() == {net.ab}


def test_it_keeps_trying_while_it_is_invited_to(net):
    throttle(net.kytos, "GET", 4, lambda: "0")
    assert net.start(links=[net.ab])["changed"]


@pytest.mark.parametrize(("retry_after", "tries"), [("86400", 1), ("soon", 4)])
def test_a_pause_past_the_timeout_or_an_unreadable_one_ends_in_a_clear_failure(net, retry_after, tries):
    arrivals = throttle(net.kytos, "GET", 100, lambda: retry_after)
    assert "run this again later" in net.refuse(links=[net.ab])["msg"]
    assert len(arrivals) == tries
