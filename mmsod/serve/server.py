"""Running the app in uvicorn, so that no client can hold a connection or delay a shutdown indefinitely."""

import asyncio
from contextlib import suppress
from typing import Any

import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

SEND_TIMEOUT = 60
_SHUTDOWN_TIMEOUT = 15
_CHUNK_SIZE = 2**18


class _AbortableProtocol(H11Protocol):
    """ASGI has no way to drop a connection, and closing one waits for the client to read what is buffered."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.app_state = dict(self.app_state, transport=transport)


def run_server(app: ASGIApp, host: str, port: int) -> None:
    uvicorn.run(
        app,
        host=host,
        port=port,
        http=_AbortableProtocol,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT,
        access_log=False,
        server_header=False,
    )


async def abort_connection(request: Request) -> None:
    request.state.transport.abort()
    # uvicorn reports an incomplete response unless it has seen the disconnect.
    with suppress(asyncio.CancelledError):
        await wait_for_disconnect(request)


async def wait_for_disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def send_response(response: Response, send: Send) -> None:
    """Return once the client has read all but the last chunks, or raise `TimeoutError`.

    uvicorn buffers a message whole, and waits for the client only before the next one.
    """
    async with asyncio.timeout(SEND_TIMEOUT):
        await send(
            dict(type="http.response.start", status=response.status_code, headers=response.raw_headers)
        )
        for start in range(0, len(response.body), _CHUNK_SIZE):
            chunk = response.body[start : start + _CHUNK_SIZE]
            await send(dict(type="http.response.body", body=chunk, more_body=True))
        await send(dict(type="http.response.body"))
