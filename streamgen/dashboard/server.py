"""The web server. Pages ask for views, so a slow one holds up nothing but itself."""

import socket

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from streamgen.core.errors import ConfigError
from streamgen.dashboard.access import Guard, is_loopback
from streamgen.dashboard.board import Board
from streamgen.dashboard.page import as_json, chart_library, render_page

TOKEN_VARIABLE = "STREAMGEN_DASHBOARD_TOKEN"

_SHORTEST_TOKEN = 16
_HEADERS = [
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
    ("Referrer-Policy", "no-referrer"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
]


def make_app(board: Board, token: str | None) -> ASGIApp:
    html, library = render_page(), chart_library()

    async def page(_: Request) -> Response:
        return HTMLResponse(html)

    async def plotly(_: Request) -> Response:
        return FileResponse(library, headers={"Cache-Control": "private, max-age=3600"})

    async def overview(request: Request) -> Response:
        return _view(board.overview(request.query_params.get("search", "")))

    async def entity(request: Request) -> Response:
        return _view(board.entity(request.query_params.get("key")))

    routes = {"/": page, "/plotly.js": plotly, "/api/overview": overview, "/api/entity": entity}
    return Guard(Starlette(routes=[Route(*route) for route in routes.items()]), token)


def _view(view: object) -> Response:
    return Response(as_json(view), 200, {"Cache-Control": "no-store"}, "application/json")


class Server:
    """Listens from the moment it is made, so that `url` can be opened before `run`."""

    def __init__(self, board: Board, host: str, port: int, token: str | None) -> None:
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
        shown_host = f"[{host}]" if ":" in host else host
        self.url = f"http://{shown_host}:{self._socket.getsockname()[1]}/"
        config = uvicorn.Config(
            make_app(board, token or None),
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
