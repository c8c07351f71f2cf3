"""Naive Bayes for text."""

import functools
from collections.abc import Hashable, Mapping
from typing import Any

from river import base

from streamgen.core.errors import BadInput
from streamgen.naive_bayes import discrete
from streamgen.naive_bayes.tallying import TallyingClassifier
from streamgen.stats.checks import inputs, settings
from streamgen.stats.model import Blame
from streamgen.stats.sampling import drawn, from_each

_WORDS = "words"


class MultinomialNB(TallyingClassifier):
    """Naive Bayes over word counts, such as river's `BagOfWords` gives. Absent words cost nothing.

    `alpha` is added to each word's count in each class; at 0 the estimate is the pure MLE. With
    `estimate="bayes"` a text is a Dirichlet-multinomial, where a repeated word says less each
    time. Past `max_words`, the rarest words are forgotten. `log_pdf` is given the text's length.

    >>> from river import feature_extraction
    >>> from streamgen import naive_bayes
    >>> model = feature_extraction.BagOfWords() | naive_bayes.MultinomialNB()
    >>> model.learn_one("cheap pills, cheap watches", "spam")
    >>> model.learn_one("minutes of the meeting", "ham")
    >>> model.predict_one("cheap flights")
    'spam'
    """

    reads = "words"

    def __init__(
        self,
        alpha: float = 1.0,
        estimate: str = "mle",
        max_words: int = 200_000,
        half_life: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(alpha, estimate, max_words, half_life, seed)
        self.max_words = max_words

    def _more_tags(self) -> set[str]:
        return {base.tags.POSITIVE_INPUT}

    def sample(self, y: Any = None, length: int = 20, n: int | None = None) -> Any:  # type: ignore[override]
        """Draw a text of `length` known words, from the class `y` or from all; or a list of `n`."""
        draw = functools.partial(self._draw, length=settings.whole("length", length, 0, 10**9))
        return drawn(n, lambda size: from_each(self._groups_of(y, size), draw))

    def blame(self, x: Mapping[Any, Any], name: Hashable) -> Blame:
        return Blame("word", str(name), None, -self.log_pdf({name: x[name]}))

    def bytes_after(self, x: Mapping[Any, Any], y: Any = None) -> int:
        return 0  # words are not fields, and `shrink` bounds them

    def surprise(self, x: Mapping[Any, Any], log_pdf: float) -> float:
        return -log_pdf / float(sum(x.values()) or 1)  # a long text is not odd for being long

    def _draw(self, component: int, n: int, length: int = 20) -> list[dict[Any, Any]]:
        words, rng = self._tallies.get(_WORDS), self._random
        if words is None or not words.values:
            return [{} for _ in range(n)]
        shares = discrete.value_shares(words, self.alpha)[:, component]
        pseudo_counts = shares * (words.kept()[component] + self.alpha * len(shares) or 1.0)
        is_bayes = self.estimate == "bayes"
        each = (rng.dirichlet(pseudo_counts) if is_bayes else shares for _ in range(n))
        texts = (rng.multinomial(length, chances) for chances in each)
        return [{words.values[i]: text.item(i) for i in text.nonzero()[0]} for text in texts]

    def _read(self, x: Mapping[Any, Any], grow: bool) -> tuple[Any, ...]:
        amounts = {}
        for word, value in inputs.checked_mapping(x).items():
            amount = inputs.read_number(value, word)
            if amount < 0:
                raise BadInput(f"{word!s:.60} is {amount:g}, but a word's count cannot be negative")
            if amount > 0:
                amounts[word] = amount
        return *self._statistic.fields.read({}), {_WORDS: amounts} if amounts else {}

    def _events(self, X: Any) -> list[dict[Any, Any]]:
        """Read a sparse pandas frame or SciPy matrix without making it dense."""
        if not (hasattr(X, "sparse") or hasattr(X, "tocoo")):
            return super()._events(X)
        matrix = (X.sparse.to_coo() if hasattr(X, "sparse") else X).tocsr().tocoo()
        words = list(getattr(X, "columns", range(X.shape[1])))
        events: list[dict[Any, Any]] = [{} for _ in range(X.shape[0])]
        for i, j, amount in zip(matrix.row, matrix.col, matrix.data.tolist(), strict=True):
            events[i][words[j]] = amount
        return events
