"""The `notify` section of the pipeline file. docs/paging.md explains each setting."""

import re
from typing import Literal
from urllib.parse import quote

from pydantic import Field, SecretStr, field_validator

from streamgen.pipeline.config.addresses import BaseUrl, Token, check_base, check_url
from streamgen.pipeline.config.section import Duration, OneOrMoreNames, Settings, listed

#: The labels that the notifier itself gives an alert.
OWN_LABELS = ("alertname", "pipeline", "incident", "group", "kind", "key", "peers")


def is_label_name(name: str) -> bool:
    """Say whether every release of Alertmanager takes this name. It keeps `__` for itself."""
    return bool(re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", name))


class NotifySettings(Settings):
    """Who hears of incidents."""

    alertmanager: OneOrMoreNames = None
    alertmanager_token: Token | None = None
    alertmanager_username: str | None = None
    alertmanager_password: SecretStr | None = None
    # Many services put a token in the path.
    webhook: SecretStr | None = None
    webhook_token: Token | None = None
    webhook_username: str | None = None
    webhook_password: SecretStr | None = None
    dashboard: BaseUrl = "http://127.0.0.1:8050"
    labels: dict[str, str] = Field(default_factory=dict)
    min_severity: Literal["warning", "critical"] = "critical"
    samples: bool = False
    resend: Duration = 30.0
    min_firing: Duration | None = None

    @property
    def alertmanagers(self) -> tuple[str, ...]:
        return tuple(url.rstrip("/") for url in listed(self.alertmanager))

    def link(self, name: str, kind: str = "incident") -> str:
        """Return the address at which the dashboard shows an incident or a problem."""
        return f"{self.dashboard}/#{kind}={quote(name, safe='')}"

    @field_validator("alertmanager")
    @classmethod
    def _addresses(cls, given: OneOrMoreNames) -> OneOrMoreNames:
        for url in listed(given):
            check_base(url)
        return given

    @field_validator("webhook")
    @classmethod
    def _address(cls, given: SecretStr | None) -> SecretStr | None:
        if given is not None:
            check_url(given.get_secret_value())
        return given

    @field_validator("labels")
    @classmethod
    def _usable_names(cls, given: dict[str, str]) -> dict[str, str]:
        for name in given:
            if name in OWN_LABELS:
                raise ValueError(f"{name} is set by streamgen")
            if not is_label_name(name):
                raise ValueError(
                    f"{name!r} is no label's name: use letters, digits and '_', and a letter first"
                )
        return given
