from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamgen.core.frames import read_columns, read_rows
from streamgen.core.values import read_value

SPAN = timedelta(milliseconds=1_500)


@pytest.mark.parametrize("span", [SPAN, pd.Timedelta(SPAN), np.timedelta64(1_500_000_000, "ns")])
def test_a_duration_is_its_seconds(span):
    assert read_value(span) == 1.5


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"v": [SPAN, None]}),
        pl.DataFrame({"v": [SPAN, None]}),
        np.array([[1_500_000_000], ["NaT"]], "timedelta64[ns]"),
    ],
    ids=["pandas", "polars", "numpy"],
)
def test_a_column_of_durations_is_read_as_each_would_be(frame):
    (column,) = read_columns(frame).values()
    assert list(map(read_value, column)) == [1.5, None]
    assert [read_value(*row.values()) for row in read_rows(frame)] == [1.5, None]
