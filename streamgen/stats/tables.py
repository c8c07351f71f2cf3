"""A model's parameters as a small table, for a notebook."""

from html import escape
from itertools import islice
from typing import Any

from streamgen.core.errors import BadInput

_PARAMETERS = (
    *("classes", "weights", "centers", "mean", "variance", "p", "rate", "probabilities"),
    *("map", "noise_variance"),
)
_MOST_ENTRIES = 8


def as_html(model: Any) -> str:
    rows = {"samples": model.n_samples}
    for name in _PARAMETERS if model.n_samples or model._has_prior else ():
        try:
            rows[name] = getattr(model, name)
        except (AttributeError, BadInput):  # it has no such parameter, or none yet
            continue
    cells = "".join(f"<tr><th>{name}</th><td>{_cell(own)}</td></tr>" for name, own in rows.items())
    return f"<table><caption>{type(model).__name__}</caption>{cells}</table>"


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        shown = islice(value.items(), _MOST_ENTRIES)
        entries = [f"{escape(str(name)[:40])}: {_cell(own)}" for name, own in shown]
        entries += [f"and {len(value) - len(entries):,} more"] * (len(value) > len(entries))
        is_nested = any(isinstance(own, dict) for own in value.values())
        return ("<br>" if is_nested else ", ").join(entries)
    return f"{value:,.5g}" if isinstance(value, float) else escape(str(value)[:200])
