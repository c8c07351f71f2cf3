"""An HTTP server that takes JSON, and is left alone for a while after it fails."""

import logging
import time
from typing import Any
from urllib.parse import urlsplit

import orjson

from streamgen.core.durations import MINUTE
from streamgen.core.http import HttpError, Server

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 15.0
# One wrong header must not stop pages for days, or let Alertmanager's alerts expire.
_LONGEST_RETRY_AFTER = 10 * MINUTE


class Endpoint:
    """Messages name only the host. The path may hold a token, and an answer may quote one."""

    def __init__(self, title: str, url: str, headers: dict[str, str]) -> None:
        self.name = f"{title} at {urlsplit(url).netloc}"
        self.pause = 0.0
        self.server = Server(url, {"Content-Type": "application/json", **headers}, _TIMEOUT_SECONDS)
        self._retry_at = 0.0

    @property
    def is_ready(self) -> bool:
        return time.monotonic() >= self._retry_at

    def post(self, path: str, body: Any, headers: dict[str, str] | None = None) -> None:
        """Send `body`, and return once the server has accepted it."""
        self.server.request("POST", path, headers, content=orjson.dumps(body))
        if self.pause:
            log.info("%s accepts pages again", self.name)
            self.pause = 0.0

    def back_off(self, error: HttpError, about: str = "") -> None:
        """Log a failure, and wait twice as long as after the last one, or as the server asks."""
        self.pause = min(2 * self.pause or _FIRST_PAUSE, _LONGEST_PAUSE)
        wait = max(self.pause, min(error.retry_after, _LONGEST_RETRY_AFTER))
        self._retry_at = time.monotonic() + wait
        log.warning("%s %s%s; trying again in %g s", self.name, error, about, wait)
