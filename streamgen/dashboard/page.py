"""The one page behind both the dashboard and the report."""

import base64
import hashlib
import importlib.util
from pathlib import Path
from string import Template
from typing import Any

from pydantic_core import to_json

from streamgen.core.errors import missing_extra

#: What serving the page needs. A report needs only the first.
SERVER_PACKAGES = ("plotly", "starlette", "uvicorn")

_STATIC = Path(__file__).parent / "static"
_STYLES = ("base", "overview", "timeline", "problem", "entity", "templates", "labels", "narrow")
_SCRIPTS = (
    *("base/text", "base/clock", "base/address", "base/pointer", "base/lists", "base/sources"),
    *("base/incidents", "base/problems", "charts/axes", "charts/traces", "charts/charts"),
    *("panels/status", "panels/totals", "panels/feed", "panels/timeline", "panels/labels"),
    *("panels/problem", "panels/templates", "panels/entity", "panels/orders", "panels/commands"),
    *("zoom", "detail", "app"),
)


def require_extra(*packages: str) -> None:
    """Say how to add the dashboard extra, unless its `packages` are there."""
    if not all(map(importlib.util.find_spec, packages)):
        raise missing_extra("a page of charts", "dashboard")


def chart_library() -> Path:
    """Return plotly.js, which ships inside the plotly package."""
    require_extra("plotly")
    spec = importlib.util.find_spec("plotly")
    assert spec is not None
    return Path(str(spec.origin)).parent / "package_data" / "plotly.min.js"


def as_json(view: object) -> bytes:
    return to_json(view, inf_nan_mode="null")


def render_page(data: dict[str, Any] | None = None) -> str:
    """Return the page. With `data` it is self-contained; without, it asks its server."""
    script = _static(*(f"scripts/{name}.js" for name in _SCRIPTS))
    if data is None:
        allowed, requests = f"'self' {_digest(script)}", "'self'"
        embedded = '<script id="plotly" src="plotly.js" async></script>'
    else:
        library = chart_library().read_text("utf-8")
        allowed, requests = f"{_digest(library)} {_digest(script)}", "'none'"
        # With no "<" in it, no text of the user's can end the element.
        text = as_json(data).decode().replace("<", r"\u003c")
        embedded = f'<script id="data" type="application/json">{text}</script>'
        embedded += f'<script id="plotly">{library}</script>'
    policy = (
        f"default-src 'none'; script-src {allowed}; connect-src {requests}; "
        "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    style = _static(*(f"styles/{name}.css" for name in _STYLES))
    return Template(_static("page.html")).substitute(
        policy=policy, style=style, scripts=f"{embedded}<script>{script}</script>"
    )


def _static(*names: str) -> str:
    return "\n".join((_STATIC / name).read_text("utf-8") for name in names)


def _digest(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
