from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamgen.core.errors import BadInput
from streamgen.core.times import Clock, format_time, parse_time

MONDAY = 1_736_121_600


@pytest.mark.parametrize(
    "value",
    [
        "2025-01-06",
        " 2025-01-06 00:00:00 ",
        "2025-01-06t00:00:00z",
        "2025-01-06T05:30:00+05:30",
        *(MONDAY * unit for unit in (1, 10**3, 10**6, 10**9)),
        str(MONDAY * 1000),
        date(2025, 1, 6),
        datetime(2025, 1, 6),
        pd.Timestamp("2025-01-06T01:00", tz="Europe/Paris"),
        np.datetime64("2025-01-06", "ns"),
    ],
)
def test_one_moment_in_many_spellings(value):
    assert parse_time(value) == MONDAY


@pytest.mark.parametrize("value", [None, "", float("nan"), pd.NaT, np.datetime64("NaT")])
def test_missing_times(value):
    assert parse_time(value) is None


@pytest.mark.parametrize("value", ["06/01/2025", "2025-13-01", True, 1e30])
def test_other_values_are_refused(value):
    with pytest.raises(BadInput, match="not an ISO 8601 time"):
        parse_time(value)


@given(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)))
def test_formatting_and_local_time_agree_with_the_standard_library(naive):
    moment = naive.replace(tzinfo=UTC)
    assert format_time(parse_time(moment)) == moment.isoformat()
    offset = moment.astimezone(ZoneInfo("Australia/Lord_Howe")).utcoffset()
    local = Clock.of("Australia/Lord_Howe").local(moment.timestamp())
    assert local == pytest.approx(moment.timestamp() + offset / timedelta(seconds=1), abs=1e-3)


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "America/Adak"])
@pytest.mark.parametrize("placeholder", ["0001-01-01T00:00:00", "9999-12-31T23:59:59.999999"])
def test_placeholder_times_can_be_written_in_any_zone(zone, placeholder):
    seconds = Clock.of(zone).parse(placeholder)
    assert format_time(seconds)[:7] == placeholder[:7]
    assert abs(Clock.of(zone).local(seconds) - seconds) < 86_400
