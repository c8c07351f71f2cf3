import json
import random

import pytest

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_EVENT_BYTES, MAX_FIELDS
from streamgen.core.values import Category
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.events.json_codec import parse_record
from streamgen.pipeline.events.spelling import as_text
from streamgen.pipeline.results import encode_result
from tests.pipeline.driver import Driver, decoder_of
from tests.seeds import shifted

SETTINGS = {
    "events": {
        "key": "meta.id",
        "time": "t",
        "ignore": ["meta", "note"],
        "fields": {"status": "category", "load": "number"},
    },
    "results": {"include": ["note", "meta.site"]},
}
RECORD = {
    "meta": {"id": 7, "site": "north", "rack": 3},
    "t": "2025-01-06T00:00:00Z",
    "m": {"cpu": 0.5, "axes": [1, 2]},
    "status": 404,
    "load": "2.5",
    "note": "hello",
}


def test_each_setting_takes_its_part_of_a_record():
    event = decoder_of(build_config(SETTINGS))(RECORD)
    assert (event.key, event.time) == ("7", 1_736_121_600)
    assert event.fields == {
        "m.cpu": 0.5,
        "m.axes.0": 1,
        "m.axes.1": 2,
        "status": "404",
        "load": 2.5,
    }
    assert isinstance(event.fields["status"], Category)
    assert event.included == {"note": "hello", "meta.site": "north"}


def test_a_record_decodes_the_same_whatever_came_before():
    flat = {"meta.id": "a", "meta.rack": 3, "meta.site": "x", "note": "n", "m.cpu": 1.0}
    records = [RECORD, flat, flat, {"m.cpu": 2}, {"m.cpu": {"user": 1}}, {"note": [1]}, RECORD]
    records = [{"t": 0} | record for record in records]
    config = build_config(SETTINGS)
    decoder, before = decoder_of(config), json.dumps(records)
    assert [decoder(r) for r in records] == [decoder_of(config)(r) for r in records]
    assert json.dumps(records) == before


def test_keys_are_spelled_one_way():
    keys = ["007", 7, 7.0, 2**70, True, "", None, "cafe\u0301"]
    assert list(map(as_text, keys)) == ["007", "7", "7", str(2**70), "true", None, None, "caf\xe9"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"t": 0, "load": "high"}', "load is set to be a number"),
        (b'{"t": {"seconds": 5}}', "t should be one value"),
        (b'{"meta": {"id": {"a": 5}}}', "meta.id should be one value"),
        (b'{"t": "noon"}', "cannot read 'noon' as a time"),
        (b'{"m": {"cpu": 1}}', r"neither the key \(meta.id\) nor the time \(t\)"),
        (b'{"meta": {"id": 8944501234567890001.0}}', "rounded to a float"),
        (b'{"meta": {"id": "%s"}}' % (b"k" * 2_000), "key is longer"),
        (b'{"a": %s1%s}' % (b"[" * 40, b"]" * 40), "nested more than"),
        (b'{"a": ' + b"[" * 100_000, "not valid JSON"),
        (json.dumps(dict.fromkeys(range(MAX_FIELDS + 1), 1)).encode(), "more than 2,000 fields"),
        (b" " * MAX_EVENT_BYTES + b"{}", "the limit is"),
        (b"3", "must be a JSON object"),
    ],
    ids=range(12),
)
def test_a_bad_event_names_its_cause_and_changes_nothing(data, message):
    driver = Driver(build_config(SETTINGS))
    driver.score(RECORD, {})
    before = driver.to_bytes()
    with pytest.raises(BadInput, match=message):
        driver.score(parse_record(data), {})
    assert driver.to_bytes() == before


def test_a_byte_order_mark_and_bare_nan_are_read():
    assert parse_record(b'\xef\xbb\xbf{"a": Infinity}') == {"a": float("inf")}


def test_fuzzed_bytes_give_strict_json_or_a_refusal():
    rng, driver, sound = (
        random.Random(shifted()),
        Driver(build_config(SETTINGS)),
        json.dumps(RECORD),
    )
    oddities = ["NaN", "-Infinity", "1e308", "-1e999", "5e-324", "9" * 400, "null", "true", "[]"]
    oddities += ["{}", '""', '"\\ud800"', '"\\u0000"', '"0001-01-01T00:00:00+23:00"', '[{"a":[]}]']
    spots = ["7", "0.5", "404", '"2.5"', '"hello"', '"north"', '"2025-01-06T00:00:00Z"']
    refused = 0
    for _ in range(4_000):
        data = bytearray(sound.replace(rng.choice(spots), rng.choice(oddities), 1).encode())
        for _ in range(rng.choice([0, 0, 1, 3])):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(3)] = rng.randbytes(rng.randrange(3))
        try:
            line = encode_result(driver.score(parse_record(bytes(data)), {}))
        except BadInput:
            refused += 1
        else:
            assert 0 <= json.loads(line, parse_constant=pytest.fail)["score"] < 1
    assert 500 < refused < 3_500
