"""State that release 0.1.0 stored, converted to today's as it is loaded."""

from streamgen.anomaly.migration.detector import migrate_calibrator, migrate_detector

__all__ = ["migrate_calibrator", "migrate_detector"]
