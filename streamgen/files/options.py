"""What a user may say about a file when its contents do not settle it."""

import io
from dataclasses import dataclass
from typing import Literal

from streamgen.core.errors import ConfigError


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a choice to the file's contents."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    time_format: str | None = None

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise ConfigError(f"--encoding: unknown encoding {self.encoding!r}") from None
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ConfigError("--delimiter takes one character, or the word tab")
        if self.time_format not in (None, "epoch", "serial") and "%" not in str(self.time_format):
            raise ConfigError("--time-format takes epoch, serial or a pattern such as %d%m%Y")
