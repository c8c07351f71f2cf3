"""Posting each change of an incident to a webhook, at least once."""

import hashlib
import logging
import time
from collections import Counter

import orjson

from streamgen.notify.endpoint import Endpoint, Undelivered, credentials
from streamgen.notify.receiver import Pending
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.incidents.ledger import Incident

log = logging.getLogger(__name__)

# Progress is saved this often, which bounds what a crash repeats.
_TURN_SECONDS = 1.0
# Answers that may be about one request, and not the whole server.
_REJECTIONS = (400, 409, 413, 422, 500)


class Webhook:
    """See `receiver.Receiver`. It has one entry for each change that is not yet accepted."""

    def __init__(self, config: PipelineConfig, pending: Pending) -> None:
        self._config, self._pending = config, pending
        notify = config.notify
        assert notify.webhook is not None
        account = notify.webhook_username, notify.webhook_password
        headers = credentials("webhook", notify.webhook_token, *account)
        self._endpoint = Endpoint("the webhook", notify.webhook.get_secret_value(), headers)
        self._rejections: Counter[str] = Counter()

    def take(self, change: Incident) -> None:
        self._pending.put(hashlib.sha256(orjson.dumps(change)).hexdigest()[:32], change)

    def deliver(self) -> None:
        if not self._endpoint.is_ready:
            return
        deadline = time.monotonic() + _TURN_SECONDS
        # A rejected incident goes behind the others. The sort is stable, so it keeps its order.
        queue = sorted(self._pending.entries.items(), key=lambda e: self._rejections[e[1]["id"]])
        for name, change in queue:
            if time.monotonic() > deadline or not self._send(name, change):
                return
            self._pending.remove(name)

    def _send(self, name: str, change: Incident) -> bool:
        incident = change["id"]
        body = change | {"pipeline": self._config.name, "link": self._config.notify.link(incident)}
        try:
            self._endpoint.post("", body, {"Idempotency-Key": name})
        except Undelivered as error:
            if error.status in _REJECTIONS:
                self._rejections[incident] += 1
                error = Undelivered(f"{error} to incident {incident}")
            self._endpoint.back_off(error)
            return False
        del self._rejections[incident]
        log.info("told the webhook that incident %s is %s", incident, change["status"])
        return True
