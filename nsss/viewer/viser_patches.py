"""All that nsss changes in viser, each with what would let it go."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import rich
import viser
import websockets.asyncio.server
from websockets.asyncio.server import ServerConnection, serve
from websockets.http11 import Request, Response


class _Server(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """viser opens a public tunnel for any page that asks. This can go once that can be turned off."""


@contextmanager
def started_viser(
    listener: socket.socket, objection: Callable[[ServerConnection, Request], Response | None]
) -> Iterator[viser.ViserServer]:
    """A silent server on that socket. It sees only the requests to which there is no objection."""

    def guarded(handler: Any, _host: str, _port: int, process_request: Any, **options: Any) -> serve:
        def answer(connection: ServerConnection, request: Request) -> Response | None:
            return objection(connection, request) or process_request(connection, request)

        return serve(handler, sock=listener, process_request=answer, **options)

    # This can go once `verbose=False` also silences the banner and the farewell.
    with _replaced(rich.get_console(), "quiet", True):
        # This can go once viser takes a socket, and a function that vets requests.
        with _replaced(websockets.asyncio.server, "serve", guarded):
            server = _Server("127.0.0.1", 0, verbose=False)
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)
