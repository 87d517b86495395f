"""`nsss poses`: camera poses from bare photos or a video."""

from pathlib import Path

import click

from .console import tell


@click.command("poses")
@click.argument("source", metavar="PHOTOS|VIDEO", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    required=True,
    metavar="DATA",
    help="The capture's folder, which must be new or empty.",
)
@click.option(
    "--frames",
    type=int,
    metavar="N",
    help="How many frames to take from a video, at most. Default: 60 to 300, by how far the camera moves.",
)
def command(source: Path, output: Path, frames: int | None) -> None:
    """Find camera poses for photos or a video.

    It writes a COLMAP capture: upright copies of the photos, without their tags, and sparse/0.
    """
    from nsss.poses import find_poses

    from .progress import step_progress

    with step_progress() as on_progress:
        placement = find_poses(source, output, frames=frames, on_progress=on_progress)
    if placement.advice:
        tell(placement.advice)
    click.echo(f"Wrote the capture to {click.format_filename(output)}\n{placement}")
