"""Something in front of the controller answers 200 in its place."""

import re

import pytest

from lab.web import Reply
from support import fail

TIMES = {"start": "2025-01-01T00:00:00+0000", "end": "2025-01-02T00:00:00+0000"}


@pytest.mark.parametrize(
    ("route", "body"),
    [(r"GET .*/evc/\w+", None), (r"GET .*/evc/\w+", {"ok": True}), ("POST .*/evc/", []), ("GET .*/v1", [TIMES])],
)
def test_a_reply_of_another_shape_is_named(unchecked_net, route, body):
    net, kytos = unchecked_net, unchecked_net.kytos
    net.add("static", primary=net.upper)
    probe = {"name": "probe", "uni_a": kytos.network.port("a"), "uni_z": kytos.network.port("b")}
    net.start(links=[net.ab], test_circuits=[probe])
    kytos.intercept = lambda request: (
        Reply(200, body) if re.fullmatch(route, f"{request.method} {request.path}") else kytos.answer(request)
    )
    assert "does not answer like Kytos" in net.end(run=fail)["msg"]
