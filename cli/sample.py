"""`nsss sample`: the built-in capture."""

from pathlib import Path

import click


@click.command("sample")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def command(folder: Path) -> None:
    """Write a small capture of a toy train, to try nsss on.

    DIR must be new, empty, or hold this sample untouched. Anything else is refused and left as it is.
    """
    from rich.console import Console

    from nsss.sample import write_sample

    with Console(stderr=True).status("Ray-tracing the toy train"):
        written = write_sample(folder)
    click.echo(
        f"Wrote the sample capture to {folder}" if written else f"{folder} already holds the sample capture"
    )
