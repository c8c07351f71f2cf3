"""A country's public holidays, as the table that the kernels read."""

import functools
import re
import warnings
from datetime import date

import numpy as np
from numpy.typing import NDArray

from streamgen.anomaly.engine.state import HOLIDAY_DAYS
from streamgen.core.errors import ConfigError

_FIRST = date(1970, 1, 1)
_EXAMPLES = "a country's code such as US, or one with a region such as DE-BY"


@functools.cache
def holiday_table(name: str) -> NDArray[np.uint8]:
    """Return a flag for each day since 1970. It is never freed, as blocks hold its address."""
    import holidays  # late, as few need it

    if not (match := re.fullmatch(r"\s*([A-Za-z]{2,3})(?:[-_]\s*(\S.*?))?\s*", name)):
        raise ConfigError(f"holidays must be {_EXAMPLES}, not {name!r:.60}")
    country, region = match[1].upper(), match[2]
    if (regions := holidays.list_supported_countries().get(country)) is None:
        raise ConfigError(f"holidays: no country has the code {country}; give {_EXAMPLES}")
    known = {own.upper(): own for own in regions}
    if region and region.upper() not in known:
        choice = f"its regions are {', '.join(regions)}" if regions else "it has no regions"
        raise ConfigError(f"holidays: {country} has no region {region!r:.40}; {choice}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of far years, whose lunar dates are not known
        days = holidays.country_holidays(
            country, region and known[region.upper()], years=range(_FIRST.year, 2101)
        )
    table = np.zeros(HOLIDAY_DAYS, np.uint8)
    table[[at for day in days if 0 <= (at := (day - _FIRST).days) < HOLIDAY_DAYS]] = 1
    return table
