"""Avro input, with a stand-in for the one endpoint of a schema registry that a reader uses."""

import io
import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro
import pytest

from streamgen.core.errors import BadInput
from streamgen.kafka.clients.interface import Interrupted, Refused
from streamgen.kafka.payload import parser
from streamgen.pipeline.kafka_settings import RegistrySettings
from tests.broker.deployment import by_key
from tests.broker.server import free_ports
from tests.broker.traffic import BY_PUMP, readings
from tests.kafka.inline import feed, scored

SCHEMA = {
    "type": "record",
    "name": "Reading",
    "fields": [
        {"name": "pump", "type": "string"},
        {"name": "t", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "flow", "type": "double"},
        {"name": "pressure", "type": ["null", "double"]},
    ],
}


@pytest.fixture
def registry():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = self.path.partition("?")[0] == "/schemas/ids/1"
            status = server.outage or (200 if is_known else 404)
            answer = {"schema": json.dumps(SCHEMA), "error_code": status, "message": "no"}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.outage, server.url = None, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def framed(event, schema=1):
    stream = io.BytesIO()
    fastavro.schemaless_writer(
        stream, SCHEMA, event | {"t": datetime.fromtimestamp(event["t"], UTC)}
    )
    return b"\0" + schema.to_bytes(4) + stream.getvalue()


def test_only_the_records_own_fault_makes_a_dead_letter(registry):
    parse, (event,) = parser(RegistrySettings(url=registry.url)), readings(1)
    for registry.outage, error in ((503, Interrupted), (401, Refused)):
        with pytest.raises(error, match="schema registry"):
            parse(framed(event))
    with pytest.raises(Interrupted, match="cannot reach"):
        parser(RegistrySettings(url=f"http://127.0.0.1:{free_ports(1)[0]}"))(framed(event))
    registry.outage = None
    assert parse(framed(event))["flow"] == event["flow"]
    with pytest.raises(BadInput, match="has no schema 2"):
        parse(framed(event, schema=2))
    with pytest.raises(BadInput, match="not valid Avro"):
        parse(framed(event)[:-3])


@pytest.mark.broker
@pytest.mark.xdist_group("kafka")
def test_avro_scores_as_json_does_and_the_two_can_mix(deploy, registry):
    pipeline = deploy(events=BY_PUMP, kafka={"schema_registry": {"url": registry.url}})
    events = list(readings(400, pumps=2))
    feed(pipeline, [*map(framed, events[:300]), *events[300:]])
    assert by_key(pipeline.results()) == scored(pipeline, events)
