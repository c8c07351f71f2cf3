"""The file transport."""

from streamgen.files.atomic import refuse_overwriting, replacing
from streamgen.files.options import ReadOptions
from streamgen.files.reading import EventFile

__all__ = ["EventFile", "ReadOptions", "refuse_overwriting", "replacing"]
