import io
import logging
import sys
import threading

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._notify import check_urls, notify

from lab.processes import free_port
from lab.web import WebServer


@pytest.fixture
def log(caplog):
    """What Ansible would write to its log_path. pytest's own handler also listens to loggers that do not propagate."""
    caplog.set_level(logging.DEBUG)
    handler = logging.StreamHandler(io.StringIO())
    logging.root.addHandler(handler)
    yield handler.stream
    logging.root.removeHandler(handler)


def as_url(server, scheme="json"):
    return server.url.replace("http", scheme) + "/path-secret"


def test_a_message_arrives(service):
    urls = [None, as_url(service) + "?+X-Key=a,b"]
    assert notify(urls, "CHG-1\nhas failed", "node-a: why.\nDo this.", "failure", 60) == []
    (request,) = service.requests
    said = [request.json()[key] for key in ("title", "message", "type")]
    assert (said, request.headers["X-Key"]) == (["CHG-1 has failed", "node-a: why.\nDo this.", "failure"], "a,b")


@pytest.mark.parametrize(("scheme", "key"), [("json", "message"), ("mmost", "text")])
def test_users_text_mentions_nobody_and_keeps_its_remedy(service, scheme, key):
    words = ["@channel", "<!here>", "<@U1>", "<at>Ada</at>", "[a](http://b)", "{{ 1 + 1 }}"]
    assert (
        notify([as_url(service, scheme)], "@all", " ".join(words) + "\x1b" + "x" * 9000 + " Do this.", "info", 60) == []
    )
    (request,) = service.requests
    text = request.json()[key]
    assert [word for word in words if word in text] == ["{{ 1 + 1 }}"]
    assert " ".join(words) in text.replace("\u200b", "")
    assert (text.endswith("Do this."), len(text) < 2000, b"@all" in request.body, "\x1b" in text) == (
        True,
        True,
        False,
        False,
    )


def test_receivers_that_fail_are_named_by_number_and_keep_no_other_from_its_message(service, log, capfd):
    service.script, over = [403], threading.Event()
    hanging = WebServer(lambda request: over.wait() and None)
    urls = [
        as_url(hanging) + "?rto=600",
        as_url(service),
        f"json://ops:secret@127.0.0.1:{free_port()}",
        "secret://secret",
    ]
    check_urls(urls[:3])
    threads = set(threading.enumerate())
    failed = notify(urls, "a", "b", "info", 3)
    assert all(thread.daemon for thread in set(threading.enumerate()) - threads)
    over.set()
    hanging.stop()
    assert [(index, finding.object, finding.message.partition(": ")[2]) for index, finding in failed] == [
        (0, "URL 1 of maintain_notify", "it gave no answer in 3 s."),
        (1, "URL 2 of maintain_notify", "it answered 403."),
        (2, "URL 3 of maintain_notify", "it could not be reached, or refused the message."),
        (3, "URL 4 of maintain_notify", "Apprise cannot use the URL."),
    ]
    assert "secret" not in f"{failed}{log.getvalue()}{capfd.readouterr()}"


def test_bad_urls_are_refused_unquoted(service):
    with pytest.raises(MaintenanceError, match="use URL 2 of maintain_notify and URL 3 of") as refusal:
        check_urls([as_url(service), "secret", {"url": "secret://"}])
    assert "secret://" not in str(refusal.value)
    with pytest.raises(MaintenanceError, match="up to 20"):
        check_urls([as_url(service)] * 21)
    assert service.requests == []


def test_a_missing_apprise_is_named(service, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(MaintenanceError, match="pip install apprise"):
        check_urls([as_url(service)])
    assert "pip install apprise" in notify([as_url(service)], "a", "b", "info", 60)[0][1].message
