"""From a group's findings to the fields of a result."""

import math
from typing import Any

from streamgen.anomaly.verdicts import result_of
from streamgen.pipeline.peers.judgement import Finding, Restorer

_MOST_REASONS = 5


def strongest_of(p_value: float, tests: int) -> float:
    """Return the chance that one of so many independent tests gives a p-value as small."""
    return -math.expm1(tests * math.log1p(-p_value)) if p_value < 1.0 else 1.0


def set_verdict(result: dict[str, Any], p_value: float, threshold: float) -> None:
    verdict = result_of(-math.log(max(p_value, 5e-324)), None, threshold)
    for name in ("p_value", "score", "anomalous", "warming_up", "threshold"):
        result[name] = getattr(verdict, name)


def reasons_of(
    findings: list[Finding], values: dict[str, Any], restore: Restorer
) -> list[dict[str, Any]]:
    worst = sorted(findings, key=lambda finding: finding.p_value)[:_MOST_REASONS]
    nats = [-math.log(max(finding.p_value, 5e-324)) for finding in worst]
    kept = [(finding, own) for finding, own in zip(worst, nats, strict=True) if own >= nats[0] / 2]
    total = sum(own for _, own in kept) or 1.0
    return [f.reason(values[f.name], restore) | {"share": own / total} for f, own in kept]
