"""Which one value of a category accounts for most of a measure's departure."""

from scipy import special

from streamgen.pipeline.windows.summary import Parts, add_part, prune_parts

_MOST, _CHANCE = 2.0 / 3.0, 0.01
#: What is usual rests on about this many windows.
_MEMORY = 400


def mostly_for(field: str, term: str, expected: float, parts: Parts, usual: Parts) -> str | None:
    """Return the value to blame, such as route=/pay, if there is one.

    `term` is what was summed: "" for the count, whose `expected` value is given, or else `field`
    or one of its values. A value is not blamed for being the commonest.
    """
    if not (usual.get("") and usual[""].get("")):
        return None

    def usual_share(label: str, of: str) -> float:
        whole = usual[""].get(of, 0.0)
        return usual.get(label, {}).get(of, 0.0) / whole if whole else 0.0

    def excess(label: str) -> float:
        own, known = parts.get(label, {}), usual.get(label) or usual[""]
        if not term:
            return own.get("", 0.0) - expected * usual_share(label, "")
        return own.get(term, 0.0) - own.get("", 0.0) * known.get(term, 0.0) / known[""]

    if not (whole := excess("")):
        return None
    leads = {}
    for label in sorted(parts.keys() | usual.keys()):
        if label and not (term and label.startswith(f"{field}=")):
            part, usually = excess(label) / whole, usual_share(label, "")
            if term == field:  # a slow route has more of the latency than of the events
                usually = max(usually, usual_share(label, term))
            is_most = part >= max(_MOST, (1.0 + usually) / 2.0) and usually < 0.9
            if is_most and not (term != field and _chance_of(part, abs(whole), usually) > _CHANCE):
                leads[label] = min(part, 1.0) - usually
    return max(leads, key=leads.__getitem__, default=None)


def _chance_of(part: float, events: float, usually: float) -> float:
    """Return the binomial chance that such a part of a few errors, say, falls on one route."""
    own = min(part, 1.0) * events
    return float(special.betainc(own, events - own + 1.0, usually))


def learn_parts(usual: Parts, parts: Parts, age: int) -> None:
    if age % _MEMORY == 0:
        for terms in usual.values():
            for term in terms:
                terms[term] /= 2.0
    for label, terms in parts.items():
        add_part(usual, label, terms)
    prune_parts(usual)
