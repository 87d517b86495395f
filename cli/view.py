"""`nsss view`: a model in the browser."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nsss.errors import NsssError
from nsss.extras import require

from .console import tell
from .views import open_model, spz_axes_option

if TYPE_CHECKING:
    from nsss.files.spz import SpzAxes
    from nsss.runs.plan import Plan
    from nsss.train.trainer import Progress


def address_options(command: Callable[..., Any]) -> Callable[..., Any]:
    host = click.option(
        "--host",
        default="127.0.0.1",
        show_default=True,
        help="The viewer's address. With 0.0.0.0, anyone on the network can see the model and its photos.",
    )
    port = click.option(
        "--port",
        type=click.IntRange(0, 65535),
        metavar="N",
        help="The viewer's port. Default: the first free one from 8080.",
    )
    return host(port(command))


@contextmanager
def live_view(plan: "Plan", host: str, port: int | None) -> Iterator[Callable[["Progress"], None]]:
    """Yields the trainer's `on_step`."""
    require("viewer", "--view")
    from nsss.evaluate.split import with_split
    from nsss.viewer.live import LiveView
    from nsss.viewer.server import listen, serving, url_of
    from nsss.viewer.viewer import Viewer
    from nsss.viewer.world import BrowserWorld

    world = BrowserWorld.of_capture(with_split(plan.capture, plan.provenance))
    with listen(host, port) as listener, serving(listener) as server:
        watch = LiveView(server, Viewer(server, world, plan.config.device, plan.capture.folder.name))
        tell(f"Viewer   {url_of(listener)}")
        yield watch


@click.command("view")
@click.argument("model", type=click.Path(path_type=Path))
@click.option("--data", type=click.Path(path_type=Path), help="The capture. Default: the run's own, if any.")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)
@spz_axes_option
@address_options
def command(
    model: Path, data: Path | None, device: str, spz_axes: "SpzAxes | None", host: str, port: int | None
) -> None:
    """Look at a model in the browser.

    MODEL is a run folder or a model file, from nsss or a Gaussian trainer. Ctrl-C ends it.
    """
    require("viewer", "nsss view")
    from nsss.devices import choose_device
    from nsss.viewer.server import listen, serving, url_of
    from nsss.viewer.viewer import Viewer
    from nsss.viewer.world import BrowserWorld

    device = choose_device(device)
    with listen(host, port) as listener:
        opened = open_model(model, data, None, device, spz_axes)
        mixture, capture = opened.model, opened.capture
        if not len(mixture):
            raise NsssError(f"{model} has no components, so there is nothing to show. Give another model.")
        world = BrowserWorld.of_capture(capture) if capture else BrowserWorld.of_model(mixture)
        with serving(listener) as server, suppress(KeyboardInterrupt):
            viewer = Viewer(server, world, device, model.resolve().name)
            if opened.other_scene:
                server.gui.add_markdown("**The model does not resemble these photos.**", order=-1)
            viewer.show(mixture)
            click.echo(f"Open {url_of(listener)} to see {len(mixture):,} components. Ctrl-C ends it.")
            viewer.warm_up()
            viewer.run()
