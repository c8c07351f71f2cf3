"""Telling log messages from categories and identifiers. Each value is told by itself."""

import re
from collections.abc import Mapping
from itertools import islice

from streamgen.pipeline.events.batches import Block, Column
from streamgen.pipeline.events.forms import has_secret

# Any text under the first names is a message. Under the second, any of several words is.
_NAMES = "message", "msg", "log", "@message", "short_message", "textpayload"
_LIKELY_NAMES = "body", "content", "line", "text"
_WORD = re.compile(r"(?<!\S)[a-z]{2,}[:,.]?(?!\S)")
_DIGIT = re.compile(r"\d")
# A sentence has so many words in lower case, or the second figure and a number.
_WORDS, _WORDS_WITH_A_NUMBER, _LOOKED_AT = 5, 2, 200


def take_messages(block: Block, kinds: Mapping[str, str]) -> dict[str, Column]:
    """Take the messages out of a block's fields, and return them in columns of their own."""
    found: dict[str, Column] = {}
    for name, column in list(block.columns.items()):
        kind, last = kinds.get(name), name.rpartition(".")[2].lower()
        if kind not in (None, "text") or str not in (types := set(map(type, column))):
            continue
        texts = column if types == {str} else [own for own in column if type(own) is str]
        if kind == "text" or last in _NAMES:
            is_message = _has_text
        elif last in _LIKELY_NAMES:
            is_message = _has_words
        elif " " in "".join(texts):
            is_message = _is_sentence
        else:
            continue
        if chosen := set(filter(is_message, set(texts))):
            flags = [type(own) is str and own in chosen for own in column]
            found[name] = [own if flag else None for own, flag in zip(column, flags, strict=True)]
            rest = [None if flag else own for own, flag in zip(column, flags, strict=True)]
            block.columns[name] = rest
            if all(flags):
                del block.columns[name]
    return found


def _has_text(text: str) -> bool:
    return bool(text) and not text.isspace()


def _has_words(text: str) -> bool:
    return " " in text[:_LOOKED_AT].strip() or has_secret(text[:_LOOKED_AT])


def _is_sentence(text: str) -> bool:
    words = len(list(islice(_WORD.finditer(text, 0, _LOOKED_AT), _WORDS)))
    has_number = _DIGIT.search(text, 0, _LOOKED_AT) is not None
    if words >= (_WORDS_WITH_A_NUMBER if has_number else _WORDS):
        return True
    # A category's value is quoted as it is, and a message's is masked.
    return " " in (start := text[:_LOOKED_AT]) and has_secret(start)
