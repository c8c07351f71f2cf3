import logging
import time
from contextlib import closing
from email.utils import formatdate

import pytest

from streamgen.notify.alerts import annotations
from streamgen.notify.receiver import Pending
from streamgen.notify.webhook import Webhook
from streamgen.pipeline.config.settings import build_config
from tests.broker.waiting import wait_for
from tests.notify.support import Sink, change


def told(url, *changes, **settings):
    pending = Pending()
    hook = Webhook(build_config({"name": "pumps", "notify": {"webhook": url, **settings}}), pending)
    for one in changes:
        hook.take(one)
    hook.deliver()
    return hook, pending


def test_each_change_is_repeated_in_order_until_it_is_accepted(sink):
    answers = iter([200, 503, 429])
    sink.answer = lambda _: next(answers, 200)
    changes = [change("a"), change("a", "worsened"), change("b"), change("a", "worsened", score=1)]
    hook, pending = told(sink.url, *changes)
    wait_for(lambda: hook.deliver() or not pending.entries, "every change", 30)
    link = "http://127.0.0.1:8050/#incident="
    assert sink.accepted() == [c | {"pipeline": "pumps", "link": link + c["id"]} for c in changes]
    keys = [request.headers["Idempotency-Key"] for request in sink.requests]
    assert [keys.index(key) for key in keys] == [0, 1, 1, 1, 4, 5]


@pytest.mark.parametrize("status", [307, 401, 403, 404, 413, 500, 502, 503])
def test_a_rejected_incident_is_kept_and_holds_up_no_other(sink, clock, status, caplog):
    def rounds():
        for _ in range(6):
            clock.skipped += 15
            hook.deliver()

    sink.answer = lambda body: status if (body["id"], body["status"]) == ("a", "opened") else 200
    hook, pending = told(sink.url, change("a"), change("a", "resolved"), change("b"))
    rounds()
    assert sink.changes() == [("b", "opened")]
    assert f"answered {status}" in caplog.text
    assert "for incident a" in caplog.text
    sink.answer = lambda _: 200
    rounds()
    assert (sink.changes()[1:], pending.entries) == ([("a", "opened"), ("a", "resolved")], {})


def test_a_new_page_does_not_wait_out_the_pause_after_a_rejection(sink, clock):
    sink.answer = lambda body: 403 if body["id"] == "a" else 200
    hook, _ = told(sink.url, change("a"))
    clock.skipped -= 1_000
    hook.take(change("b"))
    hook.deliver()
    assert sink.changes() == [("b", "opened")]


@pytest.mark.parametrize(("form", "wait"), [("seconds", 300), ("date", 300), ("years", 600)])
def test_retry_after_is_obeyed_within_reason(sink, clock, form, wait):
    forms = {"seconds": "300", "date": formatdate(time.time() + 300), "years": "9" * 400}
    sink.answer, sink.headers = lambda _: 429, {"Retry-After": forms[form]}
    hook, _ = told(sink.url, change("a"), change("b"))
    sink.answer, clock.skipped = lambda _: 200, wait - 100
    hook.deliver()
    assert len(sink.requests) == 1
    clock.skipped = wait + 1
    hook.deliver()
    assert sink.changes()[0] == ("a", "opened")


def test_basic_authentication(sink):
    told(sink.url, change("a"), webhook_username="Aladdin", webhook_password="open sesame")
    assert sink.requests[0].headers["Authorization"] == "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_a_failure_that_leaks_nothing(sink, status, caplog):
    caplog.set_level(logging.INFO)
    with closing(Sink()) as elsewhere:
        sink.answer, sink.headers = lambda _: status, {"Location": f"{elsewhere.url}/hunter2"}
        _, pending = told(f"{sink.url}/hunter2", change("a"), webhook_token="hunter2")
    assert sink.requests[0].headers["Authorization"] == "Bearer hunter2"
    assert elsewhere.requests == []
    assert len(pending.entries) == 1
    assert f"answered {status}, a redirect" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(("settings", "sent"), [({}, 2), ({"min_severity": "warning"}, 3)])
def test_warnings_are_sent_only_if_asked_for(sink, settings, sent):
    steps = [("opened", "warning"), ("worsened", "critical"), ("resolved", "critical")]
    told(sink.url, *(change("a", status, severity=own) for status, own in steps), **settings)
    assert sink.changes() == [("a", status) for status, _ in steps[-sent:]]


@pytest.mark.parametrize("samples", [False, True])
def test_a_real_line_of_a_log_leaves_only_if_asked(sink, samples):
    reason = {"field": "message", "template": "denied <*>", "sample": "denied ann@example.org"}
    one = change("a", explanation=[reason])
    told(sink.url, one, **({"samples": True} if samples else {}))
    config = build_config({"notify": {"samples": True} if samples else {}})
    (sent,) = sink.accepted()
    assert sent["explanation"][0]["template"] == "denied <*>"
    for page in (sent, annotations(one, config)):
        assert ("example.org" in str(page)) == samples
