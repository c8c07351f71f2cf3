"""A worker's or a notifier's /metrics, /healthz and /readyz."""

import contextlib
import errno
import socket
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Protocol

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from streamgen.core.errors import ConfigError
from streamgen.pipeline.config.settings import MetricsSettings

#: A loop that has not turned for so many seconds is stuck.
STUCK_SECONDS = 300.0
_PORTS_TO_TRY = 100


class Monitored(Protocol):
    registry: CollectorRegistry

    @property
    def is_healthy(self) -> bool: ...

    @property
    def is_ready(self) -> bool: ...


@contextlib.contextmanager
def serving(settings: MetricsSettings, metrics: Monitored) -> Iterator[str]:
    """Serve on the first free port from `settings.port` up, and yield the address."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            checks = {"/healthz": metrics.is_healthy, "/readyz": metrics.is_ready}
            if path == "/metrics":
                self._reply(200, generate_latest(metrics.registry), CONTENT_TYPE_LATEST)
            elif path in checks:
                self._reply(*((200, b"yes\n") if checks[path] else (503, b"no\n")))
            else:
                self._reply(404, b"try /metrics, /healthz or /readyz\n")

        def log_message(self, *_: object) -> None:
            """Scrapes are not worth a line each."""

        def _reply(self, status: int, body: bytes, kind: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)

    with _listen(settings, Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()


def _listen(
    settings: MetricsSettings, handler: type[BaseHTTPRequestHandler]
) -> ThreadingHTTPServer:
    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET

    last = min(settings.port + _PORTS_TO_TRY, 1 << 16) - 1
    for port in range(settings.port, last + 1):
        try:
            return Server((settings.host, port), handler)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                place = f"{settings.host}:{port}"
                raise ConfigError(f"metrics: cannot listen on {place}: {error.strerror}") from None
    raise ConfigError(f"metrics: ports {settings.port} to {last} are all taken")
