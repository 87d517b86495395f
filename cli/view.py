"""`nsss view`: a model in the browser."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nsss.errors import NsssError
from nsss.extras import require

from .console import tell
from .views import capture_if_any

if TYPE_CHECKING:
    from nsss.runs.fit import Progress
    from nsss.runs.plan import Plan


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
    from nsss.viewer.live import LiveView
    from nsss.viewer.server import listen, serving, url_of
    from nsss.viewer.stage import Stage
    from nsss.viewer.viewer import Viewer

    stage = Stage.of_capture(plan.capture)
    with listen(host, port) as listener, serving(listener) as server:
        watch = LiveView(server, Viewer(server, stage, plan.config.device, plan.capture.folder.name))
        tell(f"Viewer   {url_of(listener)}")
        yield watch


@click.command("view")
@click.argument("model", type=click.Path(path_type=Path))
@click.option("--data", type=click.Path(path_type=Path), help="The capture. Default: the run's own, if any.")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)
@address_options
def command(model: Path, data: Path | None, device: str, host: str, port: int | None) -> None:
    """Look at a model in the browser.

    MODEL is a run folder or a model file, from nsss or a Gaussian trainer. Ctrl-C ends it.
    """
    require("viewer", "nsss view")
    from nsss.devices import choose_device
    from nsss.model import load
    from nsss.viewer.server import listen, serving, url_of
    from nsss.viewer.stage import Stage
    from nsss.viewer.viewer import Viewer

    device = choose_device(device)
    with listen(host, port) as listener:
        mixture = load(model)
        if not len(mixture):
            raise NsssError(f"{model} has no components, so there is nothing to show. Give another model.")
        capture = capture_if_any(model, data, None)
        stage = Stage.of_capture(capture) if capture else Stage.of_model(mixture)
        with serving(listener) as server, suppress(KeyboardInterrupt):
            viewer = Viewer(server, stage, device, model.resolve().name)
            viewer.show(mixture)
            click.echo(f"Open {url_of(listener)} to see {len(mixture):,} components. Ctrl-C ends it.")
            viewer.warm_up()
            viewer.run()
