"""Protobuf, JSON Schema and references, as Confluent's own serializers write and register them."""

import base64
import json
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from streamgen.core.errors import BadInput
from streamgen.core.values import flatten, read_value
from streamgen.kafka.clients.interface import Interrupted, Refused
from streamgen.pipeline.events.json_codec import encode_record, parse_record
from tests.kafka.records.registry import key_reader_at, parser_at, serving

VALUE = SerializationContext("pumps", "value")
FILES = [
    """name: "tests/unit.proto" package: "plant" syntax: "proto3"
    enum_type {name: "Mode" value {name: "IDLE" number: 0} value {name: "RUN" number: 1}}""",
    """name: "tests/site.proto" package: "plant" syntax: "proto3" dependency: "tests/unit.proto"
    message_type {name: "Site"
      field {name: "city" number: 1 type: TYPE_STRING}
      field {name: "mode" number: 2 type_name: ".plant.Mode"}}""",
    """name: "tests/reading.proto" package: "plant" syntax: "proto3"
    dependency: ["tests/site.proto", "google/protobuf/timestamp.proto",
      "google/protobuf/duration.proto", "google/protobuf/wrappers.proto",
      "google/protobuf/struct.proto", "confluent/types/decimal.proto"]
    message_type {name: "Key"
      field {name: "pump" number: 1 type: TYPE_STRING}
      field {name: "line" number: 2 type: TYPE_INT64}}
    message_type {name: "Reading"
      field {name: "flow_rate" number: 1 type: TYPE_DOUBLE}
      field {name: "site" number: 2 type_name: ".plant.Site"}
      field {name: "at" number: 3 type_name: ".google.protobuf.Timestamp"}
      field {name: "took" number: 4 type_name: ".google.protobuf.Duration"}
      field {name: "heat" number: 5 type_name: ".google.protobuf.DoubleValue"}
      field {name: "extra" number: 6 type_name: ".google.protobuf.Struct"}
      field {name: "cost" number: 7 type_name: ".confluent.type.Decimal"}
      field {name: "axes" number: 8 type: TYPE_SINT64 label: LABEL_REPEATED}
      field {name: "by" number: 9 type_name: ".plant.Reading.ByEntry" label: LABEL_REPEATED}
      nested_type {name: "ByEntry" options {map_entry: true}
        field {name: "key" number: 1 type: TYPE_STRING}
        field {name: "value" number: 2 type: TYPE_INT32}}
      nested_type {name: "Part"
        field {name: "wear" number: 1 type: TYPE_INT32}
        field {name: "part" number: 2 type_name: ".plant.Reading.Part"}}}
    message_type {name: "Batch"
      field {name: "rows" number: 1 type_name: ".plant.Reading" label: LABEL_REPEATED}}""",
    """name: "tests/row.proto" package: "plant" syntax: "proto3"
    message_type {name: "Row"
      field {name: "amount" number: 1 type_name: ".plant.Row.VariableScaleDecimal"}
      nested_type {name: "VariableScaleDecimal"
        field {name: "scale" number: 1 type: TYPE_INT32}
        field {name: "value" number: 2 type: TYPE_BYTES}}}""",
]
for text in FILES:
    descriptor_pool.Default().Add(text_format.Parse(text, FileDescriptorProto()))
Key, Reading, Part, Batch, Row = (
    message_factory.GetMessageClass(descriptor_pool.Default().FindMessageTypeByName(f"plant.{n}"))
    for n in ("Key", "Reading", "Reading.Part", "Batch", "Row")
)


@pytest.fixture
def registry():
    with serving({}) as server:
        server.client = SchemaRegistryClient({"url": server.url})
        yield server


def protobuf(registry, message):
    return ProtobufSerializer(type(message), registry.client)(message, VALUE)


def json_schema(registry, value):
    return JSONSerializer('{"title": "Any"}', registry.client)(value, VALUE)


def test_protobuf_with_references_and_well_known_types(registry):
    reading = Reading(
        flow_rate=2.5,
        site={"city": "Oslo", "mode": "RUN"},
        at={"seconds": 1_736_121_600, "nanos": 250_000_000},
        took={"seconds": 1, "nanos": 500_000_000},
        heat={"value": 0.0},
        extra={"b": [1, None], "a": "x"},
        cost={"value": (-1999).to_bytes(2, signed=True), "scale": 2},
        axes=[-1, 2**60 + 1],
        by=dict.fromkeys("hgfedcba", 1),
    )
    record = parser_at(registry.url)(protobuf(registry, reading))
    assert record == {
        "flow_rate": 2.5,
        "site": {"city": "Oslo", "mode": "RUN"},
        "at": "2025-01-06T00:00:00.250Z",
        "took": 1.5,
        "heat": 0.0,
        "extra": {"a": "x", "b": [1, None]},
        "cost": Decimal("-19.99"),
        "axes": [-1, 2**60 + 1],
        "by": dict.fromkeys("abcdefgh", 1),
    }
    assert list(record["by"]) == list("abcdefgh")
    direct, forwarded = (flatten(r).values() for r in (record, parse_record(encode_record(record))))
    assert list(map(read_value, forwarded)) == list(map(read_value, direct))


def test_a_zero_is_a_value_and_an_unset_message_is_missing(registry):
    record = parser_at(registry.url)(protobuf(registry, Reading(site={})))
    assert (record["flow_rate"], record["site"]["mode"], record["heat"]) == (0.0, "IDLE", None)


def test_message_indexes_choose_the_type(registry):
    parse = parser_at(registry.url)
    first, nested = protobuf(registry, Key(pump="a")), protobuf(registry, Part(wear=3))
    assert (first[5:6], nested[5:8]) == (b"\0", b"\4\2\2")
    assert (parse(first), parse(nested)) == ({"pump": "a", "line": 0}, {"wear": 3, "part": None})


@pytest.mark.parametrize("folder", ["type", "types"])
def test_both_names_of_the_decimal_file(registry, folder):
    data = protobuf(registry, Reading(cost={"value": b"\7"}))
    replace_last_import(registry, data, f"confluent/{folder}/decimal.proto")
    assert parser_at(registry.url)(data)["cost"] == 7


def replace_last_import(registry, data, name):
    schema = registry.schemas[int.from_bytes(data[1:5])]
    file = FileDescriptorProto.FromString(base64.b64decode(schema["schema"]))
    file.dependency[-1] = name
    schema["schema"] = base64.b64encode(file.SerializeToString()).decode()


def test_json_schema(registry):
    parse = parser_at(registry.url)
    assert parse(json_schema(registry, {"flow": 2.5})) == {"flow": 2.5}
    with pytest.raises(BadInput, match="not valid JSON for schema"):
        parse(json_schema(registry, {"flow": 2.5})[:-1])
    with pytest.raises(BadInput, match="an event must be"):
        parse(json_schema(registry, 5))


def test_keys(registry):
    keys = [
        protobuf(registry, Key(pump="a/b", line=2**60 + 1)),
        json_schema(registry, {"pump": "a", "line": 3}),
        json_schema(registry, 1234),
    ]
    read = key_reader_at(registry.url)
    assert list(map(read, keys)) == [f"a%2Fb/{2**60 + 1}", "a/3", "1234"]


def test_bad_protobuf(registry):
    parse, good = parser_at(registry.url), protobuf(registry, Reading(flow_rate=1))
    deep = Part()
    for _ in range(40):
        deep = Part(part=deep)
    faults = {
        "not valid Protobuf for schema": good[:-1],
        "no message at the indexes": good[:5] + b"\2\x10",
        "indexes cannot be read": good[:5] + b"\xff" * 500_000,
        "nested more than 32": protobuf(registry, deep),
        "more than 1,048,576 values": protobuf(registry, Batch(rows=[{}] * 120_000)),
        "Timestamp is not valid": protobuf(registry, Reading(at={"seconds": 2**60})),
        "decimal has more than": protobuf(registry, Reading(cost={"value": b"\1" * 9_000})),
    }
    for reason, record in faults.items():
        with pytest.raises(BadInput, match=reason):
            parse(record)


def test_a_schema_that_cannot_be_built_is_asked_for_once(registry):
    parse, data = parser_at(registry.url), protobuf(registry, Key())
    replace_last_import(registry, data, "lost.proto")
    registry.requests = 0
    for _ in range(3):
        with pytest.raises(BadInput, match=r"cannot be built.*lost\.proto"):
            parse(data)
    assert registry.requests == 4  # its type, its descriptor and two references


def avro_with_a_reference(registry):
    def record(name, field, kind):
        return json.dumps(
            {"type": "record", "name": name, "fields": [{"name": field, "type": kind}]}
        )

    version = registry.client.register_schema("site", Schema(record("Site", "city", "string")))
    schema = Schema(record("R", "site", "Site"), "AVRO", [SchemaReference("Site", "site", version)])
    return AvroSerializer(registry.client, schema)({"site": {"city": "Oslo"}}, VALUE)


@pytest.mark.parametrize("kind", ["avro", "protobuf"])
@pytest.mark.parametrize("outage", [(404, "<html>"), (200, "<html>"), (200, '{"hello": 1}')])
def test_an_outage_while_references_are_fetched_makes_no_dead_letter(registry, kind, outage):
    reading = Reading(site={"city": "Oslo"})
    data = avro_with_a_reference(registry) if kind == "avro" else protobuf(registry, reading)
    parse, registry.outage, registry.outage_at = parser_at(registry.url), outage, "/subjects"
    with pytest.raises(Interrupted):
        parse(data)
    registry.outage = None
    assert parse(data)["site"]["city"] == "Oslo"


def test_a_registry_that_gives_only_text_stops_the_worker(registry):
    registry.serializes = False
    with pytest.raises(Refused, match="format=serialized"):
        parser_at(registry.url)(protobuf(registry, Key()))


def test_debeziums_variable_scale_decimal_is_a_number(registry):
    parts = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
    kind = {"type": "record", "name": "io.debezium.data.VariableScaleDecimal", "fields": parts}
    schema = {
        "type": "record",
        "name": "Row",
        "fields": [{"name": "amount", "type": ["null", kind]}],
    }
    row = {"amount": {"scale": 2, "value": (-1999).to_bytes(2, signed=True)}}
    avro = AvroSerializer(registry.client, json.dumps(schema))(row, VALUE)
    for data in (avro, protobuf(registry, Row(**row))):
        assert parser_at(registry.url)(data) == {"amount": Decimal("-19.99")}


def test_avro_references_that_share_one(registry):
    def register(name, *kinds):
        fields = [{"name": kind.lower(), "type": kind} for kind in kinds]
        references = [SchemaReference(kind, kind, ids[kind]) for kind in kinds if kind in ids]
        schema = Schema(
            json.dumps({"type": "record", "name": name, "fields": fields}), "AVRO", references
        )
        ids[name] = registry.client.register_schema(name, schema)
        return schema

    ids = {}
    for name, kind in [("Unit", "int"), ("Left", "Unit"), ("Right", "Unit")]:
        register(name, kind)
    value = {"left": {"unit": {"int": 1}}, "right": {"unit": {"int": 2}}}
    data = AvroSerializer(registry.client, register("Both", "Left", "Right"))(value, VALUE)
    assert parser_at(registry.url)(data) == value


def test_a_value_of_bare_avro_bytes_is_no_event(registry):
    data = AvroSerializer(registry.client, '"bytes"')(b"pump-1", VALUE)
    with pytest.raises(BadInput, match="an event must be"):
        parser_at(registry.url)(data)
