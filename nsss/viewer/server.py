"""Start viser on exactly the address asked for, answering only its own page."""

import errno
import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from urllib.parse import urlsplit

import viser
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from nsss.errors import NsssError
from nsss.viewer.viser_patches import started_viser

USUAL_PORTS = range(8080, 8180)
# viser's page is one file. Its own check of a path lets a Windows drive letter replace the page's folder.
PAGE_PATHS = ["/", "/index.html"]


@contextmanager
def serving(listener: socket.socket) -> Iterator[viser.ViserServer]:
    private = _is_loopback(listener.getsockname()[0])
    with started_viser(listener, partial(_objection, private=private)) as server:
        server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        yield server


def listen(host: str, port: int | None) -> socket.socket:
    """A socket on that port or, given none, on the first free one of the usual."""
    try:
        # Without IPv6 first, "localhost" means what it does in `ssh -L` and to every browser.
        family, *_, address = min(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError):
        raise NsssError(f"--host {host} is no known address. Give one of this machine's.") from None
    for number in [*USUAL_PORTS, 0] if port is None else [port]:
        try:
            return socket.create_server((address[0], number, *address[2:]), family=family)
        except OSError as error:
            if error.errno == errno.EADDRNOTAVAIL:
                raise NsssError(
                    f"--host {host} is not an address of this machine. Give one that is."
                ) from None
            cause = "in use" if error.errno == errno.EADDRINUSE else f"not allowed ({error.strerror})"
    raise NsssError(f"Port {number} on {host} is {cause}. Give another --port, or none to take a free one.")


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if ipaddress.ip_address(host).is_unspecified else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _objection(connection: ServerConnection, request: Request, private: bool) -> Response | None:
    """Any site's script may open a websocket to loopback, or point its own name there, and see the photos."""
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if private and not _is_loopback(urlsplit(f"//{host}").hostname or ""):
        return connection.respond(HTTPStatus.FORBIDDEN, "Open the viewer as localhost, or give it --host.\n")
    if origin is not None and urlsplit(origin).netloc != host:
        return connection.respond(HTTPStatus.FORBIDDEN, "The viewer answers only its own page.\n")
    if "?" in request.path:  # a query can make the page load another server's content, scripts included
        response = connection.respond(HTTPStatus.SEE_OTHER, "")
        response.headers["Location"] = "./"
        return response
    if request.path not in PAGE_PATHS:
        return connection.respond(HTTPStatus.NOT_FOUND, "The viewer serves only its own page.\n")
    return None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
