"""`nsss view`: a model in the browser."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from nsss.train.fit import Progress
    from nsss.train.plan import Plan


def address_options(command: Callable[..., Any]) -> Callable[..., Any]:
    host = click.option("--host", default="127.0.0.1", show_default=True, help="The viewer's address.")
    port = click.option("--port", type=click.IntRange(0, 65535), help="The viewer's port.")
    return host(port(command))


@contextmanager
def live_view(plan: "Plan", host: str, port: int | None) -> Iterator[Callable[["Progress"], None]]:
    raise NotImplementedError
    yield


@click.command("view")
def command() -> None:
    """Look at a model in the browser."""
