"""pandas, polars and numpy in, and the same kind out. narwhals is imported on first use."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgen.core.errors import BadInput
from streamgen.core.values import NESTED, flatten, read_value


def read_columns(X: Any) -> dict[Hashable, NDArray[Any]]:
    """Return each column as float64, with NaN for null, or else as an array of Python objects.

    The columns of a plain numpy array are named 0, 1, 2...

    >>> read_columns(np.array([[1, 2], [3, 4]]))
    {0: array([1., 3.]), 1: array([2., 4.])}
    """
    if isinstance(X, np.ndarray):
        return {name: _read_array(column) for name, column in _array_columns(X).items()}
    frame = _as_frame(X)
    return {name: _read_series(frame.get_column(name)) for name in frame.columns}


def column_of(X: Any, name: Hashable) -> Any:
    """Return one column of a frame or an array, as it is there."""
    if isinstance(X, np.ndarray):
        return _array_columns(X)[name]
    return _as_frame(X).get_column(name).to_native()


def read_column(values: Any) -> NDArray[Any]:
    """Return a series, a list or a frame of one column as `read_columns` would."""
    if len(getattr(values, "shape", ())) == 2:
        columns = list(read_columns(values).values())
        if len(columns) != 1:
            raise BadInput(f"expected one column, not {len(columns)}")
        return columns[0]
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return _read_array(values)
    series = _wrap(values)
    if hasattr(series, "implementation"):
        return _read_series(series)
    return np.fromiter(read_list(values), object)


def read_list(values: Any) -> list[Any]:
    """Return a series, an array or a list as Python values, so that integers stay integers."""
    if len(getattr(values, "shape", ())) == 2 and values.shape[1] == 1:
        return [value for row in read_rows(values) for value in row.values()]
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return _as_list(values)
    if isinstance(values, list | tuple | range):
        return list(values)
    series = _wrap(values)
    if not hasattr(series, "to_list"):
        raise BadInput(f"expected a series, an array or a list, not {type(values).__name__}")
    return list(series.to_list())


def read_rows(X: Any) -> list[dict[Any, Any]]:
    """Return each row as a dict of Python values."""
    if isinstance(X, np.ndarray):
        columns = {name: _as_list(column) for name, column in _array_columns(X).items()}
    else:
        frame = _as_frame(X)
        columns = {name: frame.get_column(name).to_list() for name in frame.columns}
    return [{name: column[i] for name, column in columns.items()} for i in range(len(X))]


def count_rows(X: Any) -> int:
    """Return the length of a frame, an array or a sparse matrix."""
    return int(X.shape[0]) if getattr(X, "shape", None) else len(_as_frame(X))


def as_column(values: list[Any]) -> NDArray[Any]:
    """Return Python values as an array: of numbers or booleans if all are, or else of objects."""
    kinds = set(map(type, values))
    plain = kinds <= {int, float} or kinds == {bool}
    return np.array(values) if plain else np.fromiter(values, object, len(values))


def frame_like(X: Any, columns: Mapping[Any, NDArray[Any]]) -> Any:
    """Return `columns` as the kind of frame that `X` is, with its index if it has one.

    For numpy that is a 2-D array if all columns are floats, and otherwise a structured array.
    """
    source = _wrap(X)
    if not hasattr(source, "implementation"):
        if all(column.dtype == np.float64 for column in columns.values()):
            return np.array(list(columns.values())).reshape(len(columns), count_rows(X)).T
        return _as_records(columns)
    library = source.implementation.to_native_namespace()
    if source.implementation.is_pandas_like():
        return library.DataFrame(dict(columns), index=X.index)
    import narwhals

    named = {str(name): _for_arrow(column) for name, column in columns.items()}
    # A column of nulls has no type of its own, and would not join those of other batches.
    blank = [
        name
        for name, own in named.items()
        if type(own) is list and set(map(type, own)) <= {type(None)}
    ]
    frame = narwhals.from_dict(named, backend=library)
    return (
        frame.with_columns(narwhals.col(blank).cast(narwhals.String)) if blank else frame
    ).to_native()


def events_like(X: Any, columns: Mapping[Any, NDArray[Any]]) -> Any:
    """Return `columns` as `frame_like` does, but so that X's fields read back under their names.

    A structured array stays one. A 2-D array keeps each column's place, and new ones come last.
    """
    if not isinstance(X, np.ndarray):
        return frame_like(X, columns)
    if X.dtype.names:
        return _as_records(columns)
    places = range(X.shape[1])
    if lost := [place for place in places if place not in columns]:
        raise BadInput(
            f"column {lost[0]} holds nested values, which a 2-D array has no names for; "
            "pass a dataframe or a structured array"
        )
    ordered = [columns[name] for name in dict.fromkeys([*places, *columns])]
    is_numeric = all(column.dtype.kind in "fiu" for column in ordered)
    return np.array(ordered, float if is_numeric else object).reshape(len(ordered), len(X)).T


def with_columns(X: Any, columns: Mapping[Any, NDArray[Any]]) -> Any:
    """Return `X` with `columns` replaced or added. A frame's other columns keep their types."""
    if isinstance(X, np.ndarray):
        return events_like(X, _kept_columns(X) | dict(columns))
    source = _as_frame(X)
    if source.implementation.is_pandas_like():
        return frame_like(X, {name: X[name].array for name in X.columns} | dict(columns))
    new = _wrap(frame_like(X, columns))
    return source.with_columns(*map(new.get_column, new.columns)).to_native()


def flattened(X: Any) -> Any:
    """Return a frame with a dotted column for each nested field, in place of what held it."""
    columns = read_columns(X)
    nested = {
        name: own
        for name, own in columns.items()
        if own.dtype == object and any(issubclass(kind, NESTED) for kind in set(map(type, own)))
    }
    if not nested:
        return X
    rows = [
        flatten(dict(zip(nested, own, strict=True))) for own in zip(*nested.values(), strict=True)
    ]
    names = dict.fromkeys(
        name for row in rows for name, own in row.items() if read_value(own) is not None
    )
    kept = [name for name in columns if name not in nested]
    if twice := names.keys() & kept:
        raise BadInput(f"the frame has two fields named {twice.pop()!r}")
    new = {name: as_column([row.get(name) for row in rows]) for name in names}
    if isinstance(X, np.ndarray):
        return events_like(X, {n: own for n, own in _kept_columns(X).items() if n in kept} | new)
    if _wrap(X).implementation.is_pandas_like():  # whose names need not be text
        return frame_like(X, {name: X[name].array for name in kept} | new)
    return _wrap(with_columns(X, new)).select([*kept, *new]).to_native()


def series_like(X: Any, name: str, values: NDArray[Any]) -> Any:
    """Return `values` as a column of the kind of frame or series that `X` is."""
    if not hasattr(_wrap(X), "implementation"):
        return values
    return frame_like(X, {name: values})[name]


def _wrap(native: Any) -> Any:
    """Return a narwhals frame or series, or `native` itself if it is neither."""
    if isinstance(native, np.ndarray | list | tuple):
        return native
    import narwhals

    try:
        return narwhals.from_native(native, eager_only=True, allow_series=True, pass_through=True)
    except narwhals.exceptions.DuplicateError:
        raise BadInput("two columns of the frame have the same name") from None


def _as_frame(X: Any) -> Any:
    frame = _wrap(X)
    if not hasattr(frame, "get_column"):
        raise BadInput(f"expected a dataframe or a 2-D numpy array, not {type(X).__name__}")
    return frame


def _array_columns(X: NDArray[Any]) -> dict[Hashable, NDArray[Any]]:
    if X.dtype.names and X.ndim == 1:
        leaves = list(_leaves(X, ""))
        if len(columns := dict(leaves)) < len(leaves):
            raise BadInput("two fields of the array have the same dotted name")
        return columns
    if X.ndim != 2:
        raise BadInput(f"expected an array of rows and columns, not one of shape {X.shape}")
    return dict(enumerate(X.T))


def _leaves(field: NDArray[Any], prefix: str) -> Iterator[tuple[Hashable, NDArray[Any]]]:
    """Give a structured array's nested records and vectors the dotted names of `flatten`."""
    if field.ndim > 1:
        for i in range(field.shape[1]):
            yield from _leaves(field[:, i], f"{prefix}{i}.")
    elif field.dtype.names:
        for name in field.dtype.names:
            yield from _leaves(field[name], f"{prefix}{name}.")
    else:
        yield prefix[:-1], field


def _kept_columns(X: NDArray[Any]) -> dict[Hashable, NDArray[Any]]:
    """Return the columns to pass on. Fields keep their types, unless a mask must become nulls."""
    return {
        name: own if X.dtype.names and not np.ma.is_masked(own) else _read_array(own)
        for name, own in _array_columns(X).items()
    }


def _as_records(columns: Mapping[Any, NDArray[Any]]) -> Any:
    layout = [(str(name), column.dtype) for name, column in columns.items()]
    return np.rec.fromarrays(list(columns.values()), dtype=layout)


def _as_list(column: NDArray[Any]) -> list[Any]:
    if column.dtype.kind == "M":  # nanosecond times would become bare integers
        column = column.astype("datetime64[us]")
    return list((_read_array(column) if column.dtype.kind == "m" else column).tolist())


def _read_array(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind == "m":
        column = column / np.timedelta64(1, "s")
    if column.dtype.kind in "fiu":
        return np.ma.filled(column.astype(np.float64, copy=False), np.nan)
    return np.fromiter(_as_list(column), object, len(column))


def _read_series(series: Any) -> NDArray[Any]:
    import narwhals

    if (kind := series.dtype).is_numeric():
        # numpy casts several times as fast, but knows no decimals or 128-bit integers.
        is_plain = kind.is_float() or kind in (narwhals.Int32, narwhals.Int64)
        return np.asarray((series if is_plain else series.cast(narwhals.Float64)).to_numpy(), float)
    return np.fromiter(series.to_list(), object, len(series))


def _for_arrow(column: NDArray[Any]) -> Any:
    """polars infers a type from a list, but keeps an array of objects opaque."""
    return column.tolist() if column.dtype == object else column
