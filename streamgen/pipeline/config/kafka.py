"""The `kafka` section of the pipeline file. docs/settings.md and security.md explain it."""

import re
from importlib.util import find_spec
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from streamgen.pipeline.config.section import Settings

_TOPIC = r"^[A-Za-z0-9._-]{1,249}$"
Topic = Annotated[str, Field(pattern=_TOPIC)]

# Client options that the guarantees rest on, or that a setting of ours decides.
_RESERVED_OPTIONS = frozenset(
    {
        "acks",
        "auto_commit_enable",
        "auto_offset_reset",
        "bootstrap_servers",
        "enable_auto_commit",
        "enable_idempotence",
        "enable_partition_eof",
        "group_id",
        "group_protocol",
        "isolation_level",
        "metadata_broker_list",
        "partition_assignment_strategy",
        "request_required_acks",
        "session_timeout_ms",
        "transaction_timeout_ms",
        "transactional_id",
    }
)
# Options that decide whether the broker is who it says, each with the value that makes sure.
_VERIFYING_OPTIONS = {
    "enable_ssl_certificate_verification": "true",
    "ssl_check_hostname": "true",
    "ssl_endpoint_identification_algorithm": "https",
}
# For each SASL mechanism: the settings that it needs, and those that it also takes. Secrets are
# asked for only on connecting, so that `score --pipeline` works without them.
_WITH_PASSWORD = (("username",), ("password",))
_SASL_SETTINGS = {
    "OAUTHBEARER": (("token_url", "client_id"), ("client_secret", "scope", "extensions")),
    "AWS_MSK_IAM": (("region",), ()),
}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _one_or_more_topics(given: Any) -> str | tuple[str, ...]:
    topics = tuple(map(str, given if isinstance(given, list | tuple) else [given]))
    if not topics or not all(re.fullmatch(_TOPIC, topic) for topic in topics) or given is None:
        raise ValueError(
            "should be a topic or a list of them, of letters, digits, '.', '_' and '-'"
        )
    return topics if len(topics) > 1 else topics[0]


class TlsSettings(Settings):
    """Encryption. The broker's certificate and host name are always verified."""

    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    key_password: SecretStr | None = None


class SaslSettings(Settings):
    """The account at the broker."""

    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = (
        "PLAIN"
    )
    username: str | None = None
    password: SecretStr | None = None
    token_url: str | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None
    scope: str | None = None
    extensions: dict[str, str] = Field(default_factory=dict)
    region: Annotated[str, Field(pattern=r"^[a-z0-9-]+$")] | None = None

    @property
    def uses_tokens(self) -> bool:
        return self.mechanism in _SASL_SETTINGS

    @field_validator("token_url")
    @classmethod
    def _keeps_the_secret(cls, given: str | None) -> str | None:
        if given is None:
            return None
        url = urlsplit(given)
        is_private = url.scheme == "https" or (url.scheme == "http" and url.hostname in _LOOPBACK)
        is_whole = url.hostname and url.port != 0 and re.fullmatch(r"[!-~]+", given)
        if not is_private or not is_whole or "@" in url.netloc:
            raise ValueError("should be an https:// address with no account in it")
        return given

    @field_validator("extensions")
    @classmethod
    def _fit_the_protocol(cls, given: dict[str, str]) -> dict[str, str]:
        """RFC 7628, section 3.1."""
        for name, value in given.items():
            if name == "auth" or not re.fullmatch(r"[A-Za-z]+=[ -~]+", f"{name}={value}"):
                raise ValueError("should have names of letters, other than auth, and ASCII values")
        return given

    @model_validator(mode="after")
    def _fits_the_mechanism(self) -> Self:
        needed, optional = _SASL_SETTINGS.get(self.mechanism, _WITH_PASSWORD)
        for name, value in self:
            if value and name not in ("mechanism", *needed, *optional):
                raise ValueError(f"{name} does not go with the mechanism {self.mechanism}")
        if missing := [name for name in needed if not getattr(self, name)]:
            raise ValueError(f"{missing[0]} is required with the mechanism {self.mechanism}")
        return self


class RegistrySettings(Settings):
    """The schema registry, for input in Avro, Protobuf or JSON Schema."""

    url: Annotated[str, Field(pattern=r"^https?://[^@]+$")]
    username: str | None = None
    password: SecretStr | None = None


class KafkaSettings(Settings):
    """Where events come from and results go. Durations are in seconds."""

    bootstrap_servers: str
    input: Annotated[str | tuple[str, ...], BeforeValidator(_one_or_more_topics)]
    output: Topic
    alerts: Topic | None = None
    dead_letters: Topic | None = None
    input_is_keyed: bool = False
    repartition: bool = False
    start: Literal["earliest", "latest"] = "earliest"
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "zstd"
    replication_factor: Annotated[int, Field(ge=1)] | None = None
    commit_interval: Annotated[float, Field(gt=0, le=10)] = 0.025
    checkpoint_interval: Annotated[float, Field(ge=0, le=900)] = 10.0
    # Takeover after a crash waits for both, and for the broker's sweep of dead transactions.
    session_timeout: Annotated[float, Field(ge=1, le=300)] = 10.0
    transaction_timeout: Annotated[float, Field(ge=1, le=300)] = 5.0
    tls: TlsSettings | Literal[False] | None = None
    sasl: SaslSettings | None = None
    schema_registry: RegistrySettings | None = None
    options: dict[str, Any] = Field(default_factory=dict, repr=False)

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.input,) if isinstance(self.input, str) else self.input

    @property
    def encryption(self) -> TlsSettings | None:
        """The TLS in force. A password never travels in the clear unless `tls` is false."""
        if self.tls is None and self.sasl is not None:
            return TlsSettings()
        return self.tls or None

    @model_validator(mode="before")
    @classmethod
    def _with_the_faster_client(cls, given: Any) -> Any:
        """Options go by one client's own names, so they must not meet another by surprise."""
        is_free = isinstance(given, dict) and not given.get("options")
        return (
            {"client": "confluent"} | given if is_free and find_spec("confluent_kafka") else given
        )

    @field_validator("bootstrap_servers", mode="before")
    @classmethod
    def _addresses(cls, given: Any) -> str:
        listed = given if isinstance(given, list) else str(given).split(",")
        addresses = [str(address).strip() for address in listed]
        shape = r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?"
        if not addresses or not all(re.fullmatch(shape, address) for address in addresses):
            raise ValueError("should be host:port, or several of them with commas between")
        return ",".join(addresses)

    @field_validator("tls", mode="plain")
    @classmethod
    def _switch_or_section(cls, given: Any) -> TlsSettings | Literal[False] | None:
        if given is None:
            return None
        if given in (False, "false"):
            return False
        return TlsSettings.model_validate({} if given in (True, "true") else given)

    @field_validator("options")
    @classmethod
    def _passed_through(cls, given: dict[str, Any]) -> dict[str, Any]:
        options = {name.replace(".", "_"): value for name, value in given.items()}
        if reserved := sorted(options.keys() & _RESERVED_OPTIONS):
            raise ValueError(f"{reserved[0]} is set by streamgen and cannot be passed through")
        for name, safe in _VERIFYING_OPTIONS.items():
            if str(options.get(name, safe)).lower() != safe:
                raise ValueError(
                    f"{name} cannot be switched off: the broker's certificate and host name are "
                    "always verified. kafka.tls.ca_file names the authorities to trust"
                )
        return options

    @model_validator(mode="after")
    def _stays_encrypted(self) -> Self:
        protocol = str(self.options.get("security_protocol", "SSL"))
        if self.encryption and not protocol.upper().endswith("SSL"):
            raise ValueError("options.security_protocol would switch TLS off; only tls: false may")
        if self.sasl and self.sasl.mechanism == "AWS_MSK_IAM" and not self.encryption:
            raise ValueError("AWS_MSK_IAM works only over TLS: take out tls: false")
        return self
