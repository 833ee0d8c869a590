"""What is served without a token: the dashboard's files, and the API reference. Neither holds any data."""

import json
from importlib.resources import files
from pathlib import PurePath

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from duebell.currencies import DECIMALS, USUAL_DECIMALS
from duebell.server import openapi

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{directive} 'none'" for directive in ("base-uri", "form-action", "frame-ancestors", "trusted-types")),
    "require-trusted-types-for 'script'",  # So no string can become markup, even by a slip of ours.
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def page_routes() -> list[Route]:
    return [
        Route("/", _file),
        Route("/dashboard/currencies.js", _currencies),
        Route("/dashboard/{name}", _file),
        Route("/openapi.json", _reference),
    ]


def _file(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    for file in (files("duebell") / "dashboard").iterdir():
        if file.name == name and (media_type := _MEDIA_TYPES.get(PurePath(name).suffix)):
            return Response(file.read_bytes(), headers=_HEADERS, media_type=media_type)
    raise HTTPException(404)


def _currencies(_: Request) -> Response:
    """This module is made from the daemon's table, so that the dashboard cannot come to disagree with it."""
    module = f"export const DECIMALS = {json.dumps(DECIMALS)}, USUAL_DECIMALS = {USUAL_DECIMALS};\n"
    return Response(module, headers=_HEADERS, media_type=_MEDIA_TYPES[".js"])


def _reference(_: Request) -> Response:
    return Response(openapi.document(), media_type="application/json")
