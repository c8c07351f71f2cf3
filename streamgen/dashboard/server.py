"""The web server. Pages ask for views, so a slow one holds up nothing but itself."""

import socket

import uvicorn

from streamgen.core.errors import ConfigError
from streamgen.dashboard.access import Guard, is_loopback
from streamgen.dashboard.routes import make_app
from streamgen.dashboard.sources.source import Source

TOKEN_VARIABLE = "STREAMGEN_DASHBOARD_TOKEN"

_SHORTEST_TOKEN = 16
_HEADERS = [
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
    ("Referrer-Policy", "same-origin"),  # with none at all, the sign-in form has no Origin
    ("Cross-Origin-Resource-Policy", "same-origin"),
]


class Server:
    """Listens from the moment it is made, so that `url` can be opened before `run`."""

    def __init__(self, source: Source, host: str, port: int, token: str | None) -> None:
        if len(token or "") < _SHORTEST_TOKEN and (token or not is_loopback(host)):
            raise ConfigError(
                f"set {TOKEN_VARIABLE} to a secret of at least {_SHORTEST_TOKEN} characters; "
                "any address but loopback needs one"
            )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            raise ConfigError(
                f"cannot listen on port {port}: {error}; try another --port"
            ) from None
        host = socket.gethostname() if host in ("0.0.0.0", "::") else host  # pages link to it
        shown_host = f"[{host}]" if ":" in host else host
        self.url = f"http://{shown_host}:{self._socket.getsockname()[1]}/"
        config = uvicorn.Config(
            Guard(make_app(source), token or None),
            headers=_HEADERS,
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,
            limit_concurrency=500,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until `stop`, Ctrl-C or SIGTERM."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
