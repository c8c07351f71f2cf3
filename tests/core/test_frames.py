import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from streamgen.core import frames
from streamgen.core.errors import BadInput
from streamgen.core.values import read_value

DATA = {"n": [1, None, 3], "text": ["a", "b", None]}


@pytest.mark.parametrize(
    "frame", [pd.DataFrame(DATA), pd.DataFrame(DATA).convert_dtypes(), pl.DataFrame(DATA)]
)
def test_nulls_are_missing_in_every_library(frame):
    columns = frames.read_columns(frame)
    assert_array_equal(columns["n"], [1, np.nan, 3])
    assert [read_value(value) for value in columns["text"]] == ["a", "b", None]
    assert frames.read_rows(frame)[0] == {"n": 1, "text": "a"}
    assert_array_equal(frames.read_column(frame["n"]), columns["n"])
    assert frames.read_list(frame[["text"]])[:2] == ["a", "b"]


def test_results_come_back_in_the_kind_that_went_in():
    columns = {0: np.array([0.5, 1.5]), "flag": np.array([True, False])}
    pandas = frames.frame_like(pd.DataFrame({3: [1, 2]}, index=["p", "q"]), columns)
    assert pandas.loc["q", 0] == 1.5
    assert frames.frame_like(pl.DataFrame({"a": [1, 2]}), columns)["0"].to_list() == [0.5, 1.5]
    assert frames.frame_like(np.zeros((2, 1)), columns)["flag"].tolist() == [True, False]
    assert frames.frame_like(np.zeros((2, 1)), {0: columns[0]}).shape == (2, 1)
    labels = frames.series_like(pl.Series([1, 2]), "y", np.array(["a", "b"], object))
    assert labels.dtype == pl.String


def test_a_masked_duration_is_missing():
    durations = np.ma.array(np.array([1_500, 2_000, "NaT"], "m8[ms]"), mask=[False, True, False])
    assert_array_equal(frames.read_column(durations), [1.5, np.nan, np.nan])


def test_pandas_columns_keep_names_that_are_not_text():
    assert list(frames.read_columns(pd.DataFrame(np.eye(2)))) == [0, 1]


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ({"a": [1]}, "not dict"),
        (np.zeros(3), "shape"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "same name"),
        (np.zeros(1, [("v", float, 2), ("v.0", float)]), "same dotted name"),
    ],
)
def test_what_is_not_a_frame_is_refused(X, cause):
    with pytest.raises(BadInput, match=cause):
        frames.read_columns(X)
