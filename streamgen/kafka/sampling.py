"""A look at the input's latest events, to catch settings that do not fit them."""

import difflib
import time
from collections import defaultdict
from contextlib import closing, suppress

from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.values import flatten
from streamgen.kafka.clients.interface import Client, Partition, Record
from streamgen.kafka.names import kafka_settings
from streamgen.kafka.payload import parser
from streamgen.pipeline.config import PipelineConfig
from streamgen.pipeline.events import as_text

_RECORDS_A_PARTITION = 100
_SECONDS = 5.0


def latest_records(client: Client, partitions: list[Partition]) -> list[tuple[int, Record]]:
    """Return the last few records of each partition, each with its partition's number."""
    first, end = client.first_offsets(partitions), client.end_offsets(partitions)
    filled = [partition for partition in partitions if first[partition] < end[partition]]
    if not filled:
        return []
    sample = []
    with closing(client.reader()) as reader:
        for partition in filled:
            reader.start(partition, max(first[partition], end[partition] - _RECORDS_A_PARTITION))
        deadline = time.monotonic() + _SECONDS  # an open transaction can hold the end back
        while time.monotonic() < deadline and any(reader.position(at) < end[at] for at in filled):
            for at, records in reader.poll(0.05, 1_000).items():
                sample += [(at.number, record) for record in records if record[0] < end[at]]
    return sample


def check_fields(config: PipelineConfig, sample: list[tuple[int, Record]]) -> None:
    """Refuse a key or time field that no event has, and a false `input_is_keyed`."""
    kafka, key_field = kafka_settings(config), config.events.key
    parse = parser(kafka.schema_registry)
    names: dict[str, None] = {}
    homes = defaultdict(set)
    for number, (_, _, value, _) in sample:
        with suppress(BadInput):
            fields = flatten(parse(value or b""))
            names |= dict.fromkeys(fields)
            homes[as_text(fields.get(key_field))].add(number)
    for setting, name in (("key", key_field), ("time", config.events.time)):
        if names and name is not None and name not in names:
            likely = difflib.get_close_matches(name, names) or list(names)[:10]
            raise ConfigError(
                f"events.{setting}: none of the latest events in {kafka.input} has a field "
                f"{name!r}; they have {', '.join(map(repr, likely))}"
            )
    spread = [key for key, numbers in homes.items() if key is not None and len(numbers) > 1]
    if kafka.input_is_keyed and spread:
        raise ConfigError(
            f"kafka.input_is_keyed is set, but events of {spread[0]!r} are in several partitions "
            f"of {kafka.input}, so it would get several models: remove that setting"
        )
