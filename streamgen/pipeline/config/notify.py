"""The `notify` section of the pipeline file. docs/paging.md explains each setting."""

import re
from typing import Annotated, Literal
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator

from streamgen.pipeline.config.section import Duration, OneOrMoreNames, Settings, listed

#: The labels that the notifier itself gives an alert.
OWN_LABELS = ("alertname", "pipeline", "incident", "group", "kind", "key", "peers")


def is_label_name(name: str) -> bool:
    """Say whether every release of Alertmanager takes this name. It keeps `__` for itself."""
    return bool(re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", name))


def _check_url(url: str) -> str:
    """Refuse here what the HTTP client would refuse later, in words that quote the address."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.port != 0
        is_valid &= bool((parts.hostname or "").encode("idna"))
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-~]+", url):
        raise ValueError("should be an address that starts with https:// or http://, in ASCII")
    if "@" in parts.netloc:
        raise ValueError("should hold no account or password")
    return url


def _check_base(url: str) -> str:
    if re.search(r"[?#]", _check_url(url)):
        raise ValueError("should be an address with no ? or #")
    return url.rstrip("/")


class NotifySettings(Settings):
    """Who hears of incidents."""

    alertmanager: OneOrMoreNames = None
    alertmanager_token: SecretStr | None = None
    alertmanager_username: str | None = None
    alertmanager_password: SecretStr | None = None
    # Many services put a token in the path.
    webhook: SecretStr | None = None
    webhook_token: SecretStr | None = None
    webhook_username: str | None = None
    webhook_password: SecretStr | None = None
    dashboard: Annotated[str, AfterValidator(_check_base)] = "http://127.0.0.1:8050"
    labels: dict[str, str] = Field(default_factory=dict)
    min_severity: Literal["warning", "critical"] = "critical"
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
            _check_base(url)
        return given

    @field_validator("webhook")
    @classmethod
    def _address(cls, given: SecretStr | None) -> SecretStr | None:
        if given is not None:
            _check_url(given.get_secret_value())
        return given

    @field_validator("alertmanager_token", "webhook_token")
    @classmethod
    def _fits_a_header(cls, given: SecretStr | None) -> SecretStr | None:
        if given is None:
            return None
        token = given.get_secret_value().strip()  # a mounted secret often ends in a newline
        if not re.fullmatch(r"[!-~]+", token):
            raise ValueError("should be printable ASCII, with no spaces")
        return SecretStr(token)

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
