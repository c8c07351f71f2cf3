"""An incident as the labels and annotations of an alert."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from streamgen.pipeline.config.notify import OWN_LABELS, is_label_name
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.incidents.ledger import Incident, severity

# Alertmanager holds every alert in memory, and the services behind it refuse long messages.
_LONGEST_TEXT = 1_000


def labels(incident: Incident, config: PipelineConfig) -> dict[str, str]:
    """Return what identifies the alert, and what routes and silences can match."""
    own = {name: incident.get(name) for name in ("group", "kind", "key", "peers")}
    own |= {"alertname": "StreamgenIncident", "pipeline": config.name, "incident": incident["id"]}
    own["severity"] = severity(incident)
    parts = entity if isinstance(entity := incident.get("entity"), dict) else {}
    names = label_names(parts, {*OWN_LABELS, "severity", *config.notify.labels})
    return _texts(own | config.notify.labels | {names[field]: parts[field] for field in parts})


def annotations(incident: Incident, config: PipelineConfig) -> dict[str, str]:
    """Return what people read. It may change while the alert fires."""
    told = _texts(
        {n: incident.get(n) for n in ("message", "status", "start", "end", "peak", "score")}
    )
    subject = _texts({"key": incident.get("key")}).get("key", config.name)
    summary = f"{subject}: {told['message']}" if "message" in told else subject
    links = {"link": config.notify.link(incident["id"])}
    links["problem_link"] = config.notify.link(incident["group"], "problem")
    samples = (reason.get("sample") for reason in incident.get("explanation") or ())
    told |= _texts({"sample": next(filter(None, samples), None)}) if config.notify.samples else {}
    return told | {"summary": summary} | links | origin_annotations(incident)


def origin_annotations(incident: Incident) -> dict[str, str]:
    """Return the key of its problem's likeliest origin, and the problem's message."""
    return _texts({name: incident.get(name) for name in ("origin", "problem")})


def label_names(fields: Collection[str], taken: Collection[str]) -> dict[str, str]:
    """Give each of a key's fields a label's name of its own.

    >>> label_names(["meta.site", "meta_site", "group", "5xx"], taken=["group"])
    {'meta_site': 'meta_site', '5xx': 'key_5xx', 'group': 'key_group', 'meta.site': 'key_meta_site'}
    """
    names = {field: field for field in fields if is_label_name(field) and field not in taken}
    for field in sorted(set(fields) - set(names)):
        name = re.sub(r"\W", "_", field, flags=re.ASCII)
        while not is_label_name(name) or name in taken or name in names.values():
            name = f"key_{name}"
        names[field] = name
    return names


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    """To Alertmanager, an empty value and a missing one are the same."""
    texts = {name: str(value) for name, value in values.items() if value not in (None, "")}
    return {
        name: text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}\u2026"
        for name, text in texts.items()
    }
