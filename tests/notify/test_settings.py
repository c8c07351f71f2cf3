import threading

import pytest

from streamgen.core.errors import ConfigError
from streamgen.notify.routes import longest_wait
from streamgen.notify.run import run_notifier
from streamgen.pipeline.config.settings import parse_config

KAFKA = "name: pumps\nkafka: {bootstrap_servers: '127.0.0.1:9092', input: a, output: b}\n"


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("webhook_token: hunter2", "set STREAMGEN_NOTIFY__WEBHOOK_TOKEN"),
        ("alertmanager_password: hunter2", "set STREAMGEN_NOTIFY__ALERTMANAGER_PASSWORD"),
        ("webhook: 'http://127.0.0.1/?a=1&api_key=hunter2'", "set STREAMGEN_NOTIFY__WEBHOOK"),
        ("webhook: 'http://me:hunter2@127.0.0.1/'", "no account or password"),
        ("webhook: 'http://127.0.0.1/hunter2 x'", "should be an address"),
        ("webhook: 'http://127.0.0.1:hunter2/'", "should be an address"),
        ("webhook: 'file:///hunter2'", "should be an address"),
        ("alertmanager: ['http://127.0.0.1:9093', '127.0.0.1:9094']", "should be an address"),
        ("dashboard: 'http://127.0.0.1/?token=hunter2'", "with no ? or #"),
        ("labels: {group: a}", "group is set by streamgen"),
        ("labels: {my-team: a}", "no label's name"),
    ],
)
def test_a_wrong_setting_is_refused_and_no_secret_repeated(section, words):
    with pytest.raises(ConfigError) as raised:
        parse_config(f"notify: {{{section}}}")
    assert words in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_secrets_come_from_the_environment_and_are_blanked(monkeypatch):
    monkeypatch.setenv("STREAMGEN_NOTIFY__WEBHOOK", "http://127.0.0.1/?token=one")
    monkeypatch.setenv("STREAMGEN_NOTIFY__WEBHOOK_TOKEN", "two\n")
    monkeypatch.setenv("STREAMGEN_NOTIFY__ALERTMANAGER_PASSWORD", "three")
    config = parse_config("notify: {labels: {token: a}}")
    assert config.redact("http://127.0.0.1/?token=one two three") == "*** *** ***"
    monkeypatch.setenv("STREAMGEN_NOTIFY__WEBHOOK_TOKEN", "two\nlines")
    with pytest.raises(ConfigError, match="webhook_token should be printable"):
        parse_config("{}")


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("", "nobody to tell"),
        ("webhook: 'http://127.0.0.1', webhook_username: me", "NOTIFY__WEBHOOK_PASSWORD"),
        ("alertmanager: 'http://127.0.0.1', alertmanager_username: me", "not both"),
    ],
)
def test_the_notifier_checks_its_receivers_before_it_needs_kafka(section, words, monkeypatch):
    monkeypatch.setenv("STREAMGEN_NOTIFY__ALERTMANAGER_TOKEN", "hunter2")
    monkeypatch.setattr("streamgen.notify.run.connect", None)
    with pytest.raises(ConfigError, match=words):
        run_notifier(parse_config(f"{KAFKA}notify: {{{section}}}"), threading.Event())


@pytest.mark.parametrize(
    ("route", "seconds"),
    [
        ("receiver: mail", 300),
        ("receiver: mail, group_wait: 1m30s, group_interval: 500ms", 90),
        ("receiver: mail, group_interval: 1s, routes: [{routes: [{group_wait: 2m}]}]", 120),
        ("receiver: nobody, routes: [{receiver: mail, group_interval: 1m}]", 60),
        ("receiver: nobody", 0),
        ("receiver: mail, group_interval: 1d", 900),
        ("[", 300),
    ],
)
def test_the_longest_wait_is_read_from_the_routes(route, seconds):
    receivers = "[{name: nobody}, {name: mail, email_configs: [{}]}]"
    assert longest_wait(f"route: {{{route}}}\nreceivers: {receivers}") == seconds
