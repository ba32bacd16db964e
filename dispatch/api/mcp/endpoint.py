"""/mcp. Every request is checked and authenticated here, and then answered by the SDK with no session."""

import asyncio

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.types import INVALID_REQUEST, PARSE_ERROR
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from accounts.resource import challenge
from dispatch.api.callers import identify
from dispatch.api.mcp.context import UnreadableBody, check_source, read_request
from dispatch.api.mcp.faults import as_refusals
from dispatch.api.mcp.handlers import build_server
from secondkey_common.errors import Refusal, TryLater, Unauthenticated
from secondkey_common.threads import in_pool

# The size of a request is limited before it gets here.
NO_LIMIT = 2**62


class WrongMethod(Refusal):
    """This endpoint takes only POST: it has no sessions and no event stream."""

    status = 405


class Transport:
    """The SDK's transport needs a task that outlives requests. It ends when its event loop does."""

    def __init__(self) -> None:
        self.manager = StreamableHTTPSessionManager(
            build_server(), stateless=True, json_response=True, max_request_body_size=NO_LIMIT
        )
        self.ready = asyncio.Event()
        self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            async with self.manager.run():
                self.ready.set()
                await asyncio.Future()
        finally:
            del _transports[asyncio.get_running_loop()]


_transports: dict[asyncio.AbstractEventLoop, Transport] = {}


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    request = Request(scope, receive)
    try:
        check_source(request.headers)
        with as_refusals():
            caller = await in_pool(identify, request.headers.get("authorization", ""))
        if request.method != "POST":
            raise WrongMethod
        visit, body = read_request(caller, request.headers, await request.body())
    except ClientDisconnect:
        return
    except Refusal as refusal:
        await _refuse(refusal)(scope, receive, send)
        return

    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    loop = asyncio.get_running_loop()
    transport = _transports.get(loop) or _transports.setdefault(loop, Transport())
    await transport.ready.wait()
    await transport.manager.handle_request({**scope, "visit": visit}, replay, send)


def _refuse(refusal: Refusal) -> JSONResponse:
    code = PARSE_ERROR if isinstance(refusal, UnreadableBody) else INVALID_REQUEST
    error = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": str(refusal)}}
    response = JSONResponse(error, refusal.status)
    if isinstance(refusal, Unauthenticated):
        response.headers["WWW-Authenticate"] = challenge()
    if isinstance(refusal, TryLater):
        response.headers["Retry-After"] = str(refusal.seconds)
    if isinstance(refusal, WrongMethod):
        response.headers["Allow"] = "POST"
    return response
