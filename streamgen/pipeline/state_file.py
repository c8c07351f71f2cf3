"""State files, and the settings that any stored state is tied to."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeAlias

from streamgen.core.errors import ConfigError, SnapshotError
from streamgen.core.storage.packing import pack, unpack
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.keys.silence import Reporter
from streamgen.pipeline.keys.table import Claim, Entry
from streamgen.pipeline.models.kinds import ModelStore
from streamgen.pipeline.operator import NO_TIME, Operator
from streamgen.pipeline.side_state import Item

Shape: TypeAlias = dict[str, Any]

_VERSION = 1
# Fields may come and go, so `ignore` and `fields` are free to change, like the thresholds.
_EVENT_SETTINGS = ("key", "time", "label", "timezone", "peers")


def state_shape(config: PipelineConfig, kind: ModelStore) -> Shape:
    """Return the settings that give stored models their meaning, by their dotted names."""
    shape = {f"model.{name}": value for name, value in kind.shape().items()}
    shape |= {f"events.{name}": getattr(config.events, name) for name in _EVENT_SETTINGS}
    shape["window.every"] = config.window and config.window.every
    plain: Shape = json.loads(json.dumps(shape, default=str))
    return {name: value for name, value in plain.items() if value is not None}


def check_shape(stored: Shape, present: Shape, holder: str, remedy: str) -> None:
    """Refuse state that was learned under other settings."""
    changes = [
        f"{name} was {_spelled(stored.get(name))} and is now {_spelled(present.get(name))}"
        for name in sorted(stored.keys() | present.keys())
        if stored.get(name) != present.get(name)
    ]
    if changes:
        raise ConfigError(
            f"{holder} was learned under other settings: {'; '.join(changes)}. "
            f"Change that back, or {remedy}"
        )


def _spelled(value: object) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)


def _moved(claims: dict[str | None, Claim], by: int) -> dict[str | None, Claim]:
    return {
        key: own._replace(since=own.since + by, last=own.last + by) for key, own in claims.items()
    }


class StoredModel(NamedTuple):
    """A key, the number of events that its model has learned, and the model's snapshot."""

    key: str | None
    seen: int
    snapshot: bytes


@dataclass
class StateFile:
    """Models, least recently seen first.

    An export from Kafka also says how far they have read: `offsets[topic][partition]`.
    `lasts` holds the position of each model's last event. It and `claims` count back from 0.
    `units` are those that a table's columns were converted to. `side` holds incidents and peers'
    priors, `windows` how far their time has come, and `watch` the silences' time and `rhythms`.
    """

    shape: Shape
    models: list[StoredModel]
    offsets: dict[str, dict[int, int]] = field(default_factory=dict)
    lasts: list[int] = field(default_factory=list)
    claims: dict[str | None, Claim] = field(default_factory=dict)
    units: dict[str, list[str]] = field(default_factory=dict)
    side: list[Item] = field(default_factory=list)
    windows: dict[str, Any] | None = None
    watch: dict[str, Any] | None = None
    rhythms: dict[str, Any] = field(default_factory=dict)
    #: For each partition of a repartition topic: which events before its offset are still to come.
    bookmarks: dict[int, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, operator: Operator, units: dict[str, list[str]] | None = None) -> Self:
        """Return all that the operator of a whole stream has learned."""
        table, now, time = operator.table, operator.state.position, operator.dump_time()
        entries = sorted(table.entries.items(), key=lambda item: item[1].last)
        models = [StoredModel(key, e.seen, operator.store.dump(e.model)) for key, e in entries]
        state = cls(state_shape(operator.config, operator.store), models, units=units or {})
        state.lasts = [entry.last - now for _, entry in entries]
        state.claims = _moved(table.claims, -now)
        state.side, state.windows = operator.state.side.dump(), time["clock"]
        if operator.watches_silence:  # or else the keys' reports went unheard
            state.watch = operator.state.watch.dump()
            state.rhythms = {
                key: (replace(own, last=-1).dump(), -1 if own.reported == own.last else None)
                for key, own in operator.state.watch.reporters.items()
            }
        return state

    def load_into(
        self,
        operator: Operator,
        position: int = 0,
        holder: str = "the state",
        other: str = "another state file",
    ) -> None:
        """Give it all to a new operator, which then stands at `position`."""
        shape, load = state_shape(operator.config, operator.store), operator.store.load
        check_shape(self.shape, shape, holder, f"start afresh with {other}")
        entries = {
            key: Entry(load(model), seen, position + last)
            for (key, seen, model), last in zip(self.models, self.lasts, strict=True)
        }
        operator.state.side.restore(self.side)
        operator.table.replace(entries, _moved(self.claims, position))
        operator.state.watch.reporters = {
            key: Reporter.restored(*own) for key, own in self.rhythms.items()
        }
        operator.restore_time(time := NO_TIME | {"clock": self.windows} | (self.watch or {}))
        operator.resume(position, time)
        operator.state.progress.closed = self.windows["closed"] if self.windows else None

    def to_bytes(self) -> bytes:
        """Return the contents of the file."""
        parts = {"shape": self.shape, "models": self.models, "offsets": self.offsets}
        claims = [(key, *claim) for key, claim in self.claims.items()]
        further: dict[str, Any] = {"lasts": self.lasts, "claims": claims, "units": self.units}
        further |= {"side": self.side, "windows": self.windows}
        further |= {"watch": self.watch, "rhythms": self.rhythms, "bookmarks": self.bookmarks}
        return pack({"state file": _VERSION, **parts, **further})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read the contents of a file. The snapshots are checked when they are loaded."""
        tree = unpack(data)
        if not isinstance(tree, dict) or "state file" not in tree:
            raise SnapshotError("this is not a state file; is it the snapshot of a single model?")
        if tree["state file"] != _VERSION:
            raise SnapshotError("the state file was written by a newer streamgen: upgrade")
        try:
            offsets = {
                topic: {int(number): int(offset) for number, offset in partitions.items()}
                for topic, partitions in tree["offsets"].items()
            }
            shape = {str(name): value for name, value in tree["shape"].items()}
            json.dumps(shape)
            models = [StoredModel(*model) for model in tree["models"]]
            lasts = list(map(int, tree.get("lasts", ())))
            if len(lasts) != len(models):
                lasts = list(range(-len(models), 0))
            claims = {key: Claim(*map(int, claim)) for key, *claim in tree.get("claims", ())}
            units = {name: list(map(str, own)) for name, own in tree.get("units", {}).items()}
            side = [(str(kind), name, data) for kind, name, data in tree.get("side", ())]
            state = cls(shape, models, offsets, lasts, claims, units, side, tree.get("windows"))
            state.watch = tree.get("watch") and dict(tree["watch"])
            state.rhythms = {k: (own, at) for k, (own, at) in tree.get("rhythms", {}).items()}
            state.bookmarks = dict(tree.get("bookmarks", {}))
        except (TypeError, ValueError, KeyError, AttributeError, OverflowError) as error:
            raise SnapshotError(f"the state file is malformed: {error}") from None
        for key, seen, snapshot in state.models:
            if not (isinstance(key, str | None) and type(seen) is int and type(snapshot) is bytes):
                raise SnapshotError("the state file is malformed: a model's entry is not valid")
        return state
