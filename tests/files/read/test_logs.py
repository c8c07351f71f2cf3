"""Logs as programs write them."""

import gzip
import json
import os
from contextlib import closing
from datetime import UTC, datetime

import pytest

from streamgen.cli.commands.flags import SettingFlags
from streamgen.core.errors import BadInput
from streamgen.files import EventFile
from tests.pipeline.driver import decoder_of

NOON = datetime(2025, 1, 6, 12, 0, 1, tzinfo=UTC).timestamp()
TRACE = "java.io.IOException: gone\n\tat a.B.c(B.java:7)\nCaused by: more"


@pytest.fixture
def read(tmp_path):
    """Return a log's events as (time, messages, other fields), with no setting given."""

    def read(text, name="app.log", written=NOON + 60):
        data, path = text.encode(), tmp_path / name
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        os.utime(path, (written, written))
        config = SettingFlags().configure(None, file=path)
        with closing(EventFile(path, config)) as file:
            events = map(decoder_of(config), (record for _, record in file.reader.records()))
            return [(event.time, event.texts, event.fields) for event in events]

    return read


@pytest.mark.parametrize("name", ["app.log", "app.log.1.gz", "messages"])
@pytest.mark.parametrize(
    ("start", "after", "fields"),
    [
        ("2025-01-06T12:00:01Z", 0, {}),
        ("2025-01-06 12:00:01,250", 0.25, {}),
        ("[2025-01-06 13:00:01.5 +0100]", 0.5, {}),
        ("\x1b[2m2025-01-06\xa012:00:01\x1b[0m", 0, {}),
        ("2025-01-06 13:00:01+01", 0, {}),
        ("2025-01-06 12:00:01,", 0, {}),
        ("2025-01-06 12:00:01.25|", 0.25, {}),
        ("2025/01/06 12:00:01", 0, {}),
        ("2025-01-06 12:00:01.000 UTC", 0, {}),
        ("Jan  6 12:00:01 web sshd[7]:", 0, {"host": "web", "program": "sshd"}),
        ("2025-01-06T12:00:01+00:00 web cron[7]:", 0, {"host": "web", "program": "cron"}),
        ("[Mon Jan 06 12:00:01 2025]", 0, {}),
    ],
)
def test_a_line_that_starts_with_a_time(read, name, start, after, fields):
    expected = NOON + after, {"message": "paid 7, at last"}, fields
    assert read(f"{start} paid 7, at last\r\n" * 3, name) == [expected] * 3


def test_syslog_s_year_turns(read):
    (old, _, _), (new, _, _) = read("Dec 31 23:59:59 a b: last\nJan  1 00:00:00 a b: first\n")
    assert (new - old, datetime.fromtimestamp(new, UTC).year) == (1, 2025)


def test_a_stack_trace_belongs_to_the_line_above_it(read):
    start = "2025-01-06T12:00:01Z"
    first, second = read(f"\tat cut.Off(A:1)\n{start} ERROR it broke\n{TRACE}\n\n{start} INFO fine")
    assert first[1:] == ({"message": f"ERROR it broke\n{TRACE}"}, {"level": "ERROR"})
    assert second[1:] == ({"message": "INFO fine"}, {"level": "INFO"})


def test_an_access_log(read):
    line = '10.0.0.7 - - [06/Jan/2025:07:00:01 -0500] "GET /a?b=1 HTTP/1.1" 503 12 "-" "curl/8"\n'
    assert read(line) == [(NOON, {"message": "GET /a?b=1 503"}, {"status": "503", "bytes": 12})]


def test_logfmt(read):
    ((time, texts, fields),) = read('ts=2025-01-06T12:00:01Z level=warn msg="a \\"b\\" c" n=7\n')
    assert (time, texts, fields["level"]) == (NOON, {"msg": 'a "b" c'}, "warn")


def test_logfmt_with_a_stray_word_or_a_stack_trace(read):
    start = "ts=2025-01-06T12:00:01Z"
    events = read(f'{start} msg=first\n{start} retry msg="it broke"\n{TRACE}\n')
    assert [texts for _, texts, _ in events] == [{"msg": "first"}, {"msg": f"it broke\n{TRACE}"}]


@pytest.mark.parametrize("order", [1, -1])
def test_a_web_server_s_errors_among_its_requests(read, order):
    request = '10.0.0.7, 10.0.0.8, 10.0.0.9 - - [06/Jan/2025:12:00:01 +0000] "GET /a HTTP/2" 502 1'
    events = read("\n".join([request, "2025/01/06 12:00:01 no upstream"][::order]))
    assert [texts["message"] for _, texts, _ in events] == ["GET /a 502", "no upstream"][::order]


@pytest.mark.parametrize("mark", ["\t", ", "])
def test_a_table_whose_rows_start_with_a_time_is_no_log(read, mark):
    rows = "when;host;load\n" + "2025-01-06 12:00:01;web;3\n" * 3
    assert [list(fields) for _, _, fields in read(rows.replace(";", mark))] == [
        ["when", "host", "load"]
    ] * 3


def test_json_and_tables_that_are_named_as_logs(read):
    assert read(json.dumps({"msg": "paid 7"}))[0][1] == {"msg": "paid 7"}
    assert [list(fields) for _, _, fields in read("a,b\n1,2\n3,4\n")] == [["a", "b"]] * 2


def test_another_shape_is_told_what_to_pass(read):
    with pytest.raises(BadInput, match=r"do not start with an ISO.*--delimiter.*jq"):
        read("I0106 12:00:01.5 main.go:7] starting up\nsomething else, entirely\n")
