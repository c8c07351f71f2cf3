"""Adding what is news in a key's messages to its model's evidence."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from streamgen.anomaly import verdicts
from streamgen.anomaly.findings import Evidence, Sign
from streamgen.pipeline.events.forms import form_of, spell
from streamgen.pipeline.logs.logbook import FINDINGS, Logbook
from streamgen.pipeline.logs.mix import News, quote
from streamgen.pipeline.results import Judged

# These are priors: news that is rare pages, and any in a settled stream is a warning.
_RARE, _SETTLED = 0.9, 0.35
#: No sign of a text field is more surprising than this many thresholds, so its news pages once.
_MOST_SURPRISE = 1.9
_MOST_REASONS = 3


def with_findings(judged: Judged) -> Judged:
    evidence, further = judged
    found: list[tuple[str, News]] = further[FINDINGS]
    further = {name: own for name, own in further.items() if name != FINDINGS}
    threshold = evidence.threshold
    news = [own for own in found if own[1].is_settled or own[1].chance < threshold]
    if not (news := sorted(news, key=lambda own: own[1].chance)[:_MOST_REASONS]):
        return evidence, further
    signs = [
        Sign(
            name, _surprise(-math.log(own.chance or 5e-324), threshold), _importance(own, threshold)
        )
        for name, own in news
    ]
    # What is news in the lines says more than the shares and counts that it has moved.
    told = {f"{name}={own.template.id}" for name, own in news}
    others = [own for own in evidence.reasons if own["field"] not in told]
    share = (1.0 - sum(own["share"] for own in others) / 4.0) / len(news)
    reasons = [_reason(name, own, share) for name, own in news]
    reasons += [{**own, "share": own["share"] / 4.0} for own in others]
    p_value = min(evidence.p_value, max(news[0][1].chance, 5e-324))
    return evidence._replace(
        p_value=p_value,
        score=max(evidence.score, verdicts.score(-math.log(p_value or 5e-324))),
        anomalous=evidence.anomalous or p_value < threshold,
        warming_up=False,
        importance=max(evidence.importance, signs[0].importance),
        reasons=tuple(reasons),
        signs=_one_a_field([*signs, *evidence.signs]),
    ), further


def with_quotes(evidence: Evidence, logbook: Logbook) -> Evidence:
    """Spell out the templates whose shares of a window are blamed, as signs of their field."""

    def quoted(reason: Mapping[str, Any]) -> Mapping[str, Any]:
        name, _, template = str(reason["field"]).partition("=")
        own = logbook.mixes[name].templates.by_id.get(template) if name in logbook.mixes else None
        if own:
            return {**reason, **quote(own)}
        labels = {part: masked(reason[part]) for part in ("field", "mostly") if reason.get(part)}
        return {**reason, **labels}

    def masked(label: Any) -> Any:
        """A line that is too short to be told as a message is a value of its field."""
        name, _, line = str(label).partition("=")
        if not line or name not in logbook.mixes:
            return label
        form = form_of(line)
        return f"{name}={spell(form.slots, form.gaps)}"

    def of_its_field(sign: Sign) -> Sign:
        if (name := str(sign.field).partition("=")[0]) not in logbook.mixes:
            return sign
        return sign._replace(
            field=name, surprise=_surprise(sign.surprise, evidence.threshold), outage=0.0
        )

    signs = _one_a_field(map(of_its_field, evidence.signs))
    return evidence._replace(reasons=tuple(map(quoted, evidence.reasons)), signs=signs)


def _one_a_field(signs: Iterable[Sign]) -> tuple[Sign, ...]:
    """The policy grades a field by its last sign, so a weak one would hide a strong one."""
    strongest: dict[Hashable, Sign] = {}
    for sign in signs:
        own = strongest.setdefault(sign.field, sign)
        strongest[sign.field] = own._replace(
            surprise=max(own.surprise, sign.surprise),
            importance=max(own.importance, sign.importance),
        )
    return tuple(strongest.values())


def _surprise(nats: float, threshold: float) -> float:
    return min(nats, -_MOST_SURPRISE * math.log(threshold))


def _importance(finding: News, threshold: float) -> float:
    return _RARE if finding.chance < threshold else _SETTLED


def _reason(name: str, finding: News, share: float) -> dict[str, Any]:
    own = {"field": name, "value": finding.template.id, "expected": None, "share": share}
    own |= {"low": None, "high": None, "aspect": finding.aspect}
    return own | quote(finding.template) | finding.facts
