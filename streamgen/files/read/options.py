"""What a user may say about a file when its contents do not settle it."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from streamgen.core.errors import ConfigError
from streamgen.pipeline.times import check_time_format


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a choice to the file's contents."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    time_format: str | None = None
    #: For each column, the units that stored models have learned it in.
    units: Mapping[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise ConfigError(f"--encoding: unknown encoding {self.encoding!r}") from None
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ConfigError("--delimiter takes one character, or the word tab")
        try:
            check_time_format(self.time_format or "epoch")
        except ValueError as error:
            raise ConfigError(f"--time-format {error}") from None
