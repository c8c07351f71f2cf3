"""From likelihood to p-value, alert and explanation."""

from streamgen.anomaly.calibrator import Calibrator
from streamgen.anomaly.detector import Detector
from streamgen.anomaly.importance import Importance
from streamgen.anomaly.keyed import KeyedDetector
from streamgen.anomaly.likelihood import LikelihoodScorer
from streamgen.anomaly.result import Forecast, Reason, Result
from streamgen.robust.discovery.store import Period

__all__ = [
    "Calibrator",
    "Detector",
    "Forecast",
    "Importance",
    "KeyedDetector",
    "LikelihoodScorer",
    "Period",
    "Reason",
    "Result",
]
