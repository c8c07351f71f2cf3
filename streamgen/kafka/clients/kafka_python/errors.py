"""The library's errors, as those that `interface` names."""

import contextlib
from collections.abc import Iterator

from kafka import (
    errors,
)

from streamgen.kafka.clients.guards import (
    OTHER_MEMBERS,
)
from streamgen.kafka.clients.interface import (
    Interrupted,
    Refused,
    SettingRefused,
)

_LASTING = (
    errors.AuthorizationError,
    errors.InvalidRecordError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.InvalidTransactionTimeoutError,
    errors.KafkaConfigurationError,
    errors.MessageSizeTooLargeError,
    errors.SaslAuthenticationFailedError,
)


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        if isinstance(error, errors.InconsistentGroupProtocolError):
            raise Refused(OTHER_MEMBERS) from None
        if isinstance(error, (errors.InvalidConfigurationError, errors.PolicyViolationError)):
            raise SettingRefused(f"Kafka: {error}") from None
        # A failed transaction wraps the error that doomed it.
        lasting = any(isinstance(part, _LASTING) for part in (error, *error.args))
        raise (Refused if lasting else Interrupted)(f"Kafka: {error}") from None
