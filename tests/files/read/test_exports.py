"""Files as dashboards, loggers and databases export them."""

import json
from contextlib import closing
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.values import read_value
from streamgen.files import EventFile
from streamgen.kafka.admin.replay import keyed_record
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.events.json_codec import parse_record
from tests.pipeline.driver import decoder_of


@pytest.fixture
def read(tmp_path):
    """Return a file's events as (key, time, fields), and each bad line as its message."""

    def read(contents, **events):
        path, config = tmp_path / "data", build_config({"events": events})
        if isinstance(contents, pa.Table):
            pq.write_table(contents, path)
        else:
            path.write_text(contents if isinstance(contents, str) else json.dumps(contents))
        decode, found = decoder_of(config), []
        with closing(EventFile(path, config)) as file:
            for _, record in file.reader.records():
                if isinstance(record, BadInput):
                    found.append(str(record))
                    continue
                event = decode(record)
                fields = {name: read_value(value) for name, value in event.fields.items()}
                found.append((event.key, event.time, fields))
                if "unwrap" not in events:
                    key, value = keyed_record(record, config.events)
                    assert key == decode(parse_record(value)).key == event.key
        return found

    return read


def column(cells):
    return "n;v\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["19.2 °C", "18.8 °C"], [19.2, 18.8]),
        (["12ms", "14ms"], [12, 14]),
        (["3 widgets", "4 widgets"], [3, 4]),
        (["460 ms", "440 ms", "4.20 s", "900 µs", "2 mins", "0"], [460, 440, 4200, 0.9, 12e4, 0]),
        (["1,5 kW", "2,5 kW", "800 W"], [1.5, 2.5, 0.8]),
        (["512 MiB", "256 MiB", "1.5 GiB"], [512, 256, 1536]),
        (["950", "1.25 K", "2 Mil"], [950, 1250, 2e6]),
        (["293 K", "294 K"], [293, 294]),
        (["30s", "45s", "2m", "1h"], [30, 45, 120, 3600]),
        (["2xx", "5xx"], ["2xx", "5xx"]),
        (["1st", "2nd"], ["1st", "2nd"]),
        (["720p", "1080p"], ["720p", "1080p"]),
        (["12 Main", "5 Oak"], ["12 Main", "5 Oak"]),
    ],
    ids=str,
)
def test_units(read, cells, expected):
    assert [fields["v"] for *_, fields in read(column(cells * 15))] == expected * 15


def test_a_unit_that_first_comes_far_down_is_converted_or_refused(read):
    *_, spike, foreign = read(column(["460 ms"] * 4_000 + ["4.2 s", "3 kg"]))
    assert spike[2]["v"] == 4_200
    assert foreign == "v is in ms, to which '3 kg' cannot be converted"
    assert read(column(["950"] * 4_000 + ["1.2 K"]))[-1][2]["v"] == 1_200


def test_units_of_different_dimensions_need_a_key(read):
    text = "what,v\n" + "heat,20.5 °C\nwait,460 ms\nwait,440 ms\nwait,1.5 s\n" * 10
    with pytest.raises(ConfigError, match=r"mixes units.*ms, °C.*--key"):
        read(text)
    assert [fields["v"] for *_, fields in read(text, key="what")[:4]] == [20.5, 460, 440, 1500]


@pytest.mark.parametrize(
    "head",
    [
        '"TOA5","mast","CR6","7","OS","CPU:x","1","Min"\n"At","Wind"\n"TS","meters/second"\n"","WVc"',
        "At,Wind\n,m/s\n,Avg",
        "At,Wind\n[s],[m/s]\n-,Avg",
    ],
)
@pytest.mark.parametrize("time", [None, "At"])
def test_a_loggers_extra_header_rows_are_no_data(read, head, time):
    found = read(head + "".join(f"\n2025-01-06 00:0{n},{n}" for n in range(6)), time=time)
    assert [fields["Wind"] for *_, fields in found] == list(range(6))


def flux_table(field, value, columns="_value,_field"):
    rows = "".join(f",,0,{second},{value},{field}\n" for second in (1, 2))
    notes = "#group,false,false,false,false,true\n#datatype,string,long,long,double,string\n"
    return f"{notes}#default,_result,,,,\n,result,table,_time,{columns}\n{rows}\n"


def test_influx_annotations_are_no_data_and_another_header_ends_the_reading(read):
    text = flux_table("a", 1) + flux_table("b", 2) + flux_table(3, "c", "_field,_value")
    *found, end = read(text, key="_field", time="_time")
    assert [(key, fields["_value"]) for key, _, fields in found] == [("a", 1)] * 2 + [("b", 2)] * 2
    assert "a table with other columns" in end


@pytest.mark.parametrize("points", [2, 50])
def test_a_prometheus_reply_is_refused_with_the_flags_that_read_it(read, points):
    values = [[t, str(t / 2)] for t in range(points)]
    series = [{"metric": {"job": job, "pod": "p"}, "values": values} for job in ("api", "db")]
    reply = {"status": "success", "data": {"resultType": "matrix", "result": series}}
    with pytest.raises(BadInput, match=r"--unwrap data\.result\.values --time 0"):
        read(reply)
    assert read(reply, unwrap="data.result.values", time="0", key="metric.job") == [
        (job, t, {"1": t / 2}) for job in ("api", "db") for t in range(points)
    ]


def matrix(*labels):
    series = [{"metric": one, "values": [[60 * n, "1"]]} for n, one in enumerate(labels)]
    return {"status": "success", "data": {"resultType": "matrix", "result": series}}


def test_prometheus_series_stay_apart_or_the_label_is_named(read):
    reply = matrix(*({"__name__": name, "instance": "db"} for name in ("load", "bytes")))
    flags = {"unwrap": "data.result.values", "time": "0"}

    def keys(**events):
        return [event[0] for event in read(reply, **flags, **events)]

    for key in (None, "metric.instance"):
        with pytest.raises(ConfigError, match=r"differ in metric\.__name__ "):
            keys(key=key)
    assert keys(key="metric") == ["load{instance=db}", "bytes{instance=db}"]
    assert keys(key="metric", ignore=["metric.instance"]) == ["load", "bytes"]
    assert keys(key="metric.instance", ignore=["metric.__name__"]) == ["db", "db"]
    by_line = "\n".join(map(json.dumps, reply["data"]["result"]))
    with pytest.raises(ConfigError, match=r"metric\.__name__"):
        read(by_line, unwrap="values", time="0", key="metric.instance")


def test_an_instant_vector_is_keyed_by_its_labels(read):
    series = [{"metric": {"job": "api", "pod": pod}, "value": [60, "1"]} for pod in "ab"]
    reply = {"status": "success", "data": {"resultType": "vector", "result": series}}
    with pytest.raises(ConfigError, match=r"metric\.pod"):
        read(reply, unwrap="data.result", key="metric.job")
    found = read(reply, unwrap="data.result", key="metric")
    assert [key for key, *_ in found] == ["{job=api,pod=a}", "{job=api,pod=b}"]
    assert len(read(reply, unwrap="data.result", key="metric", where={"metric.job": "api"})) == 2


def test_other_series_show_by_sharing_times_and_batches_do_not(read):
    def record(*starts):
        rows = ([[t, 1.5] for t in range(start, start + 5)] for start in starts)
        return {"all": [{"host": "a", "tags": {"n": n}, "rows": r} for n, r in enumerate(rows)]}

    flags = {"unwrap": "all.rows", "time": "0"}
    with pytest.raises(ConfigError, match=r"differ in tags\.n "):
        read(record(0, 0), key="host", **flags)
    assert len(read(record(0, 0), key=["host", "tags.n"], **flags)) == 10
    assert len(read(record(0, 4), key="host", **flags)) == 10


def test_influx_tables_of_two_series_need_a_key(read):
    text = flux_table("a", 1) + flux_table("b", 2)
    with pytest.raises(ConfigError, match="differ in _field "):
        read(text, time="_time")
    assert len(read(text, time="_time", ignore=["_field"])) == 4


def test_an_object_of_scale_and_value_is_no_decimal_outside_a_change(read):
    assert read({"scale": 2, "value": "high"}) == [(None, None, {"scale": 2, "value": "high"})]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"hits": {"total": 30, "hits": [{"v": 1}] * 30}}, r"--unwrap hits\.hits"),
        ({"Results": [{"Id": "a", "Times": [1] * 30, "Values": [2] * 30}]}, "object of columns"),
    ],
)
def test_events_nested_at_any_depth_are_not_taken_for_one(read, document, cause):
    with pytest.raises(BadInput, match=cause):
        read(document)


def test_unwrapped_events_take_only_their_roles_from_the_envelope(read):
    lines = [
        {"id": "a", "lsn": 1, "body": {"rows": [{"v": 1}, 7, {"v": 2, "id": "own"}]}},
        {"id": "b", "body": {"rows": {"v": 3}}},
        {"id": "c", "body": {"rows": []}},
        {"id": "d"},
    ]
    assert read("\n".join(map(json.dumps, lines)), unwrap="body.rows", key="id") == [
        ("a", None, {"v": 1}),
        "body.rows should hold objects or arrays, not 7",
        ("own", None, {"v": 2}),
        ("b", None, {"v": 3}),
        "the record has no body.rows to unwrap",
    ]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_wrapper_may_be_larger_than_an_event(read, indent):
    text = json.dumps({"rows": [{"v": n, "s": "x" * 900} for n in range(2_000)]}, indent=indent)
    assert [fields["v"] for *_, fields in read(text, unwrap="rows")] == list(range(2_000))


@pytest.mark.parametrize(
    ("keys", "kind", "expected"),
    [
        ([Decimal(10**19 + n) for n in (1, 2)], None, [str(10**19 + n) for n in (1, 2)]),
        ([Decimal(10**19 + 1), Decimal(100)], pa.decimal128(38, 9), [str(10**19 + 1), "100"]),
        ([b"pump-1", b"\0\xff"], None, ["pump-1", "0x00ff"]),
    ],
)
def test_parquet_keys_stay_whole_and_apart(read, keys, kind, expected):
    found = read(pa.table({"k": pa.array(keys, kind), "v": [1, 2]}), key="k")
    assert [key for key, *_ in found] == expected


def test_a_parquet_map_goes_by_its_keys(read):
    maps = [[("cpu", 1), ("disk", 2)], [("disk", 3), ("cpu", 4)], [("cpu", 5), ("cpu", 6)]]
    assert read(pa.table({"m": pa.array(maps, pa.map_(pa.string(), pa.int64()))})) == [
        (None, None, {"m.cpu": 1, "m.disk": 2}),
        (None, None, {"m.cpu": 4, "m.disk": 3}),
        "a map has the same key twice",
    ]
