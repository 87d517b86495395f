"""`nsss export`: a model in another program's format."""

from pathlib import Path
from typing import Literal

import click

from nsss.errors import NsssError


@click.command("export")
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The file to write.",
)
@click.option(
    "--format",
    "layout",
    required=True,
    type=click.Choice(["sss"]),
    help="sss: the PLY layout of the paper's authors.",
)
def command(model: Path, output: Path, layout: Literal["sss"]) -> None:
    """Write a model in another program's format.

    MODEL is a run folder or a model file. Whatever the format cannot hold is reported.
    """
    from nsss.files.model_file import find_model
    from nsss.model import load

    source = find_model(model)
    if output.resolve().exists() and output.resolve().samefile(source):
        raise NsssError(f"{output} is the model being exported, and would be lost. Give -o another name.")
    if output.is_file() and not _is_an_export(output, layout):
        raise NsssError(f"{output} exists, and is no earlier export. Give -o another name, or remove it.")
    mixture = load(source)
    output.parent.mkdir(parents=True, exist_ok=True)
    for loss in mixture.save(output, layout):
        click.echo(loss, err=True)
    click.echo(f"Wrote {len(mixture):,} components to {output}")


def _is_an_export(path: Path, layout: str) -> bool:
    from nsss.files.model_file import read_model_file

    try:
        return read_model_file(path).layout == layout
    except NsssError:
        return False
