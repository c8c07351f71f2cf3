import gzip
import json
import tracemalloc
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamgen.core.errors import BadInput, ConfigError, StreamgenError
from streamgen.core.limits import MAX_EVENT_BYTES
from streamgen.core.values import read_value
from streamgen.files import EventFile, ReadOptions
from streamgen.pipeline.config.settings import build_config
from tests.pipeline.driver import decoder_of

START = datetime(2025, 1, 6, tzinfo=UTC)
HEADER = ["time", "pump", "flow", "mode"]
ROWS = [
    [START + timedelta(hours=7 * i), ["007", "7", "NA", "Zoë 泵"][i % 4], 950.25 + 9 * i, "run"]
    for i in range(40)
]
EVENTS = [(pump, at.timestamp(), {"flow": flow, "mode": mode}) for at, pump, flow, mode in ROWS]
RECORDS = [dict(zip(HEADER, [at.isoformat(), *rest], strict=True)) for at, *rest in ROWS]


def table(sep=",", time="%Y-%m-%d %H:%M:%S", number=str, header=HEADER, cell="{}"):
    rows = [header, *([at.strftime(time), pump, number(x), mode] for at, pump, x, mode in ROWS)]
    return "".join(sep.join(map(cell.format, row)) + "\n" for row in rows)


def european(thousands):
    return lambda x: f"{x:,}".translate({ord(","): thousands, ord("."): ","})


def with_line(text, at, line):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:at], line, *lines[at:]])


def read_records(path, config, options=None):
    with closing(EventFile(path, config, options)) as file:
        yield from file.reader.records()


@pytest.fixture
def read(tmp_path):
    """Return a file's events as models see them, and its faults by line."""

    def read(contents, events=None, name="data", **options):
        path = tmp_path / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        config = build_config({"events": events or {}})
        decoder, found, faults = decoder_of(config), [], {}
        for line, record in read_records(path, config, ReadOptions(**options)):
            if isinstance(record, BadInput):
                faults[line] = str(record)
            else:
                event = decoder(record)
                fields = {name.lower(): read_value(x) for name, x in event.fields.items()}
                found.append((event.key, event.time, fields))
        return found, faults

    return read


@pytest.fixture
def column(read):
    def column(cells, sep=";", **options):
        found, faults = read("".join(f"{cell}{sep}x\n" for cell in ["v", *cells]), **options)
        assert not faults
        return [fields["v"] for *_, fields in found]

    return column


PUMPS = {"key": "pump", "time": "time"}
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
SAVED_AS = {
    "clean": table(),
    "semicolons": table(";"),
    "tabs": table("\t"),
    "bars": table("|"),
    "spaces": table("  ", cell='"{}"'),
    "space after comma": table(", "),
    "quoted": table(cell='"{}"'),
    "decimal comma": table(";", number=european("")),
    "thousands points": table(";", number=european(".")),
    "thousands spaces": table(";", number=european("\u202f")),
    "thousands commas": table(number='"{:,}"'.format),
    "quoted decimal comma": table(number=european(""), cell='"{}"'),
    "currency": table(number='"${:,}"'.format),
    "unit": table(number="{} l/s".format),
    "byte-order mark": "\ufeff" + table(),
    "crlf": table().replace("\n", "\r\n"),
    "cr": table().replace("\n", "\r"),
    "no last line end": table().rstrip(),
    "title": "Pump readings, January\n\n" + table(),
    "padded title": "Pumps;;;\nExported;2025-02-01;;\n;;;\n" + table(";"),
    "group names": "where,,what,\n" + table(),
    "separator hint": "sep=;\n" + table(";"),
    "units": with_line(table(), 1, ",,l/s,\n"),
    "dashes for units": with_line(table(), 1, "-,-,-,-\n"),
    "a dash for the only unit": with_line(table(), 1, ",,-,\n"),
    "total": table() + "Total,,45030,\n",
    "empty rows": with_line(table(), 5, "\n  \n,,,\n") + "\n\n",
    "repeated header": with_line(table(), 9, "time,pump,flow,mode\n"),
    "trailing separator": table().replace("\n", ",\n"),
    "row numbers": "".join(f"{i or ''},{row}\n" for i, row in enumerate(table().splitlines())),
    "header case": table(header=[" Time ", "PUMP", "Flow ", "Mode"]),
    "decomposed accents": table().replace("ë", "e\u0308", 3),
    "day first": table(time="%d/%m/%Y %H:%M"),
    "month first": table(time="%m/%d/%Y %I:%M %p"),
    "dots": table(time="%d.%m.%y %H:%M"),
    "year first": table(time="%Y/%m/%d %H:%M"),
    "month name": table(";", time="%d %b %Y %H:%M"),
    "long month name": table(";", time="%A, %B %d, %Y %I:%M %p"),
    "web log": table(time="%d/%b/%Y:%H:%M:%S +0000"),
    "zone name": table(time="%Y-%m-%d %H:%M:%S UTC"),
    "compact": table(time="%Y%m%d%H%M%S"),
    "compact hours": table(time="%Y%m%d%H"),
    "json compact": "".join(
        json.dumps(record | {"time": int(f"{at:%Y%m%d%H%M}")}) + "\n"
        for record, (at, *_) in zip(RECORDS, ROWS, strict=True)
    ),
    "go": table(time="%Y-%m-%d %H:%M:%S +0000 WET"),
    "gzip": gzip.compress(table().encode()),
    "json lines": JSON_LINES,
    "json lines from windows": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "json names in capitals": JSON_LINES.replace('"pump"', '"Pump"'),
    "json gzip": gzip.compress(JSON_LINES.encode()),
    "json array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "parquet": pd.DataFrame(ROWS, columns=HEADER, index=[i * i for i in range(40)]).to_parquet(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_events(read, form):
    assert read(SAVED_AS[form], PUMPS) == (EVENTS, {})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("v\n1,5\n2,25\n", [{"v": 1.5}, {"v": 2.25}]),
        ("flow rate\n1.5\n2\n", [{"flow rate": 1.5}, {"flow rate": 2}]),
        ("a,b\nx;y,1\nx;z,2\n", [{"a": "x;y", "b": 1}, {"a": "x;z", "b": 2}]),
        ("a, kg;b\n1,5;2,5\n", [{"a, kg": 1.5, "b": 2.5}]),
        ("a b\n1.5 2\n3 4\n", [{"a": 1.5, "b": 2}, {"a": 3, "b": 4}]),
        ("a,b\nx,y\nz,w\n", [{"a": "x", "b": "y"}, {"a": "z", "b": "w"}]),
        ("Title\na,b\nx,y\nz,w\n", [{"a": "x", "b": "y"}, {"a": "z", "b": "w"}]),
        ("0,1\n1.5,2.5\n3,4\n", [{"0": 1.5, "1": 2.5}, {"0": 3, "1": 4}]),
        ("a,2024\n1,2\n3,4\n", [{"a": 1, "2024": 2}, {"a": 3, "2024": 4}]),
        ("[a],[b]\n1,2\n", [{"[a]": 1, "[b]": 2}]),
        ("a,b\nNA,\n1,2\n3,4\n", [{"a": None, "b": None}, {"a": 1, "b": 2}, {"a": 3, "b": 4}]),
        ('a,b\n"x\n""y""",1\n', [{"a": 'x\n"y"', "b": 1}]),
        ("a,b\ntotal,1\ntotal,2\n", [{"a": "total", "b": 1}, {"a": "total", "b": 2}]),
        ("Details,Values\nhost,flow\n" + "x,1\n" * 3, [{"host": "x", "flow": 1}] * 3),
        ("time,flow\n[s],l/s\n1,2\n3,4\n", [{"time": 1, "flow": 2}, {"time": 3, "flow": 4}]),
        ("# one, two, three\n# four\nt,v\n1,2\n3,4\n", [{"t": 1, "v": 2}, {"t": 3, "v": 4}]),
        ("# 2025-01-06\n# source\nv\n1\n2\n3\n", [{"v": 1}, {"v": 2}, {"v": 3}]),
        ("v,\n1.5,\n2.5,\n", [{"v": 1.5}, {"v": 2.5}]),
        ("v\nabout 1\n2\n3\n", [{"v": "about 1"}, {"v": 2}, {"v": 3}]),
        ("h,v\nx,FAULT\nx,2\nx,3\n", [{"h": "x", "v": v} for v in ("FAULT", 2, 3)]),
        (
            "h,v\ny,ERR\nx,2\nx,3\n",
            [{"h": "y", "v": "ERR"}, {"h": "x", "v": 2}, {"h": "x", "v": 3}],
        ),
        ("v\nERR\n2\n3\n4\n", [{"v": v} for v in ("ERR", 2, 3, 4)]),
        ("a,b\ninf,-inf\n1,2\n1,2\n", [{"a": None, "b": None}, *[{"a": 1, "b": 2}] * 2]),
        ("a,b\nft,lb\n1,2\n1,2\n", [{"a": 1, "b": 2}] * 2),
        ("a,b\n", []),
        ("", []),
        ("[]", []),
    ],
)
def test_small_and_odd_tables(read, text, expected):
    assert read(text) == ([(None, None, fields) for fields in expected], {})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "5,5"], [1234, 5.5]),
        (["1,234", "5.5"], [1234, 5.5]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["20,125", "19,500"], [20.125, 19.5]),
        (["1'234.5", "(7)", "\u22122", "12%", "1,23,456"], [1234.5, -7, -2, 12, 123456]),
        (["1,500E+03"], [1500]),
        (["1", "NA", "n/a", "-", "#DIV/0!", "null", ""], [1, *[None] * 6]),
        (["none", "some"] * 20, ["none", "some"] * 20),
        (["4G", "5G"] * 20, ["4G", "5G"] * 20),
        (["007", "7"] * 20, ["007", "7"] * 20),
        (["007", "012"] * 20, [7, 12] * 20),
    ],
)
def test_cells(column, cells, expected):
    assert column(cells) == expected


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([".", " ", "'", ""]))
def test_any_amount_in_european_spelling(tmp_path_factory, cents, thousands):
    path = tmp_path_factory.mktemp("amounts") / "amounts.csv"
    spelling = {ord(","): thousands, ord("."): ","}
    path.write_text("v;w\n" + "".join(f"{c / 100:,.2f};x\n".translate(spelling) for c in cents))
    assert [r["v"] for _, r in read_records(path, build_config({}))] == [c / 100 for c in cents]


def test_an_ambiguous_number_names_the_option_that_settles_it(column):
    with pytest.raises(ConfigError, match=r"'1\.234'.*--decimal"):
        column(["987", "1.234"])
    assert column(["987", "1.234"], decimal="comma") == [987, 1234]
    assert column(["987", "1.234"], decimal="point") == [987, 1.234]


def test_another_column_settles_the_decimal_mark(read):
    found, _ = read("a;b\n987;0,5\n1.234;1,5\n")
    assert [fields["a"] for *_, fields in found] == [987, 1234]


def test_an_ambiguous_date_names_the_option_that_settles_it(read):
    text, timed = "t,v\n01/02/2024,1\n01/03/2024,2\n", {"time": "t"}
    with pytest.raises(ConfigError, match=r"01/02/2024.*--date-order dmy or --date-order mdy"):
        read(text, timed)
    for order, month, day in [("dmy", 2, 1), ("mdy", 1, 2)]:
        found, _ = read(text, timed, date_order=order)
        assert found[0][1] == datetime(2024, month, day, tzinfo=UTC).timestamp()


def test_a_date_far_down_the_file_settles_the_order(read):
    found, _ = read("t,v\n" + "01/02/2024,1\n" * 5000 + "13/02/2024,1\n", {"time": "t"})
    assert found[0][1] == datetime(2024, 2, 1, tzinfo=UTC).timestamp()


def test_a_spreadsheets_days_are_not_taken_for_seconds(read):
    text = "t,v\n45663.0416666667,1\n"
    with pytest.raises(ConfigError, match="--time-format serial"):
        read(text, {"time": "t"})
    assert read(text, {"time": "t"}, time_format="serial")[0][0][1] == START.timestamp() + 3600


@pytest.mark.parametrize(
    "time", ["06.01.2025 10.30", "06.01.2025 10.30.00", "2025-01-06 10.30", "2025-01-06_10-30-00"]
)
def test_a_clock_without_colons_keeps_its_minutes(read, time):
    assert read(f"t;v\n{time};1\n", {"time": "t"})[0][0][1] == START.timestamp() + 10.5 * 3600


@pytest.mark.parametrize(
    "text", ["t,v\n2019,1\n2020,2\n", "t,v\n201901,1\n202001,2\n", '{"t": 2019}\n{"t": 2020}\n']
)
def test_bare_years_and_months_are_not_taken_for_seconds(read, text):
    found, _ = read(text, {"time": "t"})
    starts = [datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2019, 2020)]
    assert [time for _, time, _ in found] == starts
    assert read(text, {"time": "t"}, time_format="epoch")[0][0][1] in (2019, 201901)


def test_seconds_that_pass_through_the_years_stay_seconds(read):
    found, _ = read("t,v\n" + "".join(f"{t},1\n" for t in range(1900, 2200)), {"time": "t"})
    assert [time for _, time, _ in found] == list(range(1900, 2200))


def test_a_month_is_its_first_day(read):
    found, _ = read("t,v\nFeb 2025,1\n2025-02,2\n", {"time": "t"})
    assert [time for _, time, _ in found] == [datetime(2025, 2, 1, tzinfo=UTC).timestamp()] * 2


def test_a_named_field_shows_that_a_row_of_numbers_is_the_header(read):
    assert read("id,2024\na,1\nb,2\n", {"key": "id"})[0][0] == ("a", None, {"2024": 1})


def test_the_header_is_found_below_details_that_look_like_data(read):
    assert read("id,12\n\nid,v\na,1\nb,2\n", {"key": "id"})[0][0] == ("a", None, {"v": 1})


def test_half_a_character_in_an_array_spoils_only_its_own_event(read):
    found, faults = read('[{"k": "\\ud800"},\n{"k": "a"}]', {"key": "k"})
    assert (found, list(faults)) == ([("a", None, {})], [1])


def test_names_of_zones_are_never_dropped(read):
    text = "t,v\n2025-01-06 01:00 CET,1\nMon Jan 06 2025 01:00:00 GMT+0100 (Paris),1\n"
    found, _ = read(text, {"time": "t", "timezone": "Europe/Paris"})
    assert [time for _, time, _ in found] == [START.timestamp()] * 2
    assert "--timezone" in read(text, {"time": "t"})[1][2]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_names_the_option_that_settles_it(read, encoding):
    data = ("town,v\n" + "Zürich,1\n" * 5).encode(encoding)
    with pytest.raises(BadInput, match=r"not UTF-8.*--encoding"):
        read(data)
    assert read(data, encoding=encoding)[0][0][2] == {"town": "Zürich", "v": 1}


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (table(), b"2025-01-06,7\n", "2 cells"),
        (table(), b"2025-01-06,7,1,2,run\n", "5 cells"),
        (table(), b'2025-01-06,"7,1,run\n', "not closed"),
        (table(), b"12:30,7,1,run\n", "as a time"),
        (table(), b"2025-01-06,\xff,1,run\n", "not UTF-8"),
        (JSON_LINES, b'{"flow": \n', "not valid JSON"),
        (JSON_LINES, b"[1]\n", "JSON object"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_line_is_reported_and_spoils_no_other(read, text, line, cause):
    lines = text.encode().splitlines(keepends=True)
    found, faults = read(b"".join([*lines[:3], line, *lines[3:]]), PUMPS)
    assert found == EVENTS
    assert list(faults) == [4]
    assert cause in faults[4]


@pytest.mark.parametrize("form", ["gzip", "json array", "indented array"])
def test_a_file_cut_short_is_not_taken_for_whole(read, form):
    found, faults = read(SAVED_AS[form][:-1], PUMPS)
    assert found == EVENTS
    assert len(faults) == 1


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("1.5,2\n3,4\n", "no header"),
        ("2025-01-06,north,2\n2025-01-07,south,3\n", "no header"),
        ("1\n2\n3\n", "no header"),
        ("x;1,5;a\ny;2,5;b\n", "no header"),
        ("a,b,a\n1,2,3\n", "2 columns are named 'a'"),
        (",".join(f"c{i}" for i in range(2001)) + "\n", "limit is 2,000"),
        (b"PK\x03\x04rest", "save it as CSV"),
        (json.dumps({"data": RECORDS}), "inside 'data'"),
        (pd.DataFrame(RECORDS).to_json(), "one object of columns"),
        (json.dumps({"a": [1] * 50, "b": [2] * 50}), "one object of columns"),
        ("Title\n\nT °C,b\n1.5,2\n3.5,4\n".encode("cp1252"), "not UTF-8"),
        (SAVED_AS["parquet"][:-20], "damaged"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_rightly_is_refused(read, contents, cause):
    with pytest.raises(BadInput, match=cause):
        read(contents)


@pytest.mark.parametrize("text", [table(), JSON_LINES], ids=["csv", "json"])
def test_an_unknown_field_is_refused_with_the_nearest(read, text):
    with pytest.raises(ConfigError, match=r"--key.*no field 'pumps'.*Did you mean 'pump'"):
        read(text, {"key": "pumps"})


def test_a_json_field_may_be_nested_or_appear_late(read):
    late = '{"m": {"at": 5}}\n' * 2000 + '{"m": {"id": "a", "at": "31/01/2024"}}\n'
    found, _ = read(late, {"key": "m.id", "time": "m.at"})
    assert found[-1][:2] == ("a", datetime(2024, 1, 31, tzinfo=UTC).timestamp())


def test_a_long_array_keeps_its_records_and_their_lines(tmp_path):
    path = tmp_path / "long.json"
    path.write_text(json.dumps([{"v": i, "s": "]},{"} for i in range(9000)], indent=1))
    expected = [(2 + 4 * i, {"v": i, "s": "]},{"}) for i in range(9000)]
    assert list(read_records(path, build_config({}))) == expected


@pytest.mark.parametrize(("indent", "line"), [(None, 1), (1, 8)])
def test_a_syntax_error_in_a_long_array_is_placed_and_not_blamed_on_size(read, indent, line):
    text = json.dumps([{"v": i, "s": "x" * 500} for i in range(5000)], indent=indent)
    found, faults = read(text.replace('"v": 1,', '"v": 1'))
    assert (len(found), list(faults)) == (1, [line])
    assert faults[line].startswith("not valid JSON after '{")
    assert """"v": 1': Expecting ',' delimiter; the rest of the file""" in faults[line]


@pytest.mark.parametrize("shift", range(48))
def test_an_array_on_one_line_is_read_wherever_a_chunk_ends(tmp_path, shift):
    records = [{"s": "x" * (65_480 + shift)}, {"a": -float("inf"), "b": "😀", "c": -1.5e-30}]
    path = tmp_path / "long.json"
    path.write_text(json.dumps(records))
    assert [record for _, record in read_records(path, build_config({}))] == records


def test_parquet_types_become_those_of_json(read):
    frame = pd.DataFrame({"t": [pd.Timestamp("2025-01-06 01:00:00.000000001", tz="Europe/Paris")]})
    frame = frame.assign(price=[Decimal("1.10")], m=[{"cpu": 0.5}], kind=pd.Categorical(["a"]))
    fields = {"price": 1.1, "m.cpu": 0.5, "kind": "a"}
    assert read(frame.to_parquet(), {"time": "t"}) == ([(None, START.timestamp(), fields)], {})


@pytest.mark.parametrize(
    ("before", "filler", "after", "good"),
    [
        (b"a,b\n1,2\n3,", b"x", b"\n5,6\n", 2),
        (b'{"a": 1}\n{"a": "', b"x", b'"}\n{"a": 3}\n', 2),
        (b'[{"a": 1}, {"a": "', b"x", b'"}]', 1),
    ],
)
def test_a_huge_line_is_refused_without_being_held(read, before, filler, after, good):
    bomb = gzip.compress(before + filler * (64 * MAX_EVENT_BYTES) + after, 1)
    tracemalloc.start()
    found, faults = read(bomb)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == good
    assert ["limit" in fault for fault in faults.values()] == [True]
    assert peak < 12 * MAX_EVENT_BYTES


def test_parquet_may_be_gzipped_under_any_name(read):
    assert read(gzip.compress(pd.DataFrame({"a": [1]}).to_parquet())) == (
        [(None, None, {"a": 1})],
        {},
    )


def test_a_huge_parquet_cell_is_refused(read):
    cells = ["x"] * 9 + ["x" * 2 * MAX_EVENT_BYTES]
    found, faults = read(pd.DataFrame({"s": cells}).to_parquet())
    assert (len(found), list(faults)) == (9, [10])


@given(st.sampled_from(sorted(SAVED_AS)), st.integers(0, 300), st.binary(max_size=6))
def test_damage_never_causes_a_crash(tmp_path_factory, form, at, noise):
    data = SAVED_AS[form].encode() if isinstance(SAVED_AS[form], str) else SAVED_AS[form]
    path = tmp_path_factory.mktemp("damage") / "data"
    path.write_bytes(data[:at] + noise + data[at + 3 :])
    try:
        records = list(read_records(path, build_config({"events": PUMPS})))
    except StreamgenError:
        return
    assert all(isinstance(record, dict | BadInput) for _, record in records)
