"""A file of JSON Lines a batch at a time, for speed."""

from collections.abc import Iterator
from itertools import islice

from streamgen.files.read.event_file import EventFile
from streamgen.files.read.json_records import parse_lines
from streamgen.files.read.objects import Objects
from streamgen.files.read.source import Line, NumberedRecord
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.batches import Batch, BatchDecoder, takes_batches

_MOST_LINES, _STRIDE, _MOST_CHARACTERS = 2_048, 64, 4 << 20


class LineBatches:
    """Lines with their columns, or with None where they must be read one by one."""

    def __init__(self, file: EventFile, reader: Objects, config: PipelineConfig) -> None:
        self._source, self._reader = file.source, reader
        self._decoder = BatchDecoder(config, reader.settle_time)

    @staticmethod
    def of(file: EventFile, config: PipelineConfig) -> "LineBatches | None":
        """A live pipe has none, as each of its lines must be answered at once."""
        reader = file.reader
        if isinstance(reader, Objects) and reader.description == "JSON Lines":
            is_plain = file.source.fully_visible and not reader.must_flatten
            return LineBatches(file, reader, config) if is_plain and takes_batches(config) else None
        return None

    def batches(self, preview: bool = False) -> Iterator[tuple[list[Line], Batch | None]]:
        """A preview has only the keys and the times."""
        rest = self._source.lines(preview)
        while lines := _take(rest):
            yield lines, self._decoder.decode([text for _, text in lines], not preview)

    def records(self, lines: list[Line]) -> Iterator[NumberedRecord]:
        return self._reader.settled(parse_lines(lines, self._source.limit))


def _take(rest: Iterator[Line]) -> list[Line]:
    lines: list[Line] = []
    size = 0
    while len(lines) < _MOST_LINES and size < _MOST_CHARACTERS:
        if not (more := list(islice(rest, _STRIDE))):
            break
        lines += more
        size += sum([len(text) for _, text in more if type(text) is str])
    return lines
