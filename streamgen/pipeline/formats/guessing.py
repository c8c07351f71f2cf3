"""Naming the format that input seems to be in, when it is not in the one that was set."""

import re
from codecs import BOM_UTF8
from typing import NamedTuple


class Guess(NamedTuple):
    """A format in words, and the value of `events.format` that reads it, if one does."""

    description: str
    format: str | None = None


FRAMED = Guess("Avro, Protobuf or JSON Schema in a schema registry's framing")
OTLP_JSON = Guess("OTLP metrics in JSON", "otlp")
OTLP_PROTOBUF = Guess("OTLP in protobuf", "otlp")
LINE_PROTOCOL = Guess("line protocol", "line-protocol")
JSON = Guess("plain JSON", "json")

_BYTES_SEEN = 4_096
_NAME = rb"(?:[^\s,=\\]|\\.)++"
_VALUE = rb'(?:"(?:[^"\\]|\\.)*+"?|-?[\d.][\d.eE+-]*+[iu]?|(?i:true|false|t|f))'
_POINT = rb"%s(?:,%s=%s)*+ %s=%s(?:,|(?: -?\d++)? *\r?(?:\n|\Z))" % (*[_NAME] * 4, _VALUE)
_SIGNS = {
    rb"\0.{5}": FRAMED,
    # Field 1 with its length, and in that the resource or a scope.
    rb"\n[\x80-\xff]{0,3}[\x01-\x7f](?:\n[\x80-\xff]{0,3}[\0-\x7f][\n\x10\x12]|\x12)": (
        OTLP_PROTOBUF
    ),
    rb'\s*\{\s*"resource(?:Metrics|_metrics)"': OTLP_JSON,
    rb'\s*\{\s*"resource(?:Spans|Logs)"': Guess("OTLP traces or logs"),
    rb'\s*(?:\[\s*)?\{\s*"': JSON,
    rb"Obj\x01": Guess("an Avro container file"),
    rb"\x1f\x8b": Guess("compressed with gzip"),
    rb"# (?:HELP|TYPE) ": Guess("Prometheus's text format"),
    rb"\s*+(?:#[^\n]*+\s*+)*+" + _POINT: LINE_PROTOCOL,
}


def guess_format(data: bytes) -> Guess | None:
    """Return the format whose start `data` has.

    >>> guess_format(b"cpu,host=a idle=97.5 1736121600").format
    'line-protocol'
    """
    start = data[:_BYTES_SEEN].removeprefix(BOM_UTF8)
    return next((guess for sign, guess in _SIGNS.items() if re.match(sign, start, re.DOTALL)), None)
