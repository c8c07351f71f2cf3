"""What the page may ask of the server."""

import asyncio
from collections.abc import Awaitable, Callable

from pydantic import BaseModel, FiniteFloat, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Route

from streamgen.core.errors import StreamgenError
from streamgen.dashboard.access import is_from_own_page, read_body
from streamgen.dashboard.commands import CommandRequest, give
from streamgen.dashboard.page import as_json, chart_library, render_page
from streamgen.dashboard.sources.close_up import load_close_up
from streamgen.dashboard.sources.forecast import forecast
from streamgen.dashboard.sources.source import Source

#: Reading the source again takes time from following it.
_READINGS_AT_ONCE = 2


class _Query(BaseModel):
    key: str | None = None
    incident: str = ""
    search: str = ""
    epoch: str = ""
    revision: int = 0
    orders: str = ""
    awaited: str = ""
    start: FiniteFloat = 0.0
    end: FiniteFloat = 0.0


def make_app(source: Source) -> Starlette:
    board, html, library = source.board, render_page(), chart_library()
    readings = asyncio.Semaphore(_READINGS_AT_ONCE)

    async def page(_: Request) -> Response:
        return HTMLResponse(html)

    async def plotly(_: Request) -> Response:
        return FileResponse(library, headers={"Cache-Control": "private, max-age=3600"})

    def overview(query: _Query) -> object:
        offers: dict[str, object] = {"models": source.models, "commands": source.log is not None}
        offers |= board.in_force(query.orders, query.awaited)
        # In this order, a view that has finished loading comes with all its incidents.
        return board.overview(query.search) | board.news(query.epoch, query.revision) | offers

    def quick(view: Callable[[_Query], object]) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            return _json(view(_Query.model_validate(dict(request.query_params))))

        return answer

    def slow(view: Callable[[_Query], object]) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            query = _Query.model_validate(dict(request.query_params))
            async with readings:
                if await request.is_disconnected():  # the user has zoomed on
                    return Response(status_code=204)
                return _json(await run_in_threadpool(view, query))

        return answer

    async def command(request: Request) -> Response:
        if source.log is None:
            return _json({"error": "start the dashboard with --allow-commands"}, 403)
        if not is_from_own_page(request):
            return _json({"error": "a command is JSON, and not from another site's page"}, 403)
        asked = CommandRequest.model_validate_json(await read_body(request))
        return _json(await run_in_threadpool(give, source.log, asked))

    routes = {
        "/": page,
        "/plotly.js": plotly,
        "/api/overview": quick(overview),
        "/api/entity": quick(lambda q: board.entity(q.key)),
        "/api/incident": quick(lambda q: board.incident(q.incident)),
        "/api/close-up": slow(lambda q: load_close_up(source, q.key, q.start, q.end, q.incident)),
        "/api/forecast": slow(lambda q: forecast(board.held(q.key), source.model(q.key))),
    }
    if render := source.metrics:

        async def metrics(_: Request) -> Response:
            return Response(await run_in_threadpool(render), media_type="text/plain; version=0.0.4")

        routes["/metrics"] = metrics
    return Starlette(
        routes=[
            *(Route(*route) for route in routes.items()),
            Route("/api/command", command, methods=["POST"]),
        ],
        exception_handlers={ValidationError: _refusal, StreamgenError: _refusal},
    )


def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return _json({"error": ": ".join([*map(str, fault["loc"]), fault["msg"]])}, 400)
    return _json({"error": str(error)}, 409)


def _json(view: object, status: int = 200) -> Response:
    return Response(as_json(view), status, {"Cache-Control": "no-store"}, "application/json")
