"""Online generative models, and calibrated, explained anomaly scores for streams."""

from typing import Any

__all__ = ["from_bytes"]


def from_bytes(data: bytes) -> Any:
    """Restore the model whose `to_bytes()` gave `data`. Raises `SnapshotError` if it is damaged.

    >>> import streamgen
    >>> from streamgen import anomaly
    >>> type(streamgen.from_bytes(anomaly.Detector().to_bytes())).__name__
    'Detector'
    """
    # Imported late, so that `streamgen --help` does not wait for numpy.
    from streamgen.core.storage.snapshot import load_model

    return load_model(data)
