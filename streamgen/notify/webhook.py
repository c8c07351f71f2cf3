"""Posting each change of an incident to a webhook, at least once."""

import hashlib
import logging
import time
from collections import Counter

import orjson

from streamgen.core.http import HttpError
from streamgen.notify.endpoint import Endpoint
from streamgen.notify.receiver import Pending
from streamgen.pipeline.config.accounts import credentials
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.incidents.ledger import Incident, reaches

log = logging.getLogger(__name__)

# Progress is saved this often, which bounds what a crash repeats.
_TURN_SECONDS = 1.0
# The server as a whole is away or busy. Any other answer may be about one request.
_BUSY = (None, 408, 429, 502, 503, 504)
# Once the pauses are this long, it may be the one request that breaks the server each time.
_SUSPECT_SECONDS = 1.0


class Webhook:
    """See `receiver.Receiver`. It has one entry for each change that is not yet accepted."""

    def __init__(self, config: PipelineConfig, pending: Pending) -> None:
        self._config, self._pending = config, pending
        notify = config.notify
        assert notify.webhook is not None
        account = notify.webhook_username, notify.webhook_password
        headers = credentials("notify.webhook_", notify.webhook_token, *account)
        self._endpoint = Endpoint("the webhook", notify.webhook.get_secret_value(), headers)
        self._failures: Counter[str] = Counter()
        self._is_busy = False

    @property
    def is_failing(self) -> bool:
        return bool(self._endpoint.pause)

    def take(self, change: Incident) -> None:
        if reaches(change, self._config.notify.min_severity):
            change = change if self._config.notify.samples else _without_samples(change)
            self._pending.put(hashlib.sha256(orjson.dumps(change)).hexdigest()[:32], change)

    def deliver(self) -> None:
        deadline = time.monotonic() + _TURN_SECONDS
        # An incident that failed goes behind the others. The sort is stable, so it keeps its order.
        queue = sorted(self._pending.entries.items(), key=lambda e: self._failures[e[1]["id"]])
        for name, change in queue:
            if time.monotonic() > deadline:
                return
            # The pause after a rejection is only for the incidents that have failed.
            must_wait = self._is_busy or change["id"] in self._failures
            if must_wait and not self._endpoint.is_ready:
                return
            if not self._send(name, change):
                return
            self._pending.remove(name)

    def _send(self, name: str, change: Incident) -> bool:
        incident = change["id"]
        body = change | {"pipeline": self._config.name, "link": self._config.notify.link(incident)}
        try:
            self._endpoint.post("", body, {"Idempotency-Key": name})
        except HttpError as error:
            self._is_busy = error.status in _BUSY or error.retry_after > 0
            if not self._is_busy or self._endpoint.pause >= _SUSPECT_SECONDS:
                self._failures[incident] += 1
            self._endpoint.back_off(error, f" for incident {incident}")
            return False
        self._is_busy = False
        del self._failures[incident]
        log.info("told the webhook that incident %s is %s", incident, change["status"])
        return True


def _without_samples(change: Incident) -> Incident:
    """A real line of a log may hold a secret."""
    if not any("sample" in reason for reason in change.get("explanation") or ()):
        return change
    reasons = [{n: own for n, own in r.items() if n != "sample"} for r in change["explanation"]]
    return change | {"explanation": reasons}
