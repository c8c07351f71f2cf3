"""A file's records, with their line numbers, whatever its format."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from pathlib import Path

from streamgen.core.errors import BadInput, ConfigError, StreamgenError
from streamgen.core.limits import MAX_EVENT_BYTES, MAX_WRAPPER_BYTES
from streamgen.files.read.json_records import read_json_document, read_json_lines, spans_lines
from streamgen.files.read.logs import TIME_NAMES, has_columns, is_named_log, log_format, read_log
from streamgen.files.read.metrics import MetricFile, refuse_other_format
from streamgen.files.read.names import roles, unknown_field
from streamgen.files.read.objects import Objects, each_record, unwrapped
from streamgen.files.read.options import ReadOptions
from streamgen.files.read.source import DAMAGE, Line, Run, Source, Undecodable
from streamgen.files.read.table.delimited import DelimitedReader
from streamgen.files.read.table.layout import find_layout
from streamgen.files.read.wrappers import refuse_wrapped
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.decoding import batch_size
from streamgen.pipeline.events.named_fields import covers, named_fields

_HEAD_LINES, _HEAD_CHARACTERS = 2_000, 2 << 20
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a spreadsheet's workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet's workbook; save it as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"BZh9": "compressed with bzip2; unpack it, or use gzip",
}


def log_time(path: Path, has_windows: bool) -> str | None:
    """Return the field that holds the time in a log, which then needs no setting.

    JSON counts as a log only if it is named as one, and windows cannot do without a time.
    """
    if not path.is_file():
        return None
    with suppress(StreamgenError), closing(EventFile(path, PipelineConfig())) as file:
        is_json = file.reader.description == "JSON Lines" and is_named_log(path.name)
        if file.reader.description.endswith(("log", "logfmt")) or (is_json and has_windows):
            return next((name for name in TIME_NAMES if name in file.reader.fields), None)
    return None


def _is_table(lines: list[str]) -> bool:
    """Say whether the first lines have several columns, or a single word each."""
    return has_columns(lines, ",;\t") or " " not in "".join(lines[:10])


class EventFile:
    """An open file of events, whose format is known and which has its key, time and label.

    A field that differs only in case or spaces from one in the settings, or in `known`, takes
    that name. `required` are further fields that it must have, each after the flag that names it.
    """

    def __init__(
        self,
        path: Path,
        config: PipelineConfig,
        options: ReadOptions | None = None,
        known: Iterable[str] = (),
        required: Iterable[tuple[str, str]] = (),
        opener: Callable[..., Source] = Source,
    ) -> None:
        self._config, self._options = config, options or ReadOptions()
        self._wanted = [*(name for _, name in named_fields(config)), *known]
        is_batched = config.events.unwrap is not None or config.events.format == "otlp"
        limit = MAX_WRAPPER_BYTES if is_batched else MAX_EVENT_BYTES
        #: With a format of metrics, the file's own records.
        self.metrics: MetricFile | None = None
        self.source = opener(path, self._options.encoding, limit, batch_size(config))
        self.fraction_read = self.source.fraction_read
        try:
            self.reader = self._open()
            for name, role in roles(config).items():
                self._require(f"--{role}", name)
            for flag, name in required:
                self._require(flag, name)
        except BaseException as error:
            self.close()
            if isinstance(error, BadInput):
                raise BadInput(f"{self.source.name}: {error}") from None
            raise

    def close(self) -> None:
        self.source.close()

    def _require(self, flag: str, name: str) -> None:
        """Refuse a field that the file does not have. A file with no events lacks nothing."""
        reader = self.reader
        if not reader.fields or name in reader.fields:
            return
        if flag == "--ignore":
            # In a live pipe the field may be still to come, and its absence does no harm.
            may_come = isinstance(reader, Objects) and not self.source.fully_visible
            if may_come or any(covers(name, field) for field in reader.fields):
                return
        elif any(covers(name, field) for field in reader.fields):
            raise ConfigError(f"{flag}: {name!r} holds several fields; name one, as in {name}.id")
        if not (isinstance(reader, Objects) and reader.appears_later(name)):
            raise unknown_field(flag, name, reader.fields, self.source.name)

    def _open(self) -> DelimitedReader | Objects:
        self.source.wait_for_more()
        while (reader := self._recognise(last_chance=False)) is None:
            if not self.source.wait_for_more():
                return self._recognise(last_chance=True) or self._json("empty", read_json_lines)
        return reader

    def _recognise(self, last_chance: bool) -> DelimitedReader | Objects | None:
        """Return the reader for this format, or None if too little has arrived to tell."""
        source, magic = self.source, self.source.first_bytes()
        events = self._config.events
        if magic.startswith(b"PAR1") and not magic[4:5].isalnum() and magic[4:5] not in b",;\n":
            if events.format != "json":
                raise BadInput(f"this is Parquet, not {events.format}: pass --format json")
            return self._parquet()
        for signature, kind in _OTHER_FORMATS.items():
            if magic.startswith(signature):
                raise BadInput(f"this is {kind}")
        start = self._first_text()
        if events.format != "json":
            return self._metrics(start) if last_chance or self._has_a_line() else None
        if spans_lines(start):
            return self._json("JSON", read_json_document)
        head = self._head()
        texts = [text.lstrip() for _, text in head[:20] if isinstance(text, str) and text.strip()]
        named_json = _JSON_SUFFIXES.intersection(map(str.lower, source.path.suffixes[-2:]))
        objects = sum(text.startswith("{") for text in texts)
        if head and (named_json or start.lstrip()[:1] == "{" or objects >= max(len(texts) / 2, 1)):
            return self._json("JSON Lines", read_json_lines)
        if not any(isinstance(text, BadInput) or text.strip() for _, text in head):
            return None
        first = next(text for _, text in head if isinstance(text, BadInput) or text.strip())
        if isinstance(first, BadInput):
            raise first
        if self._config.events.unwrap is not None:
            raise ConfigError(f"--unwrap: {source.name} is a table, with nothing nested in it")
        lines = [text for _, text in head if isinstance(text, str) and text.strip()]
        if found := log_format(lines, source.name):
            return self._objects(found[0], partial(read_log, found[1]))
        if is_named_log(source.name) and not (self._options.delimiter or _is_table(lines)):
            raise BadInput(
                "its lines do not start with an ISO, syslog or access log's time, and are not JSON "
                "or logfmt. For a table, pass --delimiter. For any other log, pass JSON Lines with "
                "a message, such as those of: jq -Rc '{message: .}'"
            )
        layout = find_layout(head, self._options.delimiter, roles(self._config))
        # A line that cannot be decoded, with nothing but a title above it, may be the header.
        below = (text for n, text in head if n > layout.header_line and str(text).strip())
        if isinstance(first := next(below, ""), Undecodable):
            raise first
        if not layout.has_data and not last_chance:
            return None
        return DelimitedReader(source, layout, head, self._config, self._options, self._wanted)

    def _first_text(self) -> str:
        start = ""
        with suppress(*DAMAGE), self.source.text(preview=True) as text:
            start = text.read(4096)
        events = self._config.events
        refuse_other_format(start, events.format, events.unwrap is not None)
        if start.startswith(("\udcff\udcfe", "\udcfe\udcff")) or "\0" in start[:2]:
            raise self.source.wrong_encoding()
        return start

    def _head(self) -> list[Line]:
        head: list[Line] = []
        size = 0
        for line in self.source.lines(preview=True):
            head.append(line)
            size += len(line[1]) if isinstance(line[1], str) else 0
            is_overlong = isinstance(line[1], BadInput) and not isinstance(line[1], Undecodable)
            if len(head) == _HEAD_LINES or size > _HEAD_CHARACTERS or is_overlong:
                break
        # One such line is a bad line. More are a file in another encoding.
        foreign = [number for number, text in head if isinstance(text, Undecodable)]
        if len(foreign) > 2:
            raise BadInput(f"line {foreign[0]}: {self.source.wrong_encoding()}")
        return head

    def _json(self, description: str, read: Callable[[Source, bool], Iterator[Run]]) -> Objects:
        if self.source.fully_visible:  # in a live pipe, more events may follow
            events = unwrapped(read(self.source, True), self._config)
            refuse_wrapped(each_record(events), self._config.events.unwrap)
        return self._objects(description, read)

    def _objects(self, description: str, read: Callable[[Source, bool], Iterator[Run]]) -> Objects:
        return Objects(
            description, partial(read, self.source), self._config, self._options, self._wanted
        )

    def _has_a_line(self) -> bool:
        return any(str(text).strip() for _, text in self._head())

    def _metrics(self, start: str) -> Objects:
        self.metrics = file = MetricFile(self.source, self._config.events.format, start)
        reader = Objects(file.description, file.events, self._config, self._options, self._wanted)
        if not reader.fields and self.source.fully_visible:
            # The file is of another kind, and a fault for each of its lines would not say so.
            for line, fault in islice(each_record(file.events(preview=True)), 1):
                raise BadInput(f"no record of it is {file.description}; line {line}: {fault}")
        return reader

    def _parquet(self) -> Objects:
        # Late, as pyarrow is an extra and slow to load.
        from streamgen.files.read.parquet import ParquetReader

        parquet = ParquetReader(self.source)
        self.fraction_read = lambda: parquet.fraction_read
        return Objects(
            "Parquet", parquet.read, self._config, self._options, self._wanted, parquet.tables
        )
