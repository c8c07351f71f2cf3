"""`streamgen incidents` on a file."""

import gzip
import json

import pytest
from typer.testing import CliRunner

from streamgen.cli import app
from streamgen.core.errors import StreamgenError
from tests.notify.support import change


def on(day):
    return dict.fromkeys(("start", "end", "time"), f"{day}T09:00:00+00:00")


CHANGES = [
    change("last"),
    change("lasting", **on("2024-01-01") | {"end": None}),
    change("early", "accepted", **on("2025-01-02")),
    change("untimed", "resolved", start=None, end=None, time=None, key=None),
    change("future", "resolved", **on("2999-01-01")),
    change("last", "resolved", key="[red]\x1b[2J\n"),
]


def listed(path, *flags):
    arguments = ["incidents", str(path), *flags]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.splitlines()


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "incidents.jsonl"
    path.write_text("".join(json.dumps(one) + "\n" for one in CHANGES))
    return path


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "lasting early last future untimed"),
        ("--since 12h", "lasting last future untimed"),
        ("--since 5d", "lasting early last future untimed"),
        ("--since 2025-01-07", "lasting future untimed"),
        ("--open", "lasting"),
    ],
)
def test_since_counts_back_from_the_files_latest_change(file, flags, expected):
    lines = listed(file, "--json", *flags.split())
    assert [json.loads(line)["id"] for line in lines] == expected.split()


def test_the_table_has_one_line_for_each_incident_and_shows_keys_as_text(file):
    zipped = file.with_suffix(".jsonl.gz")
    zipped.write_bytes(gzip.compress(file.read_bytes()))
    message = CHANGES[0]["message"]
    assert listed(zipped, "--since", "12h") == [
        "ID       STATUS    SEVERITY  START (UTC)          LASTED  KEY             MESSAGE",
        f"lasting  open      critical  2024-01-01 09:00:00  -       pump-lasting    {message}",
        f"last     resolved  critical  2025-01-06 09:10:00  30 min  [red]\\x1b[2J\\n  {message}",
        f"future   resolved  critical  2999-01-01 09:00:00  0 s     pump-future     {message}",
        f"untimed  resolved  critical  -                    -       -               {message}",
    ]


def test_what_cannot_be_listed_is_named(file):
    with pytest.raises(StreamgenError, match="--since should be"):
        listed(file, "--since", "yesterday")
    with pytest.raises(StreamgenError, match=r"cannot read .*: No such file"):
        listed(file.with_name("missing"))
    file.write_text('\n{"key": "a", "p_value": 1}\n')
    with pytest.raises(StreamgenError, match=r"line 2 of .* is not an incident"):
        listed(file)
    file.write_text("")
    assert listed(file, "--since", "1h") == []


def test_warnings_can_be_left_out(tmp_path):
    changes = [change("a", severity="warning"), change("b", severity="warning")]
    changes.append(change("b", "worsened", severity="critical"))
    (file := tmp_path / "two.jsonl").write_text("".join(f"{json.dumps(c)}\n" for c in changes))
    assert [line.split()[2] for line in listed(file)[1:]] == ["warning", "critical"]
    assert [line.split()[0] for line in listed(file, "--critical")[1:]] == ["b"]
