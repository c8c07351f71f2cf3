"""The file transport."""

from streamgen.files.read.event_file import EventFile
from streamgen.files.read.options import ReadOptions
from streamgen.files.write.atomic import refuse_overwriting, replacing

__all__ = ["EventFile", "ReadOptions", "refuse_overwriting", "replacing"]
