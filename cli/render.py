"""`nsss render`: pictures of a model from a capture's cameras."""

from pathlib import Path

import click

from nsss.errors import NsssError

from .views import capture_of, view_options, views_of


@click.command("render")
@view_options
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="OUT",
    help="The folder for the pictures.",
)
def command(
    model: Path, data: Path | None, split: str | None, max_size: int | None, device: str, output: Path
) -> None:
    """Draw a model from a capture's cameras.

    MODEL is a run folder or a model file. Each picture is OUT/<its photo's name>.png.
    """
    from nsss.evaluate.pictures import is_render, save_renders
    from nsss.model import load
    from nsss.train.run_folder import check_outside

    from .progress import counted

    mixture, capture = load(model), capture_of(model, data, max_size)
    _, views = views_of(capture, split)
    if output.suffix.lower() in (".mp4", ".png", ".jpg") or output.is_file():
        raise NsssError(f"{output} names a file, but render writes a folder of pictures. Give -o a folder.")
    for path in (output / view.output_name for view in views):
        check_outside(capture, path.parent)
        if path.exists() and not is_render(path):
            raise NsssError(f"{path} is no render by nsss, and would be replaced. Give -o another folder.")
    save_renders(mixture, counted(views, "Rendering"), output, device)
    click.echo(f"Wrote {len(views):,} pictures to {output}")
