"""Models that outliers barely move: the parts from which the anomaly detector is built."""

from streamgen.robust.calibration import Tail
from streamgen.robust.seasonal import Cycles
from streamgen.robust.student_t import StudentT

__all__ = ["Cycles", "StudentT", "Tail"]
