"""A line's form: its words, with the parts that plainly vary masked. No key's past affects it."""

import functools
import hashlib
import re
import unicodedata
from typing import NamedTuple

#: Stands for a part that varies.
MASK = "<*>"
#: A template is of so much of a message's first line.
LONGEST_LINE = 1_000
_MOST_SLOTS = 64
#: A list or an address is one part, however long it is.
_WITHIN_A_PART = " ,:;.|#="

_COLOURS = re.compile(r"\x1b\[[\d;]*m|\x00")
_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_PIECES = re.compile(r"""((?:[^\s=:,;()\[\]{}<>"'`|#.!?]+(?:\.(?=\w))?)+)""")
_IDENTIFIER = re.compile(r"(?<![\w/-])[^\W0]*+(?:[/-][^\W0]*+)*+0[\w/-]*+")
# An address, a path, a host's or a file's name, hexadecimal digits, or a long secret.
_VARIES = re.compile(r"[/\\@]|^[a-z_-]+(\.[a-z_-]+)+$|^[a-fA-F-]{8,}$|^[^.]{40}|^\*+$")
_VALUE = re.compile(
    "(?i:true|false|null|none|nil)|Mon|Tue|Wed|Thu|Fri|Sat|Sun"
    "|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
)
_UNIT = re.compile("[kmgt]?i?b|[num]?s|secs?|min|h", re.I)
_SECRET = re.compile(r"pass(word|wd|phrase)?$|secret$|token$|key$|^authorization$", re.I)
_SCHEMES = ("Bearer", "Basic")


class Form(NamedTuple):
    """`slots` are words and masks, and `gaps` the text before each slot and after the last."""

    #: The same for all lines with the same words, whatever varies between them.
    name: str
    slots: tuple[str, ...]
    gaps: tuple[str, ...]


def form_of(message: str) -> Form:
    """Return the form of a message's first line.

    >>> print(spell(*form_of("user 7 paid 12.5 in 80 ms from 10.0.0.7:443 (card=visa)")[1:]))
    user <*> paid <*> in <*> from <*> (card=<*>)
    """
    # Lines that differ only in their digits are read once.
    return _form(message[:LONGEST_LINE].encode("utf-8", "replace").translate(_ZEROS))


def uncoloured(text: str) -> str:
    return _COLOURS.sub("", text) if "\x1b" in text or "\x00" in text else text


def spell(slots: tuple[str, ...], gaps: tuple[str, ...]) -> str:
    return "".join(map(str.__add__, gaps, (*slots, ""))).strip()


@functools.lru_cache(maxsize=8_192)
def _form(line: bytes) -> Form:
    """So are those that differ only in identifiers, which are found word by word."""
    text = unicodedata.normalize("NFC", uncoloured(line.decode()))
    words = text.lstrip().partition("\n")[0].split()
    return _read(" ".join(map(_without_identifiers, words)))


@functools.lru_cache(maxsize=32_768)
def _without_identifiers(word: str) -> str:
    if "0" not in word:
        return word
    return "0" if word.replace("-", "").isalnum() else _IDENTIFIER.sub("0", word)


@functools.lru_cache(maxsize=8_192)
def _read(line: str) -> Form:
    parts = _PIECES.split(line)
    slots, gaps, words, last = list[str](), list[str](), list[str](), ""
    for gap, piece in zip(parts[: 2 * _MOST_SLOTS : 2], parts[1::2], strict=False):
        if "0" in piece or _varies(last, gap, piece):
            piece = MASK
            if last is MASK and not gap.strip(_WITHIN_A_PART):
                continue
        else:
            words.append(piece)
        gaps.append(gap)
        slots.append(last := piece)
    gaps.append(parts[-1] if len(parts) <= 2 * _MOST_SLOTS + 1 else " \u2026")
    name = hashlib.blake2b(" ".join(words).encode(), digest_size=4).hexdigest()
    return Form(name, tuple(slots), tuple(gaps))


@functools.lru_cache(maxsize=16_384)
def _varies(last: str, gap: str, word: str) -> bool:
    """Say whether a word with no digit is a value, by itself or by what comes before it."""
    if _VALUE.fullmatch(word) or _VARIES.search(word) or (last is MASK and _UNIT.fullmatch(word)):
        return True
    if last in _SCHEMES or word in _SCHEMES:  # the secret is the word after it
        return last in _SCHEMES
    is_secret = _SECRET.search(last) and (":" in gap or "=" in gap)
    return bool(is_secret) or gap.rstrip("\"'[").endswith("=")
