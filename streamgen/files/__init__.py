"""The file transport."""

from streamgen.files.atomic import refuse_overwriting, replacing
from streamgen.files.options import ReadOptions
from streamgen.files.reading import EventFile, read_records
from streamgen.files.writing import open_results

__all__ = [
    "EventFile",
    "ReadOptions",
    "open_results",
    "read_records",
    "refuse_overwriting",
    "replacing",
]
