"""What both clients need to connect: the security settings, and the reason for a failure."""

from collections.abc import Sequence
from pathlib import Path

from streamgen.core.errors import ConfigError
from streamgen.kafka.clients.interface import Interrupted, Refused
from streamgen.pipeline.config.kafka import KafkaSettings
from streamgen.pipeline.config.sources import variable


def security(settings: KafkaSettings) -> dict[str, str]:
    """Return the security settings that are given, under librdkafka's names."""
    tls, sasl = settings.encryption, settings.sasl
    protocol = ("SASL_" if sasl else "") + ("SSL" if tls else "PLAINTEXT")
    given: dict[str, str | None] = {"security.protocol": protocol}
    if tls:
        for name in ("ca_file", "cert_file", "key_file"):
            if (path := getattr(tls, name)) and not Path(path).is_file():
                raise ConfigError(f"kafka.tls.{name}: there is no file {path}")
        given["ssl.ca.location"] = tls.ca_file
        given["ssl.certificate.location"] = tls.cert_file
        given["ssl.key.location"] = tls.key_file
        if tls.key_password:
            given["ssl.key.password"] = tls.key_password.get_secret_value()
    if sasl and sasl.uses_tokens:
        given["sasl.mechanism"] = "OAUTHBEARER"  # which also carries MSK's signed tokens
    elif sasl:
        if sasl.password is None:
            raise ConfigError(f"kafka.sasl needs {variable('kafka', 'sasl', 'password')} to be set")
        given["sasl.mechanism"] = sasl.mechanism
        given["sasl.username"] = sasl.username
        given["sasl.password"] = sasl.password.get_secret_value()
    return {name: value for name, value in given.items() if value is not None}


def unreachable(settings: KafkaSettings, causes: Sequence[str]) -> Interrupted | Refused:
    """Return the error for a first connection, given the client's words for each attempt."""
    place = f"Kafka at {settings.bootstrap_servers}"
    for cause in causes:
        if "authentication failed" in cause.lower():
            return Refused(f"{place} refused the account in kafka.sasl: {cause}")
        if "certificate verify failed" in cause.lower():
            return Refused(f"the certificate of {place} is not trusted; see kafka.tls: {cause}")
    # A broker may hang up on a wrong password before the client has read why.
    suspects = "kafka.tls and the account" if settings.sasl else "whether it needs TLS or SASL"
    cause = causes[0] if causes else "no answer"
    return Interrupted(f"cannot reach {place} ({cause}): check the address, and {suspects}")
