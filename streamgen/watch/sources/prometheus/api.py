"""Range queries, by Prometheus's HTTP API."""

from typing import Any, NamedTuple
from urllib.parse import urlsplit

import orjson

from streamgen.core.errors import StreamgenError
from streamgen.core.http import HttpError, Server
from streamgen.pipeline.config.accounts import credentials
from streamgen.pipeline.config.watch import PrometheusSettings

#: Prometheus refuses a range of more than 11,000 points.
MOST_STEPS = 10_000
#: Its own limit on a query is two minutes.
_TIMEOUT_SECONDS = 130.0
_MOST_BYTES, _LONGEST_MESSAGE = 64 << 20, 500


class Unavailable(StreamgenError):
    """No answer now. `status` is that of any reply; it `is_heavy` if a shorter range may do."""

    def __init__(self, message: str, status: int | None = None, is_heavy: bool = False) -> None:
        super().__init__(message)
        self.status, self.is_heavy = status, is_heavy


class Answer(NamedTuple):
    """Each series has its `metric`, and `values` or `histograms`."""

    series: list[dict[str, Any]]
    #: Why series or samples may be missing.
    warning: str | None


class Api:
    def __init__(self, settings: PrometheusSettings) -> None:
        url, self._step = str(settings.url), settings.step
        self.name = f"Prometheus at {urlsplit(url).netloc}"
        headers = credentials("prometheus.", settings.token, settings.username, settings.password)
        if settings.tenant:
            headers["X-Scope-OrgID"] = settings.tenant
        self._server = Server(url, headers, _TIMEOUT_SECONDS, most_bytes=_MOST_BYTES)
        #: The time by its clock, as far as its answers have shown that.
        self.now = self._server.now

    def query(self, query: str, start: float, end: float) -> Answer:
        form = {"query": query, "start": start, "end": end, "step": self._step}
        try:
            body = self._server.request("POST", "/api/v1/query_range", data=form)
        except HttpError as error:
            raise self._refusal(error) from None
        if len(body) > _MOST_BYTES:
            raise Unavailable(
                f"too many series: the answer has over {_MOST_BYTES >> 20} MiB", 422, is_heavy=True
            )
        try:
            answer = orjson.loads(body)
            series = list(answer["data"]["result"] or ())
            # PromQL's own remarks are about the query, and not about missing data.
            warnings = (w for w in answer.get("warnings") or () if not w.startswith("PromQL "))
            return Answer(series, next(warnings, "")[:_LONGEST_MESSAGE] or None)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Unavailable(f"{self.name} did not answer as Prometheus does", 404) from None

    def _refusal(self, error: HttpError) -> Unavailable:
        """Only the API's own message is quoted, as a proxy's page might repeat a secret."""
        is_own = error.field("status") == "error" and error.status not in (401, 403)
        if is_own and isinstance(message := error.field("error"), str):
            is_heavy = error.status == 422 or error.field("errorType") == "timeout"
            return Unavailable(message[:_LONGEST_MESSAGE], error.status, is_heavy)
        hints = {
            401: ": set STREAMGEN_PROMETHEUS__TOKEN, or prometheus.username and its password",
            403: ": check the account, and prometheus.tenant",
            404: ": the address should be the one before /api/v1",
        }
        message = f"{self.name} {error}{hints.get(error.status or 0, '')}"
        return Unavailable(message, error.status, is_heavy=error.status == 504)
