import gzip
import json
import sys
from contextlib import closing

import pytest

from streamgen.core.errors import BadInput, ConfigError
from streamgen.files import EventFile
from streamgen.pipeline.config.settings import build_config
from streamgen.pipeline.formats import otlp
from tests.pipeline.formats.exports import as_json, as_protobuf, point, requests

EXPORTS = list(requests(3))
OTLP = b"".join(as_json(export) + b"\n" for export in EXPORTS)
POINTS = b"".join(point("cpu", {"host": "a"}, {"idle": 9.5 + n}, n) + b"\n" for n in range(3))


@pytest.fixture
def read(tmp_path):
    def records(content, **events):
        (path := tmp_path / "metrics").write_bytes(content)
        with closing(EventFile(path, build_config({"events": events}))) as file:
            return list(file.reader.records())

    return records


def test_otlp_files_hold_the_events_of_a_topic(read):
    events = [event for export in EXPORTS for event in otlp.read_events(as_protobuf(export))]
    assert read(OTLP, format="otlp") == list(zip([1, 1, 2, 2, 3, 3], events, strict=True))
    indented = "\n".join(json.dumps(json.loads(line), indent=2) for line in OTLP.splitlines())
    assert [event for _, event in read(gzip.compress(indented.encode()), format="otlp")] == events


def test_a_bad_line_costs_only_itself_and_a_string_may_span_lines(read):
    text = b'# DML\r\nm v=1 1\r\nm s="cut 2\nm v=3 3\nm s="a\n\n# b" 4\nm v=x 5\nm s="cut\nm v=6 6'
    found = [
        (line, "bad" if isinstance(event, BadInput) else event.get("m.v") or event["m.s"])
        for line, event in read(text, format="line-protocol")
    ]
    expected = [(2, 1), (3, "bad"), (4, 3), (5, "a\n\n# b"), (8, "bad"), (9, "bad"), (10, 6)]
    assert found == expected


@pytest.mark.parametrize(
    ("content", "given", "reason"),
    [
        (POINTS, "json", "line protocol: pass --format line-protocol"),
        (POINTS, "otlp", "pass --format line-protocol"),
        (OTLP, "json", "pass --format otlp"),
        (OTLP, "line-protocol", "pass --format otlp"),
        (b'{"v": 1}\n', "line-protocol", "pass --format json"),
        (b'{"v": 1}\n', "otlp", "no record of it is OTLP; line 1: .* holds no metric"),
        (b"t,v\n1,2\n", "line-protocol", "no record of it is line protocol"),
        (b'{"resourceSpans": []}\n', "otlp", "traces or logs"),
        (as_protobuf(EXPORTS[0]), "otlp", "only as JSON"),
        (b"\0\0\1\0" + as_protobuf(EXPORTS[0]), "otlp", "only as JSON"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_file_of_another_format_is_refused(read, content, given, reason):
    with pytest.raises(BadInput, match=reason):
        read(content, format=given)


def test_what_only_resembles_metrics_is_read_as_before(read):
    assert len(read(OTLP, unwrap="resourceMetrics.scopeMetrics.metrics")) == 3
    assert len(read(b"Run n=3\nt,v\n1,2\n2,3\n3,4\n")) == 3
    assert read(b"", format="otlp") == read(b"# none yet\n", format="line-protocol") == []


def test_a_missing_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, otlp.__name__, None)
    with pytest.raises(ConfigError, match="needs the otlp extra"):
        read(OTLP, format="otlp")
