"""What an entity's model expects next."""

from typing import Any

from streamgen.core.errors import BadInput
from streamgen.dashboard.state.entity import Entity

_FEWEST_STEPS, _MOST_STEPS = 12, 96


def forecast(entity: Entity | None, model: Any) -> dict[str, Any] | None:
    """Return the charted fields' values and 95% ranges for the next events, if `model` can say.

    Each field has the cycles that it rests on too, in words.
    """
    if entity is None or entity.unit != "time" or not hasattr(model, "predict_ahead"):
        return None
    if not (pace := entity.history.pace()):
        return None
    steps = min(max(entity.events // 8, _FEWEST_STEPS), _MOST_STEPS)
    places = [entity.x + step * pace for step in range(1, steps + 1)]
    try:
        ahead = model.predict_ahead([x / 1000 for x in places])
    except BadInput:  # past the end of the calendar
        return None
    cycles = model.cycles() if hasattr(model, "cycles") else {}
    fields = [
        {"name": name, "cycles": [*map(str, cycles.get(name, ()))]}
        | {end: [getattr(at[name], end) for at in ahead] for end in ("expected", "low", "high")}
        for name in list(entity.history.fields)
        # A model knows a window's share, such as status=500, only on another scale.
        if name in ahead[0] and not (entity.has_windows and "=" in name)
    ]
    return {"x": places, "fields": fields} if fields else None
