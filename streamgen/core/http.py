"""Requests to an HTTP server: Prometheus, a receiver of pages, an OAuth server or a registry."""

import base64
import logging
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import httpx2
import orjson

from streamgen.core.errors import StreamgenError

# It logs each request's whole address, which may hold a token.
logging.getLogger("httpx2").setLevel(logging.WARNING)


class HttpError(StreamgenError):
    """A request that failed. `status` is None if the server gave no answer."""

    def __init__(
        self, reason: str, status: int | None = None, body: bytes = b"", retry_after: float = 0.0
    ) -> None:
        super().__init__(reason)
        self.status, self.retry_after, self._body = status, retry_after, body

    def field(self, name: str) -> Any:
        """Return a field of the answer, or None unless that is a JSON object which has it."""
        with suppress(ValueError, LookupError, TypeError):
            return orjson.loads(self._body)[name]
        return None


def basic_auth(username: str, password: str) -> dict[str, str]:
    """Return the header for an account."""
    account = base64.b64encode(f"{username}:{password}".encode()).decode()
    return {"Authorization": f"Basic {account}"}


class Server:
    """Errors quote neither the address nor the answer, since either may hold a secret.

    A redirect is never followed: that would hand the credentials to another host. An answer is
    cut off once it has passed `most_bytes`.
    """

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        timeout: float,
        use_proxy: bool = True,
        most_bytes: int = 8 << 20,
    ) -> None:
        self._most_bytes = most_bytes
        self._url, self._timeout, self._use_proxy = url, timeout, use_proxy
        # An answer that is not compressed takes no more memory than was read of it.
        self._headers = {"User-Agent": "streamgen", "Accept-Encoding": "identity", **headers}
        self._tls = ssl.create_default_context()
        self._skew = 0.0

    def now(self) -> float:
        """Return the time by the server's clock, as its last answer showed it."""
        return time.time() + self._skew

    def request(
        self, method: str, path: str = "", headers: Mapping[str, str] | None = None, **parts: Any
    ) -> bytes:
        """Return the body of a 2xx answer. `parts` are `params`, a form's `data`, or `content`."""
        body = bytearray()
        try:
            with httpx2.stream(
                method,
                self._url + path,
                headers={**self._headers, **(headers or {})},
                timeout=self._timeout,
                verify=self._tls,
                trust_env=self._use_proxy,
                follow_redirects=False,
                **parts,
            ) as response:
                self._read_clock(response.headers.get("Date", ""))
                for chunk in response.iter_raw():
                    body += chunk
                    if len(body) > self._most_bytes:
                        break
        except (httpx2.NetworkError, httpx2.TimeoutException, httpx2.ProxyError) as error:
            raise HttpError(f"cannot be reached ({error})") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError):
            raise HttpError("gave no valid HTTP answer") from None
        if response.is_success:
            return bytes(body)
        status = response.status_code
        hint = ", a redirect, which is never followed" if status < 400 else ""
        wait = self._seconds_until(response.headers.get("Retry-After", ""))
        raise HttpError(f"answered {status}{hint}", status, bytes(body), wait)

    def _read_clock(self, date: str) -> None:
        if (theirs := _read_date(date)) is not None:
            # The header has whole seconds, so our clock stands if it is within that second.
            ours = time.time()
            self._skew = min(max(ours, theirs), theirs + 1) - ours

    def _seconds_until(self, retry_after: str) -> float:
        if retry_after.isdecimal():
            return float(retry_after)
        return max((_read_date(retry_after) or 0.0) - self.now(), 0.0)


def _read_date(text: str) -> float | None:
    with suppress(ValueError, OverflowError):
        if parts := parsedate_tz(text):
            return mktime_tz(parts)
    return None
