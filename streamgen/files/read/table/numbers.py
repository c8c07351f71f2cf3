"""Numbers as people write them, and the ways they write that one is missing."""

import re
import unicodedata

POINT, COMMA = "point", "comma"

_NOT_AVAILABLE = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "\\n"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
# In a column of words these may be categories.
_NO_NUMBER = _NOT_AVAILABLE | {"-", "--", "\u2013", "\u2014", "?", ".", "none", "nil", "missing"}

_SYMBOL = "[$€£¥₹%]"
_DRESSED = re.compile(
    rf"(\()?([-+]?) ?(?:{_SYMBOL} ?)?(-?)"
    r"([\d.,][\d.,' ]{0,400}?)"
    rf"([eE][-+]?\d+)? ?{_SYMBOL}?(?(1)\))"
)
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2019": "'"})


def _digits(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{thousands}' ])(?:\d{{3}}\1)*\d{{3}}"
    if thousands == ",":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # as in India: 12,34,567
    return re.compile(rf"(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+")


_SPELLINGS = {
    POINT: (_digits(".", ","), str.maketrans("", "", ",' ")),
    COMMA: (_digits(",", "."), str.maketrans(",", ".", ".' ")),
}


def is_missing(cell: str, among_numbers: bool = True) -> bool:
    return cell.strip().lower() in (_NO_NUMBER if among_numbers else _NOT_AVAILABLE)


def readings(cell: str) -> dict[str, float]:
    """Return the number that `cell` spells under each decimal mark that it fits.

    >>> readings("1.234,5 €"), readings("1,234"), readings("1.2.3")
    ({'comma': 1234.5}, {'point': 1234.0, 'comma': 1.234}, {})
    """
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY)
    if not (match := _DRESSED.fullmatch(cell.strip())):
        return {}
    bracket, sign, inner_sign, digits, exponent = match.groups("")
    sign = "-" if bracket or inner_sign else sign
    found = {
        mark: float(sign + digits.translate(plain) + exponent)
        for mark, (spelling, plain) in _SPELLINGS.items()
        if spelling.fullmatch(digits)
    }
    if exponent and len(found) == 2 and found[POINT] != found[COMMA]:
        del found[POINT if "," in digits else COMMA]  # no one groups thousands before an exponent
    return found


def looks_like_number(cell: str) -> bool:
    return bool(readings(cell))
