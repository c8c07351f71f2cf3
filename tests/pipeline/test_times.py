"""A time is read alike from a file and from a record's bytes, with its offset from UTC."""

import json
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamgen.core.errors import BadInput, ConfigError
from streamgen.files import EventFile
from streamgen.kafka.admin.replay import keyed_record
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.events.json_codec import parse_record
from tests.pipeline.driver import decoder_of

MONDAY, HOUR = 1_736_121_600, 3_600


def from_file(path, config):
    with closing(EventFile(path, config)) as file:
        ((_, record),) = file.reader.records()
    return record


@pytest.mark.parametrize(
    ("values", "time_format", "offset"),
    [
        ([20250106], None, 0),
        (["20250106"], None, 0),
        ([20250106000000], None, 0),
        (["06/Jan/2025:01:00:00 +0100"], None, HOUR),
        (["[06/Jan/2025:00:00:00 +0000]"], None, 0),
        (["2025-01-06T01:00:00+01:00[Europe/Paris]"], None, HOUR),
        (["2025-01-06T01:00[Europe/Paris]"], None, HOUR),
        (["2025-01-06T00:00Z[Europe/Paris]"], None, HOUR),
        (["2025-01-05 19:00:00.000 America/New_York"], None, -5 * HOUR),
        (["2025-01-06 00:00:00.000000 UTC"], None, 0),
        (["Jan 6, 2025 @ 00:00:00.000"], None, 0),
        (["Mon, 06 Jan 2025 00:00:00 GMT"], None, 0),
        (["06.01.2025 00:00"], None, 0),
        (["01/06/2025"], "%m/%d/%Y", 0),
        (["2025-06-01T00:00:00"], "%Y-%d-%mT%H:%M:%S", 0),
        (["2025-01-06T01:00:00+01:00"], "%d%m%Y", HOUR),
        ([2025010600], "%Y%m%d%H", 0),
        ([45663], "serial", 0),
        (["2025-01-06", "01:00:00+01:00"], None, HOUR),
        (["2025-01-06 00:00:00", "12:00 AM"], None, 0),
        ([2025, 1, 6, 0], None, 0),
        (["2025-01-06", 0], None, 0),
        (["06/01/2025", "00h00"], "%d/%m/%Y %Hh%M", 0),
    ],
    ids=str,
)
def test_every_road_reads_a_time_alike(tmp_path, values, time_format, offset):
    record = {f"t{index}": value for index, value in enumerate(values)}
    config = build_config({"events": {"time": list(record), "time_format": time_format}})
    (tmp_path / "a.jsonl").write_text(json.dumps(record | {"v": 1}))
    cells = ";".join(map(str, values))
    (tmp_path / "a.csv").write_text(f"{';'.join(record)};v\n{cells};1\n")
    records = [record | {"v": 1}, *(from_file(path, config) for path in tmp_path.iterdir())]
    records += [parse_record(keyed_record(read, config.events)[1]) for read in records[1:]]
    for event in map(decoder_of(config), records):
        assert (event.time, event.offset, event.fields) == (MONDAY, offset, {"v": 1})


@pytest.mark.parametrize(("seconds", "offset"), [(MONDAY, HOUR), (MONDAY + 15_552_000, 2 * HOUR)])
def test_a_zoned_parquet_timestamp_keeps_its_offset(tmp_path, seconds, offset):
    times = pa.array([seconds * 1000], pa.timestamp("ms", "Europe/Paris"))
    pq.write_table(pa.table({"t": times}), tmp_path / "a.parquet")
    config = build_config({"events": {"time": "t"}})
    event = decoder_of(config)(from_file(tmp_path / "a.parquet", config))
    assert (event.time, event.offset) == (seconds, offset)


def test_an_epoch_can_be_named_and_one_of_the_2030s_needs_no_name():
    named = decoder_of(build_config({"events": {"time": "t", "time_format": "epoch"}}))
    assert named({"t": 20250106}).time == 20250106
    plain = decoder_of(build_config({"events": {"time": "t"}}))
    assert plain({"t": 2025010614}).time == 2025010614


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2025", "day or month first.*events.time_format"),
        ("2025-01-06T01:00[Europe/Nowhere]", "cannot read"),
        ("2025-01-06 01:00 CET", "name the zone"),
        ("10:30", "cannot read"),
    ],
)
def test_a_time_that_is_not_sure_is_refused(text, cause):
    with pytest.raises(BadInput, match=cause):
        decoder_of(build_config({"events": {"time": "t"}}))({"t": text})


@pytest.mark.parametrize("pattern", ["yyyy-MM-dd", "%Q", "%Y %Y"])
def test_a_wrong_pattern_is_refused_at_once(pattern):
    with pytest.raises(ConfigError, match=r"events\.time_format should be epoch, serial or"):
        build_config({"events": {"time_format": pattern}})
