"""State that earlier releases stored, converted to today's as it is loaded."""

from streamgen.anomaly.migration.arrays import migrate_arrays
from streamgen.anomaly.migration.detector import migrate_calibrator, migrate_detector
from streamgen.anomaly.migration.pager import calibrator_bursts, migrate_bursts, stored_policy

__all__ = [
    "calibrator_bursts",
    "migrate_arrays",
    "migrate_bursts",
    "migrate_calibrator",
    "migrate_detector",
    "stored_policy",
]
