"""OAuth against a real broker and a token server on loopback. MSK's tokens, offline."""

import base64
import json
import os
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import parse_qsl, unquote_plus, urlsplit

import pytest

from streamgen.cli.pipeline_file import read_pipeline
from streamgen.core.errors import ConfigError
from streamgen.kafka.clients import connect
from streamgen.kafka.clients.connection import security
from streamgen.kafka.clients.interface import Interrupted, Refused
from streamgen.kafka.clients.tokens import Token, Tokens, tokens_for
from streamgen.pipeline.config.settings import build_config
from tests.broker.server import USER
from tests.broker.traffic import BY_PUMP, readings
from tests.broker.waiting import wait_for

SECRET, VARIABLE = "made+up: secret", "STREAMGEN_KAFKA__SASL__CLIENT_SECRET"
MSK = {"mechanism": "AWS_MSK_IAM", "region": "eu-west-1"}
OAUTH = {"mechanism": "OAUTHBEARER", "client_id": USER, "token_url": "https://login.invalid/token"}


def encoded(part):
    return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")


class Issuer:
    """An OAuth server with one client. `answer` replaces its status and body."""

    def __init__(self):
        self.lifetime, self.answer, self.forms, self.last_expiry = 600, None, [], 0
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                issuer.forms.append(dict(parse_qsl(form)))
                status, body = issuer.answer or issuer.grant(self.headers["Authorization"])
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.sasl = OAUTH | {"token_url": f"http://127.0.0.1:{self._server.server_port}/token"}
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def grant(self, authorization):
        account = base64.b64decode(authorization.removeprefix("Basic ")).decode()
        if [unquote_plus(part) for part in account.split(":")] != [USER, SECRET]:
            return 401, {"error": "invalid_client", "error_description": account}
        self.last_expiry = time.time() + self.lifetime
        token = f"{encoded({'alg': 'none'})}.{encoded({'sub': USER, 'exp': self.last_expiry})}."
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}

    def close(self):
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def issuer():
    with closing(Issuer()) as running:
        yield running


def settings(sasl, **more):
    kafka = {"bootstrap_servers": "127.0.0.1:9092", "input": "in", "output": "out"}
    return build_config({"name": "p", "kafka": kafka | {"sasl": sasl} | more}).kafka


@pytest.fixture
def pipeline(broker, deploy, client, issuer, monkeypatch):
    monkeypatch.setenv(VARIABLE, SECRET)
    kafka = {
        "client": client,
        "bootstrap_servers": broker.secure_address,
        "tls": {"ca_file": str(broker.certificate)},
        "sasl": issuer.sasl | {"scope": "kafka", "extensions": {"logicalCluster": "lkc-1"}},
    }
    return deploy(events=BY_PUMP, kafka=kafka)


@pytest.mark.broker
def test_a_worker_outlives_its_tokens_and_an_outage_of_their_server(pipeline, issuer):
    issuer.lifetime, events = 4, list(readings(300))
    pipeline.send(events[:100])
    worker = pipeline.start()
    wait_for(lambda: worker.metric("events_total") == 100, "results", pause=0.2)
    first_expiry = issuer.last_expiry
    wait_for(lambda: time.time() > first_expiry, "the tokens in use to expire")
    pipeline.send(events[100:200])
    wait_for(lambda: worker.metric("events_total") == 200, "results", pause=0.2)

    issuer.answer = 503, {}
    worker.wait_to_say("was not renewed")
    wait_for(lambda: time.time() > issuer.last_expiry, "the last token to expire")
    pipeline.send(events[200:])
    asked = len(issuer.forms)
    wait_for(lambda: worker.said("") and len(issuer.forms) > asked, "it to ask again", pause=0.2)
    issuer.lifetime, issuer.answer = 600, None
    wait_for(lambda: worker.said("") and len(pipeline.results()) == 300, "results", pause=0.5)
    pipeline.assert_exactly_once(events)
    assert issuer.forms[0] == {"grant_type": "client_credentials", "scope": "kafka"}
    assert SECRET not in worker.text()
    assert encoded({"alg": "none"}) not in worker.text()


@pytest.mark.broker
def test_a_token_that_the_broker_refuses_is_reported(pipeline, issuer):
    expired = f"{encoded({'alg': 'none'})}.{encoded({'sub': USER, 'exp': 1})}."
    issuer.answer = 200, {"access_token": expired}
    with pytest.raises((Refused, Interrupted), match="the account"):
        connect(read_pipeline(pipeline.path).kafka)
    assert len(issuer.forms) == 1


def test_a_wrong_or_missing_secret_is_named_and_not_repeated(issuer):
    with pytest.raises(Refused, match=r"401 \(invalid_client\)") as raised:
        tokens_for(settings(issuer.sasl | {"client_secret": "hunter2"}).sasl)
    assert "hunter2" not in str(raised.value)
    with pytest.raises(ConfigError, match=VARIABLE):
        tokens_for(settings(issuer.sasl).sasl)


@pytest.mark.parametrize(
    ("status", "body", "error"),
    [
        (302, {}, Refused),
        (404, "no such page", Refused),
        (429, {}, Interrupted),
        (503, {}, Interrupted),
        (200, "a login page", Interrupted),
        (200, {"access_token": "a\x01b"}, Interrupted),
        (200, {"access_token": "a", "expires_in": "soon"}, Interrupted),
    ],
    ids=str,
)
def test_only_a_failure_that_may_pass_is_retried(issuer, status, body, error):
    issuer.answer = status, body
    with pytest.raises(error, match="the OAuth server at"):
        tokens_for(settings(issuer.sasl | {"client_secret": SECRET}).sasl)
    assert len(issuer.forms) == 1


def test_a_token_is_renewed_halfway_and_serves_on_while_that_fails():
    clock, away = mock.Mock(return_value=0), Interrupted("away")
    fetch = mock.Mock(side_effect=[Token("a", 100), Token("b", 150), away, away, Token("c", 300)])
    tokens = Tokens(fetch, clock)

    def at(now):
        clock.return_value = now
        return tokens.current().value

    assert [at(49), at(50), at(100), at(101)] == ["a", "b", "b", "b"]
    assert fetch.call_count == 3
    with pytest.raises(Interrupted, match="expired"):
        at(150)
    assert at(160) == "c"


@pytest.mark.parametrize(
    ("sasl", "words"),
    [
        ({}, "username is required"),
        ({"mechanism": "OAUTHBEARER", "client_id": "a"}, "token_url is required"),
        ({"mechanism": "AWS_MSK_IAM"}, "region is required"),
        ({"client_id": "a"}, "client_id does not go with the mechanism PLAIN"),
        (OAUTH | {"token_url": "http://login.invalid/token"}, "https://"),
        (OAUTH | {"token_url": "https://a:b@login.invalid/token"}, "no account"),
        (OAUTH | {"extensions": {"auth": "x"}}, "extensions"),
    ],
    ids=range(7),
)
def test_an_account_must_fit_its_mechanism(sasl, words):
    with pytest.raises(ConfigError, match=words):
        settings(sasl)


@pytest.fixture
def offline_aws(monkeypatch, tmp_path):
    """AWS's library finds nothing of this machine's, and asks no service."""
    pytest.importorskip("aws_msk_iam_sasl_signer")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))


@pytest.mark.usefixtures("offline_aws")
def test_msk_gets_a_signed_request_to_connect(monkeypatch):
    kafka = settings(MSK)
    with pytest.raises(Interrupted, match="needs AWS credentials"):
        tokens_for(kafka.sasl)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    before = int(time.time())
    token = tokens_for(kafka.sasl).current()
    url = urlsplit(base64.urlsafe_b64decode(token.value + "==").decode())
    query = dict(parse_qsl(url.query))
    assert url.netloc == "kafka.eu-west-1.amazonaws.com"
    assert query["Action"] == "kafka-cluster:Connect"
    assert query["X-Amz-Credential"].startswith("MADEUP/")
    assert before <= token.expires - int(query["X-Amz-Expires"]) <= time.time()
    assert security(kafka) == {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}


def test_msk_needs_tls_and_its_extra(monkeypatch):
    with pytest.raises(ConfigError, match="only over TLS"):
        settings(MSK, tls=False)
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)
    with pytest.raises(ConfigError, match="the msk extra"):
        tokens_for(settings(MSK).sasl)
