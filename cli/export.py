"""`nsss export`: a model in another program's format."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nsss.errors import NsssError
from nsss.files.atomic import obstacle_to_writing

from .console import tell
from .views import capture_if_any

if TYPE_CHECKING:
    from nsss.export.outcome import Quality
    from nsss.runs.fit import Progress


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
    model: Path, output: Path, data: Path | None, max_size: int | None, overwrite: bool, **options: Any
) -> None:
    """Write a model for other programs, and say what was lost.

    MODEL is a run folder or a model file. Gaussian viewers show neither tails nor scoops, so the model is
    converted and briefly fitted: to its training photos or, without them, to its own renders.
    """
    from nsss.export.exporting import export_model, format_of
    from nsss.files.model_file import find_model
    from nsss.model import load

    _check_output(output, find_model(model), format_of(output, options["format"]), overwrite)
    mixture, capture = load(model), capture_if_any(model, data, max_size)
    with _progress() as on_step:
        exported = export_model(mixture, output, capture, on_step=on_step, **options)
    for note in exported.notes:
        tell(note)
    click.echo(f"Wrote {exported.components:,} components to {output}")
    if exported.quality:
        click.echo(_in_words(exported.quality))


def _check_output(output: Path, source: Path, format: str, overwrite: bool) -> None:
    target = output.resolve()
    if target.is_dir():
        raise NsssError(f"{output} is a folder. Give -o the name of a file.")
    if obstacle := obstacle_to_writing(target.parent):  # better said before the fit than after it
        raise NsssError(f"{obstacle} is not a folder that you can write to. Give -o another place.")
    if target.exists() and target.samefile(source):
        raise NsssError(f"{output} is the model being exported, and would be lost. Give -o another name.")
    # A Gaussian file may be another trainer's work, and nothing in it says that it is not.
    if target.exists() and not overwrite and not (format == "sss" and _has_the_authors_layout(output)):
        finding = "exists, and is no earlier export" if format == "sss" else "exists"
        raise NsssError(f"{output} {finding}. Give -o another name, or replace it with --overwrite.")


def _has_the_authors_layout(path: Path) -> bool:
    from nsss.files.model_file import read_model_file

    try:
        return read_model_file(path).layout == "sss"
    except NsssError:
        return False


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
