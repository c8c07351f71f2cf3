"""The file transport."""

from streamgen.files.atomic import replacing
from streamgen.files.options import ReadOptions
from streamgen.files.reading import read_records

__all__ = ["ReadOptions", "read_records", "replacing"]
