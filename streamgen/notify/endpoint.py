"""An HTTP server that takes JSON, and is left alone for a while after it fails."""

import base64
import logging
import time
import urllib.request
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit

import orjson
from pydantic import SecretStr

from streamgen.core.errors import ConfigError, StreamgenError
from streamgen.pipeline.config.sources import variable

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 15.0
_MAX_ANSWER_BYTES = 8 << 20


class Undelivered(StreamgenError):
    """A request that failed. `status` is the server's answer, if it gave one."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would hand the credentials to another host, and turn a POST into a GET."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def credentials(
    receiver: str, token: SecretStr | None, username: str | None, password: SecretStr | None
) -> dict[str, str]:
    """Return the header for the account of `receiver`, if it has one."""
    if token and (username or password):
        raise ConfigError(f"notify.{receiver} takes a token, or a username and password: not both")
    if token:
        return {"Authorization": f"Bearer {token.get_secret_value()}"}
    if username and password:
        account = f"{username}:{password.get_secret_value()}".encode()
        return {"Authorization": f"Basic {base64.b64encode(account).decode()}"}
    if username or password:
        raise ConfigError(
            f"basic authentication needs both notify.{receiver}_username and "
            f"{variable('notify', f'{receiver}_password')}"
        )
    return {}


class Endpoint:
    """Messages name only the host. The path may hold a token, and an answer may quote one."""

    def __init__(self, title: str, url: str, headers: dict[str, str]) -> None:
        self.name = f"{title} at {urlsplit(url).netloc}"
        self.pause = 0.0
        self._url = url
        self._headers = {"Content-Type": "application/json", "User-Agent": "streamgen", **headers}
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._retry_at = 0.0

    @property
    def is_ready(self) -> bool:
        return time.monotonic() >= self._retry_at

    def get(self, path: str) -> bytes:
        """Return what the server has at `path`."""
        return self._request(path, None, {})

    def post(self, path: str, body: Any, headers: dict[str, str] | None = None) -> None:
        """Send `body`, and return once the server has accepted it."""
        self._request(path, orjson.dumps(body), headers or {})
        if self.pause:
            log.info("%s accepts pages again", self.name)
            self.pause = 0.0

    def back_off(self, error: Undelivered) -> None:
        """Log a failure, and wait twice as long as after the last one."""
        self.pause = min(2 * self.pause or _FIRST_PAUSE, _LONGEST_PAUSE)
        self._retry_at = time.monotonic() + self.pause
        log.warning("%s %s; trying again in %g s", self.name, error, self.pause)

    def _request(self, path: str, body: bytes | None, headers: dict[str, str]) -> bytes:
        request = urllib.request.Request(self._url + path, body, self._headers | headers)
        try:
            with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
                answer: bytes = response.read(_MAX_ANSWER_BYTES)
                return answer
        except HTTPError as error:
            error.close()
            hint = ", a redirect, which is never followed" if error.code < 400 else ""
            raise Undelivered(f"answered {error.code}{hint}", error.code) from None
        except OSError as error:
            cause = error.reason if isinstance(error, URLError) else error
            raise Undelivered(f"cannot be reached ({cause})") from None
        except (HTTPException, ValueError):
            raise Undelivered("gave no valid HTTP answer") from None
