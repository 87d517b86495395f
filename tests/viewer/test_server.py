"""Where the viewer listens, and whom it answers."""

import errno
import socket
from http.client import HTTPConnection
from pathlib import Path
from unittest.mock import Mock

import pytest
import viser
import websockets.asyncio.server
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from nsss.errors import NsssError
from nsss.viewer import server
from nsss.viewer.server import listen, serving, url_of


@pytest.fixture(scope="module")
def running():
    with listen("127.0.0.1", 0) as listener, serving(listener) as viser_server:
        yield viser_server


def get(running, path="/", **headers):
    connection = HTTPConnection("127.0.0.1", running.get_port())
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response


def test_it_serves_on_the_given_socket_and_prints_nothing(capfd):
    with listen("localhost", 0) as listener, serving(listener) as running:
        assert url_of(listener) == f"http://127.0.0.1:{running.get_port()}"
        assert get(running).status == 200
    assert capfd.readouterr() == ("", "")


def test_a_port_in_use_is_refused_when_named_and_passed_over_when_not(monkeypatch):
    with listen("127.0.0.1", 0) as first:
        with listen("127.0.0.1", 0) as second:
            taken, free = first.getsockname()[1], second.getsockname()[1]
        with pytest.raises(NsssError, match=f"Port {taken} on 127.0.0.1 is in use"):
            listen("127.0.0.1", taken)
        monkeypatch.setattr(server, "USUAL_PORTS", [taken, free])
        with listen("127.0.0.1", None) as chosen:
            assert chosen.getsockname() == ("127.0.0.1", free)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("getaddrinfo", socket.gaierror(), "is no known address"),
        ("create_server", OSError(errno.EADDRNOTAVAIL, ""), "is not an address of this machine"),
        (
            "create_server",
            OSError(errno.EACCES, "Permission denied"),
            r"is not allowed \(Permission denied\)",
        ),
    ],
)
def test_an_unusable_address_is_explained(monkeypatch, call, error, message):
    monkeypatch.setattr(socket, call, Mock(side_effect=error))
    with pytest.raises(NsssError, match=message):
        listen("127.0.0.1", 0)


@pytest.mark.parametrize("origin", ["https://site.example", "null", "http://127.0.0.1:1"])
def test_another_sites_page_gets_no_websocket(running, origin):
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://127.0.0.1:{running.get_port()}", origin=origin, proxy=None)


@pytest.mark.parametrize(("host", "status"), [("site.example", 403), ("localhost:9", 200), ("[::1]:9", 200)])
def test_loopback_answers_only_to_its_own_names_on_any_forwarded_port(running, host, status):
    assert get(running, Host=host, Origin=f"http://{host}").status == status


def test_a_link_cannot_point_the_page_at_another_server(running):
    response = get(running, "/?websocket=ws://site.example")
    assert (response.status, response.getheader("Location")) == (303, "./")


@pytest.mark.parametrize(
    "path",
    [
        "/C:/Users/me/notes.txt",
        "/c%3A%5CUsers%5Cme%5Cnotes.txt",
        "/D:notes.txt",
        "/%5C%5Cserver%5Cshare%5Cnotes.txt",
        "//server/share/notes.txt",
        "/%5C%5C%3F%5CC:%5Cnotes.txt",
        "/..%20/notes.txt",
        "/index.html::$DATA",
        "/CON",
        "/%00",
    ],
)
def test_no_other_path_is_even_looked_up(running, monkeypatch, path):
    """On Windows, these lead out of the page's folder or to a device."""
    monkeypatch.setattr(Path, "is_file", is_file := Mock(return_value=False))
    assert get(running, path).status == 404 and not is_file.called


def test_every_file_of_the_page_is_served(running):
    folder = Path(viser.__file__).parent / "client" / "build"
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*")]
    assert {get(running, f"/{name}").status for name in names} == {200}


def test_websockets_is_left_as_it_was():
    usual = websockets.asyncio.server.serve
    with listen("127.0.0.1", 0) as listener, serving(listener):
        assert websockets.asyncio.server.serve is usual


def test_no_public_tunnel_is_ever_opened(running, monkeypatch):
    monkeypatch.setattr(viser._viser, "ViserTunnel", tunnel := Mock())
    assert running.request_share_url() is None and not tunnel.called
