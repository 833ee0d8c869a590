"""The HTTP routes."""

import hmac
from contextlib import AsyncExitStack

from msgspec.structs import asdict
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from duebell.engine import Engine
from duebell.errors import DuebellError, InvalidRequest, Unauthorized
from duebell.server.bodies import Allowance, read_body
from duebell.server.responses import answer, problem
from duebell.server.streams import stream, while_connected
from duebell.wire import operations, requests
from duebell.wire.names import check_queue_name
from duebell.wire.operations import OPERATIONS, Operation
from duebell.wire.reading import convert, decode


class Routes:
    """What every listener shares."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # Apart, so that acks never wait behind schedules that are being slowed.
        self._schedules, self._others = Allowance(), Allowance()

    def app(self, *, token: str | None) -> Starlette:
        """With no token, anyone who can connect is let in."""
        routes = [self._route(operation, token) for operation in OPERATIONS]
        routes += [Route("/healthz", self._health), Route("/readyz", self._readiness)]
        app = Starlette(routes=routes, exception_handlers={HTTPException: _no_route, Exception: _fault})
        app.router.redirect_slashes = False
        return app

    def _route(self, operation: Operation, token: str | None) -> Route:
        adds_events = operation in (operations.PUT, operations.SCHEDULE)
        call = _Call(self._engine, operation, token, self._schedules if adds_events else self._others)
        # An id with a slash in it is a bad id, not an unknown route.
        route = Route(operation.path.replace("{id}", "{id:path}"), call)
        route.methods = {operation.method}  # Without HEAD, which on a stream would lease events to nobody.
        return route

    async def _health(self, _: Request) -> Response:
        trouble = self._engine.trouble
        return problem(503, trouble) if trouble else answer({"status": "ok"})

    async def _readiness(self, request: Request) -> Response:
        return problem(503, "Duebell is stopping") if self._engine.draining else await self._health(request)


class _Call:
    def __init__(self, engine: Engine, operation: Operation, token: str | None, allowance: Allowance) -> None:
        self._engine = engine
        self._operation = operation
        self._token = token and token.encode()
        self._allowance = allowance

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._respond(Request(scope, receive), send)
        except DuebellError as error:
            response = problem(error.status, str(error))
        except ClientDisconnect:
            return
        if response is not None:
            await response(scope, receive, send)

    async def _respond(self, http: Request, send: Send) -> Response | None:
        self._check_token(http)
        engine, operation = self._engine, self._operation
        queue = "" if operation is operations.QUEUES else check_queue_name(http.path_params["queue"])
        async with AsyncExitStack() as stack:
            request = self._read(http, await read_body(http, self._allowance, stack))
            if isinstance(request, requests.Stream):
                await stream(engine, queue, request, http.receive, send)
            elif isinstance(request, requests.Claim) and request.wait_ms:
                async with while_connected(http.receive):
                    return answer(await engine.claim(queue, request))
            else:
                return answer(await engine.call(operation, queue, request))
        return None

    def _check_token(self, http: Request) -> None:
        if not self._token:
            return
        scheme, _, given = http.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthorized("Authorization: send the daemon's token, as `Authorization: Bearer TOKEN`")
        if not hmac.compare_digest(given.strip().encode(), self._token):
            raise Unauthorized("Authorization: this is not the daemon's token")

    def _read(self, http: Request, body: bytes) -> object:
        """A field in the wrong place is refused: ignoring a `revision` or a `limit` could lose events."""
        operation = self._operation
        query = _read_query(http) if http.scope["query_string"] else {}
        named = {"id": http.path_params["id"]} if "id" in http.path_params else {}
        if not operation.has_body:
            if body.strip() not in (b"", b"{}"):
                raise InvalidRequest(f"{operation.method} takes no body: put its fields in the query string")
            if "id" in query:
                raise InvalidRequest("unknown field `id`")
            return convert(operation.request, query | named)
        if query:
            raise InvalidRequest(f"{min(query):.100}: {operation.method} takes its fields in a JSON body")
        if operation is operations.PUT:
            id = convert(requests.NewEvent, named).id
            return requests.NewEvent(id=id, **asdict(decode(requests.Put, body)))
        return decode(operation.request, body)


def _read_query(http: Request) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, value in http.query_params.multi_items():
        if name in fields:
            raise InvalidRequest(f"{name:.100}: is given twice")
        if value:
            fields[name] = value
    return fields


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    detail = f"there is no route {request.method} {request.scope['path']:.200}"
    return problem(error.status_code, detail, error.headers)


async def _fault(_: Request, error: Exception) -> Response:
    return problem(500, "Duebell met a fault of its own; its log has the details")
