"""The file transport."""

from streamgen.files.atomic import refuse_overwriting, replacing
from streamgen.files.options import ReadOptions
from streamgen.files.reading import EventFile, read_records

__all__ = [
    "EventFile",
    "ReadOptions",
    "read_records",
    "refuse_overwriting",
    "replacing",
]
