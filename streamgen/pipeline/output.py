"""What a transport gets back from the operator, to store."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from streamgen.core.errors import BadInput
from streamgen.pipeline.keys.silence import Silence
from streamgen.pipeline.result_batches import Results


@dataclass
class Output:
    """All that one step has produced. Rows are those of the batch that is being run."""

    results: Results = field(default_factory=Results)
    #: The row of each result, unless it is a window's.
    rows: list[int] = field(default_factory=list)
    #: By a result's place here, the ranges of more fields than it has itself.
    charted: dict[int, Any] = field(default_factory=dict)
    #: The changes to incidents.
    changes: list[dict[str, Any]] = field(default_factory=list)
    #: The silences that opened an incident, with their origins; and every key that fell silent.
    silences: list[tuple[Silence, int]] = field(default_factory=list)
    silent_keys: list[str] = field(default_factory=list)
    #: The rows that get no result and go in no window, and why.
    refused: dict[int, BadInput] = field(default_factory=dict)
    #: The rows whose keys got a model, and the events of each key that there was no room for.
    admitted: list[int] = field(default_factory=list)
    unjudged: Counter[str | None] = field(default_factory=Counter)
    #: The number of events that went into windows.
    windowed: int = 0
