"""A detector of format version 2, which stored each array beside the names of its members."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from streamgen.anomaly.driver.columns import Columns
from streamgen.anomaly.driver.layout import LEARNED
from streamgen.anomaly.engine.evidence import DISTANCE, DRIFT, PAST_OF
from streamgen.core import structs
from streamgen.robust.discovery.migration import migrate_cycles

_NEWER = frozenset({"seasonalities", "presences", "plains", "bursts"})


def migrate_arrays(old: dict[str, Any], time: Hashable | None) -> dict[str, Any]:
    """Return a detector's state as today's release stores it."""
    layout = Columns.of(time, old["numbers"], old["categories"]).layout
    block, cycles = layout.new_block(), []
    was = {name: structs.read(own, version=1) for name, own in old["arrays"].items()}
    new = {name: layout.array(block, name) for name in LEARNED}
    # Each subject had a past for every test, though the whole event uses only three.
    pasts, subjects = was["subjects"]["pasts"], was.pop("subjects")
    with np.errstate(all="ignore"):
        structs.convert(subjects["episode"], new["subjects"]["episode"])
        for test, at in enumerate(PAST_OF):
            own = slice(-1, None) if DISTANCE <= test <= DRIFT else slice(-1)
            structs.convert(pasts[own, test], new["subjects"]["pasts"][own, at])
        for name in new.keys() - _NEWER - {"subjects"}:
            if new[name].size:
                if was[name].shape != new[name].shape:
                    raise ValueError("an array does not match the model's fields")
                structs.convert(was[name], new[name])
        clock = new["key"][0]["clock"]
        for known, own in zip(new["seasonalities"], was.get("cycles", ()), strict=True):
            store = migrate_cycles(own, known, clock["time"], clock["pace"])
            cycles.append(None if store is None else store.tobytes())
    return old | layout.dump(block) | {"cycles": cycles}
