"""Prior settings over named fields: one number for all, a dict, or a dict of dicts."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np

from streamgen.core.errors import ConfigError
from streamgen.core.kernels import Floats
from streamgen.stats import Moments
from streamgen.stats.checks import settings
from streamgen.stats.fields import Fields

Vector: TypeAlias = float | Mapping[Any, float]
Matrix: TypeAlias = Vector | Mapping[Any, Mapping[Any, float]]


def check_vector(name: str, setting: Any) -> Any:
    """Return a valid `Vector`, as plain floats."""
    if isinstance(setting, Mapping):
        return {key: settings.number(f"{name}[{key!r}]", value) for key, value in setting.items()}
    return settings.number(name, setting)


def check_matrix(name: str, setting: Any) -> Any:
    """Return a valid, positive definite `Matrix`, as plain floats. A `Vector` is its diagonal."""
    if not isinstance(setting, Mapping):
        return settings.positive(name, setting)
    rows = {key: check_vector(f"{name}[{key!r}]", row) for key, row in setting.items()}
    fields = Fields(rows)
    if any(isinstance(row, dict) and row.keys() - rows.keys() for row in rows.values()):
        raise ConfigError(f"{name} must have a row for each field that it names")
    square = matrix(rows, fields, np.ones(len(fields)))
    try:
        np.linalg.cholesky(square)
    except np.linalg.LinAlgError:
        raise ConfigError(f"{name} must be positive definite") from None
    scales = np.sqrt(np.diag(square))
    if (abs(square - square.T) > 1e-9 * np.outer(scales, scales)).any():
        raise ConfigError(f"{name} must be symmetric")
    return rows


def named(*given: Any) -> list[Hashable]:
    """Return the fields that settings name."""
    return [name for setting in given if isinstance(setting, Mapping) for name in setting]


def vector(setting: Vector | None, fields: Fields, default: Floats) -> Floats:
    """Return a setting as an array, with `default` wherever it is silent."""
    if isinstance(setting, Mapping):
        return np.array([setting.get(name, v) for name, v in fields.label(default).items()], float)
    return default if setting is None else np.full(len(fields), setting)


def matrix(setting: Matrix | None, fields: Fields, default: Floats) -> Floats:
    """Return a setting as a square array, with the diagonal `default` wherever it is silent."""
    if not isinstance(setting, Mapping):
        return np.diag(vector(setting, fields, default))
    square = np.diag(default)
    for name, row in setting.items():
        entries = row if isinstance(row, Mapping) else {name: row}
        square[fields.index[name]] = [entries.get(other, 0.0) for other in fields.names]
    return square


def summarise(moments: Moments, fields: Fields) -> tuple[Floats, Floats, Floats]:
    """Return observed weights, means and covariance over `fields`, with zeros for unseen ones."""
    seen, size = fields.positions(moments.fields), len(fields)
    weights, means, covariance = np.zeros(size), np.zeros(size), np.zeros((size, size))
    weights[seen], means[seen] = moments.observed()[0], moments.means()[0]
    covariance[np.ix_(seen, seen)] = moments.covariance()
    return weights, means, covariance
