"""The library's errors, as those that `interface` names."""

import contextlib
from collections.abc import Iterator

from kafka import errors

from streamgen.kafka.clients.guards import CODEC_REFUSED, OTHER_MEMBERS
from streamgen.kafka.clients.interface import Interrupted, Refused, SettingRefused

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
_OF_THE_CODEC = (errors.UnsupportedCompressionTypeError, errors.UnsupportedForMessageFormatError)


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
        parts = (error, *error.args)
        if any(isinstance(part, _OF_THE_CODEC) for part in parts):
            raise Refused(f"{CODEC_REFUSED} ({error})") from None
        lasting = any(isinstance(part, _LASTING) for part in parts)
        raise (Refused if lasting else Interrupted)(f"Kafka: {error}") from None
