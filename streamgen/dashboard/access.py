"""Who may see the dashboard."""

import hashlib
import hmac
import ipaddress
import re
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

# The form has no action, so the address keeps its fragment, which may name an incident.
_SIGN_IN = """<!doctype html><html lang="en"><title>streamgen</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<form method="post"
style="font: 16px system-ui; margin: 20vh auto; max-width: 20rem; display: grid; gap: .75rem">
<label for="token">This dashboard needs its token.</label>
<input id="token" name="token" type="password" autofocus>{}<button>Open</button></form>"""
_WRONG_TOKEN = '<b role="alert" style="color: #d42a3d">That is not the token.</b>'
_LONGEST_BODY = 16 << 10


async def read_body(request: Request) -> bytes:
    """Return a request's body, or nothing if it is longer than any that the page sends."""
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LONGEST_BODY:
            return b""
    return body


def is_from_own_page(request: Request) -> bool:
    """Say whether a request may change something. `Guard` has checked any `Origin`.

    No form can send JSON, and another site's script would first need a consent that it never gets.
    """
    is_json = request.headers.get("content-type", "").partition(";")[0] == "application/json"
    return is_json and request.headers.get("sec-fetch-site", "same-origin") == "same-origin"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Refuses other sites' pages, and anyone without the token if there is one.

    With no token the Host must be a loopback name, or a page whose own name was pointed at this
    machine could read the results. With one, any name may lead here.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token
        self._pass = hashlib.sha256(f"streamgen {token}".encode()).hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (await self._intercept(Request(scope, receive)) or self._app)(scope, receive, send)

    async def _intercept(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        parts = re.fullmatch(r"(?:\[([\da-fA-F:.]+)\]|([\w.-]+))(?::(\d+))?", host)
        if not parts or (self._token is None and not is_loopback(parts[1] or parts[2])):
            return PlainTextResponse("Open the dashboard as localhost or 127.0.0.1.", 403)
        if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Other sites may not use the dashboard.", 403)
        if self._token is None:
            return None
        # Browsers share cookies among a host's ports.
        cookie = f"streamgen-{parts[3] or 'default'}"
        if request.method == "POST" and request.url.path == "/":
            form = parse_qs((await read_body(request)).decode(errors="replace"))
            if not _same(form.get("token", [""])[0], self._token):
                return _sign_in(_WRONG_TOKEN)
            signed_in = RedirectResponse("./", 303)
            signed_in.set_cookie(cookie, self._pass, httponly=True, samesite="lax")
            return signed_in
        bearer = _same(request.headers.get("authorization", ""), f"Bearer {self._token}")
        if bearer or _same(request.cookies.get(cookie, ""), self._pass):
            return None
        return _sign_in("")


def _sign_in(remark: str) -> Response:
    return HTMLResponse(_SIGN_IN.format(remark), 401, {"WWW-Authenticate": "Bearer"})


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
