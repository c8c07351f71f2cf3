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
_SECRET_NAMES = "pass", "pwd", "secret", "token", "key", "authorization", "cookie", "credential"
_QUOTED = r""""(?:[^"\\]|\\.)*+"?|'[^']*+'?"""
# A secret may hold any mark, so it runs to the next space or the next pair.
_WHOLE = rf"""(?:{_QUOTED}|\S+?(?=[,;&][\w-]+=|,\\?"|[,;.)\]}}]*+(?: |$)))"""
_NAME = rf"(?:pass(?:word|wd|phrase)|{'|'.join(_SECRET_NAMES)})s?"
_SECRET = re.compile(
    rf"""({_NAME}\\?["']? ?(?:=>|=(?! [\w-]+=)|:) ?(?:(?:Bearer|Basic|Token) )?\\?"""
    rf"|--[\w-]{{0,20}}{_NAME} ){_WHOLE}",
    re.I,
)
_AFTER_A_SCHEME = re.compile(rf"(\b(?:[Bb]earer|Basic) ){_WHOLE}")
_ACCOUNT_IN_A_URL = re.compile(r"://[^\s/]*@")
#: A quoted value under one of these names is a sentence, whose words count.
_SENTENCE_NAMES = ("msg", "message", "err", "error", "reason", "cause")
_QUOTED_VALUE = re.compile(
    "=" + "".join(rf"(?<!\b{name}=)" for name in _SENTENCE_NAMES) + r"""("[^"]*+"|'[^']*+')"""
)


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


def has_secret(text: str) -> bool:
    """Say whether a text names a secret, such as a password, and gives its value."""
    lowered = text.lower()
    is_named = any(map(lowered.__contains__, _SECRET_NAMES)) and _SECRET.search(text)
    return bool(is_named) or "bearer " in lowered


def uncoloured(text: str) -> str:
    return _COLOURS.sub("", text) if "\x1b" in text or "\x00" in text else text


def spell(slots: tuple[str, ...], gaps: tuple[str, ...]) -> str:
    return "".join(map(str.__add__, gaps, (*slots, ""))).strip()


@functools.lru_cache(maxsize=8_192)
def _form(line: bytes) -> Form:
    """Put a zero for each identifier, so that lines which differ only in those are read once."""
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
    parts = _PIECES.split(_without_long_values(line))
    slots, gaps, words, last = list[str](), list[str](), list[str](), ""
    for gap, piece in zip(parts[: 2 * _MOST_SLOTS : 2], parts[1::2], strict=False):
        if (
            "0" in piece
            or _varies(piece)
            or (last is MASK and _UNIT.fullmatch(piece))
            or ("=" in gap and _is_assigned(last, gap))
        ):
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


def _without_long_values(line: str) -> str:
    """Put a zero for each secret and quoted value, which may be of several pieces."""
    lowered = line.lower()
    if any(map(lowered.__contains__, _SECRET_NAMES)):
        line = _SECRET.sub(r"\g<1>0", line)
    if "bearer " in lowered or "Basic " in line:
        line = _AFTER_A_SCHEME.sub(r"\g<1>0", line)
    if "@" in line:
        line = _ACCOUNT_IN_A_URL.sub("://0@", line)
    if '="' in line or "='" in line:
        line = _QUOTED_VALUE.sub(lambda own: f"={own[1][0]}0{own[1][0]}", line)
    return line


@functools.lru_cache(maxsize=16_384)
def _varies(word: str) -> bool:
    """Say whether a word with no digit is a value wherever it stands."""
    return bool(_VALUE.fullmatch(word) or _VARIES.search(word))


def _is_assigned(name: str, gap: str) -> bool:
    """Say whether the word that follows is the value of `name`."""
    is_sentence = name in _SENTENCE_NAMES and gap[-1] in "\"'"
    return not is_sentence and gap.rstrip("\"'[").endswith("=")
