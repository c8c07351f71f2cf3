"""Asking a schema registry, and telling its outages from the faults of a record."""

import base64
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from streamgen.core.errors import BadInput, StreamgenError, missing_extra
from streamgen.kafka.clients.interface import PATIENCE, Interrupted, Refused
from streamgen.pipeline.config.kafka import RegistrySettings

_NO_SUCH_SCHEMA = 40403
# A schema that is missing may yet be imported.
_ASK_AGAIN_SECONDS, _MOST_MISSING = 300.0, 10_000


class Registry:
    """Only the registry's own word that it has no such schema is `BadInput`."""

    def __init__(self, settings: RegistrySettings) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient
        except ImportError:
            raise missing_extra("kafka.schema_registry", "registry") from None
        options: dict[str, Any] = {"url": settings.url, "timeout": PATIENCE, "max.retries": 1}
        if settings.username is not None:
            password = settings.password.get_secret_value() if settings.password else ""
            options["basic.auth.user.info"] = f"{settings.username}:{password}"
        self._url = settings.url
        self.client = SchemaRegistryClient(options)
        self._missing: dict[int, float] = {}

    def schema_type(self, schema: int) -> str:
        """Return AVRO, PROTOBUF or JSON, or whatever else the registry calls the schema."""
        if 0 < schema < 2**31 and time.monotonic() >= self._missing.get(schema, 0.0):
            with self._asking():
                try:
                    return str(_filled(self.client.get_schema(schema)).schema_type or "AVRO")
                except Exception as error:
                    if getattr(error, "error_code", None) != _NO_SUCH_SCHEMA:
                        raise
            if len(self._missing) == _MOST_MISSING:
                self._missing.clear()
            self._missing[schema] = time.monotonic() + _ASK_AGAIN_SECONDS
        raise BadInput(f"the schema registry has no schema {schema}")

    def descriptors(self, schema: int) -> tuple[bytes, dict[str, bytes]]:
        """Return a Protobuf schema's file descriptor, and those that it refers to by name."""
        # The client's cache holds the schema as text, and knows nothing of formats.
        self.client.clear_caches()
        main, references = self.fetch(schema, "serialized")
        return self._decoded(main), {name: self._decoded(t) for name, t in references.items()}

    def fetch(self, schema: int, form: str | None = None) -> tuple[str, dict[str, str]]:
        """Return a schema's text, and by name that of each one that it refers to at any depth."""
        texts: dict[str, str] = {}
        with self._asking():
            main = _filled(self.client.get_schema(schema, fmt=form))
            wanted = list(main.references or ())
            while wanted:
                if (reference := wanted.pop()).name not in texts:
                    found = self.client.get_version(
                        reference.subject, reference.version, deleted=True, fmt=form
                    )
                    texts[reference.name] = _filled(found.schema).schema_str
                    wanted += found.schema.references or ()
        return main.schema_str, texts

    def outage(self, error: Exception) -> StreamgenError:
        """Return the error that makes a worker wait, or stop if waiting would not help."""
        self.client.clear_caches()  # it may have kept a wrong answer
        if getattr(error, "http_status_code", None) in (401, 403):
            return Refused(f"the schema registry at {self._url} refused the account")
        return Interrupted(
            f"cannot reach the schema registry at {self._url}, or something else answers there: "
            f"{error!s:.200}"
        )

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:
            raise self.outage(error) from None

    def _decoded(self, text: str) -> bytes:
        try:
            return base64.b64decode(text, validate=True)
        except ValueError:
            raise Refused(
                f"the schema registry at {self._url} gives Protobuf schemas only as text: "
                "upgrade it to a release that answers format=serialized"
            ) from None


def _filled(schema: Any) -> Any:
    if not schema.schema_str:
        raise ValueError("its answer holds no schema")
    return schema
