"""`nsss export`: a model in another program's format."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nsss.errors import NsssError
from nsss.files.atomic import obstacle_to_writing

from .console import tell
from .views import SPZ_AXES, open_model

if TYPE_CHECKING:
    from nsss.export.outcome import Quality
    from nsss.files.spz import SpzAxes
    from nsss.train.trainer import Progress


def _numbers(_context: click.Context, _option: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not six numbers, such as -1,-1,-1,1,1,1.") from None


@click.command("export")
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The file to write: .ply, .spz or .splat.",
)
@click.option(
    "--format",
    type=click.Choice(["3dgs", "spz", "splat", "sss", "nsss"]),
    help="Default: by FILE's ending, where .ply is 3dgs. sss is the layout of the paper's authors.",
)
@click.option(
    "--spz-axes",
    type=SPZ_AXES,
    help="Of a .spz MODEL, or else of FILE: rub, the format's own and the default, or rdf, a PLY's.",
)
@click.option("--output-spz-axes", type=SPZ_AXES, help="Of FILE, for when MODEL is a .spz too.")
@click.option("--sh-degree", type=click.IntRange(0, 3), help="The highest degree of harmonics to keep.")
@click.option("--upright", is_flag=True, help="Stand the scene upright, with its centre at the origin.")
@click.option(
    "--crop",
    callback=_numbers,
    metavar="X,Y,Z,X,Y,Z",
    help="Keep the box between two corners. With --upright, they are in the upright scene, where -y is up.",
)
@click.option("--drop-unseen", is_flag=True, help="Leave out the components that show in no photo.")
@click.option(
    "--steps",
    type=click.IntRange(min=0),
    metavar="N",
    help="The length of the fit; 0 skips it. Default: by the model's size.",
)
@click.option(
    "--score/--no-score", default=True, help="Measure what was lost (the default), or save the time."
)
@click.option("--data", type=click.Path(path_type=Path), help="The capture. Default: the run's own.")
@click.option(
    "--max-size",
    type=click.IntRange(min=0),
    metavar="N",
    help="The photos' longer side in pixels, at most; 0 keeps them. Default: the run's own.",
)
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
def command(
    model: Path,
    output: Path,
    data: Path | None,
    max_size: int | None,
    overwrite: bool,
    spz_axes: "SpzAxes | None",
    output_spz_axes: "SpzAxes | None",
    **options: Any,
) -> None:
    """Write a model for other programs, and say what was lost.

    MODEL is a run folder or a model file. Gaussian viewers show neither tails nor scoops, so the model is
    converted and briefly fitted: to its training photos or, without them, to its own renders.
    """
    from nsss.export.exporting import export_model, format_of
    from nsss.files.finding import find_model

    source, format = find_model(model), format_of(output, options["format"])
    _check_output(output, source, overwrite)
    if format == "spz" and source.suffix.lower() != ".spz":
        spz_axes, output_spz_axes = None, output_spz_axes or spz_axes
    if output_spz_axes and format != "spz":
        raise NsssError(f"{output} is no .spz file, so --output-spz-axes does nothing. Leave it out.")
    # The export checks the scene itself, if it uses the photos.
    opened = open_model(model, data, max_size, options["device"], spz_axes, checks_scene=False)
    with _progress() as on_step:
        options |= {"spz_axes": output_spz_axes or "rub", "on_step": on_step, "overwrite": overwrite}
        exported = export_model(opened.model, output, opened.capture, **options)
    for note in exported.notes:
        tell(note)
    click.echo(f"Wrote {exported.components:,} components to {output}")
    if exported.quality:
        click.echo(_in_words(exported.quality))


def _check_output(output: Path, source: Path, overwrite: bool) -> None:
    target = output.resolve()
    if target.is_dir():
        raise NsssError(f"{output} is a folder. Give -o the name of a file.")
    if obstacle := obstacle_to_writing(target.parent):  # better said before the fit than after it
        raise NsssError(f"{obstacle} is not a folder that you can write to. Give -o another place.")
    if target.exists() and target.samefile(source):
        raise NsssError(f"{output} is the model being exported, and would be lost. Give -o another name.")
    if (target.exists() or output.is_symlink()) and not overwrite:
        raise NsssError(f"{output} exists. Give -o another name, or replace it with --overwrite.")


@contextmanager
def _progress() -> Iterator[Callable[["Progress"], None]]:
    """A bar that appears only if there is a fit."""
    with ExitStack() as stack:
        bars: list[Callable[[Progress], None]] = []

        def show(progress: "Progress") -> None:
            from .progress import training_progress

            if not bars:
                bars.append(stack.enter_context(training_progress()))
            bars[0](progress)

        yield show


def _in_words(quality: "Quality") -> str:
    if quality.before is None:
        return f"PSNR against {quality.against}: {quality.after:.2f} dB"
    before, after = quality.before, quality.after
    return f"PSNR on {quality.against}: {before:.2f} dB before, {after:.2f} after ({after - before:+.2f})"
