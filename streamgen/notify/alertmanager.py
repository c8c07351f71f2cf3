"""Keeping an alert firing in Alertmanager for each open incident, through its v2 API.

Alertmanager tells nobody of an alert that ends before its group is next sent. So an alert is ended
only once it is *announced*: it has fired, with no failure between, for as long as a route can wait.
It may also lose an end, so that is sent again for five minutes, as its clients are asked to do.
"""

import logging
import math
import time
from typing import Any

import orjson

from streamgen.core.durations import MINUTE
from streamgen.core.http import HttpError
from streamgen.core.times import format_time, parse_time
from streamgen.notify.alerts import annotations, labels, origin_annotations
from streamgen.notify.endpoint import Endpoint
from streamgen.notify.receiver import Pending
from streamgen.notify.routes import DEFAULT_WAIT, longest_wait
from streamgen.pipeline.config.accounts import credentials
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.incidents.ledger import Incident, is_open, reaches, severity

log = logging.getLogger(__name__)

# How long an alert outlives a missed resend, so that a notifier's restart is not taken for an end.
_GRACE_SECONDS = 15 * MINUTE
# For Alertmanager's timers to run late, and its clock to be behind ours.
_MARGIN_SECONDS = 1.0
_REPEAT_END_SECONDS = 5 * MINUTE
_BATCH = 200


class Alertmanager:
    """See `receiver.Receiver`. It has an entry for each alert that is still to be sent."""

    def __init__(self, config: PipelineConfig, pending: Pending) -> None:
        self._config, self._pending = config, pending
        notify = config.notify
        account = notify.alertmanager_username, notify.alertmanager_password
        headers = credentials("notify.alertmanager_", notify.alertmanager_token, *account)
        self._cluster = [Endpoint("Alertmanager", url, headers) for url in notify.alertmanagers]
        self._min_firing = DEFAULT_WAIT
        self._firing_since: dict[str, float] = {}
        # Not saved: a new notifier repeats each end for the whole time.
        self._ended_at: dict[str, float] = {}
        self._changed: set[str] = set()
        #: What has lately been said of each group's origin, which all its alerts are to say.
        self._origins: dict[str, dict[str, str]] = {}
        self._resent_at = -math.inf

    @property
    def is_failing(self) -> bool:
        return all(endpoint.pause for endpoint in self._cluster)

    def take(self, change: Incident) -> None:
        # Other labels are another alert, so a warning's ends when its incident becomes critical.
        name, warning, entries = change["id"], f"{change['id']} (warning)", self._pending.entries
        if severity(change) == "critical":
            if warning in entries and entries[warning]["is_open"]:
                self._update(warning, change, is_firing=False)
        elif warning in entries or "severity" not in self._config.notify.labels:
            name = warning
        # An incident that had already ended may still be accepted.
        is_due = (
            reaches(change, self._config.notify.min_severity) and change["status"] != "accepted"
        )
        self._origins[change["group"]] = origin_annotations(change)
        if is_due or name in entries:
            self._update(name, change, is_open(change))

    def _update(self, name: str, change: Incident, is_firing: bool) -> None:
        """The first labels stay, whatever settings change."""
        first = {"labels": labels(change, self._config), "is_announced": False}
        news = {"annotations": annotations(change, self._config), "is_open": is_firing}
        self._pending.put(name, self._pending.entries.get(name, first) | news)
        self._changed.add(name)
        self._ended_at.pop(name, None)

    def _share_origins(self) -> None:
        """A page's title can use only the annotations that all its alerts have in common."""
        for name, alert in list(self._pending.entries.items()) if self._origins else ():
            told = alert["annotations"] | self._origins.get(alert["labels"].get("group"), {})
            if told != alert["annotations"] and not _is_over(alert):
                self._pending.put(name, alert | {"annotations": told})
                self._changed.add(name)
        self._origins = {}

    def deliver(self) -> None:
        self._share_origins()
        # Those that failed come last, so that a dead member does not hold up a page.
        ready = sorted((at for at in self._cluster if at.is_ready), key=lambda at: at.pause)
        now, alerts = time.monotonic(), self._pending.entries
        is_resend = now >= self._resent_at + self._config.notify.resend
        due = {name: a for name, a in alerts.items() if is_resend or self._is_due(name, now)}
        if not ready or not due:
            return
        accepted = [self._send(endpoint, due) for endpoint in ready]
        if not any(accepted):
            self._start_over(since=math.inf)
            return
        if is_resend:
            self._resent_at = now
        self._changed.clear()
        for name, alert in due.items():
            self._note_sent(name, alert, now)

    def _is_due(self, name: str, now: float) -> bool:
        alert = self._pending.entries[name]
        may_end = alert["is_announced"] or self._has_fired_long_enough(name, now)
        is_to_end = not alert["is_open"] and name not in self._ended_at
        return name in self._changed or (is_to_end and may_end)

    def _has_fired_long_enough(self, name: str, now: float) -> bool:
        return now >= self._firing_since.get(name, math.inf) + self._min_firing

    def _note_sent(self, name: str, alert: dict[str, Any], now: float) -> None:
        if _is_over(alert):
            if name not in self._ended_at:
                self._ended_at[name] = now
                log.info("ended the alert of incident %s", name)
            elif now >= self._ended_at[name] + _REPEAT_END_SECONDS:
                self._pending.remove(name)
                del self._ended_at[name]
        elif alert["is_announced"]:
            return
        elif self._has_fired_long_enough(name, now):
            # Saved before the end is sent: a restart must not fire an ended alert again.
            self._pending.put(name, alert | {"is_announced": True})
            del self._firing_since[name]
        elif name not in self._firing_since:
            self._firing_since[name] = time.monotonic()
            log.info("fired the alert of incident %s", name)

    def _start_over(self, since: float) -> None:
        """Alertmanager keeps alerts only in memory, and may have lost those from before `since`."""
        self._firing_since = {name: at for name, at in self._firing_since.items() if at >= since}
        if self._resent_at < since:
            self._resent_at = -math.inf

    def _send(self, endpoint: Endpoint, alerts: dict[str, dict[str, Any]]) -> bool:
        try:
            self._read_status(endpoint)
            now = endpoint.server.now()
            postable = [self._postable(name, alert, now) for name, alert in alerts.items()]
            for first in range(0, len(postable), _BATCH):
                endpoint.post("/api/v2/alerts", postable[first : first + _BATCH])
        except HttpError as error:
            endpoint.back_off(error)
            return False
        return True

    def _read_status(self, endpoint: Endpoint) -> None:
        """Learn how long its routes wait, and when it started."""
        started, wait = None, DEFAULT_WAIT
        try:
            status = orjson.loads(endpoint.server.request("GET", "/api/v2/status"))
            started, wait = parse_time(status["uptime"]), longest_wait(status["config"]["original"])
        except HttpError as error:
            if error.status is None or error.retry_after:
                raise
        except (ValueError, LookupError, TypeError):
            pass  # a hosted service or a proxy may take alerts, and show no status
        self._min_firing = self._config.notify.min_firing or wait + _MARGIN_SECONDS
        # Behind a load balancer each answer is another replica's, so a change is no restart.
        if started is not None and (age := endpoint.server.now() - started) >= 0:
            self._start_over(since=time.monotonic() - age)

    def _postable(self, name: str, alert: dict[str, Any], now: float) -> dict[str, Any]:
        """`now` is by Alertmanager's clock, to which an end in the future is no end."""
        # Never event times: an old start skips `group_wait`, and a future end keeps it firing.
        # Alertmanager keeps the earliest start that it was given.
        start, end = now, now + self._config.notify.resend + _GRACE_SECONDS
        if _is_over(alert):
            # A repeat has the same end, which in time passes on any clock.
            ago = time.monotonic() - self._ended_at[name] if name in self._ended_at else 0.0
            end = now - ago - _MARGIN_SECONDS
            start = end - _MARGIN_SECONDS
        return {
            "labels": alert["labels"],
            "annotations": alert["annotations"],
            "generatorURL": alert["annotations"]["link"],
            "startsAt": format_time(start),
            "endsAt": format_time(end),
        }


def _is_over(alert: dict[str, Any]) -> bool:
    return bool(alert["is_announced"] and not alert["is_open"])
