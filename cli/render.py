"""`nsss render`: pictures of a model from a capture's cameras, or a video along a path."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nsss.errors import NsssError

from .console import tell
from .shots import Move, move_options, shot_of
from .views import open_model, view_options, views_of

if TYPE_CHECKING:
    import numpy as np

    from nsss.camera import Camera
    from nsss.capture import Capture
    from nsss.channels import Channel
    from nsss.files.spz import SpzAxes
    from nsss.model import Mixture

OTHER_FILES = [".png", ".jpg", ".jpeg", ".gif", ".webp", ".mov", ".m4v", ".webm", ".mkv", ".avi"]


@click.command("render")
@click.argument("model", type=click.Path(path_type=Path))
@view_options
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="OUT",
    help="A folder for the pictures, or a video ending in .mp4.",
)
@click.option(
    "--channel",
    type=click.Choice(["rgb", "depth", "alpha", "nu", "scoops"]),
    default="rgb",
    show_default=True,
    help="What to show.",
)
@move_options
def command(
    model: Path,
    data: Path | None,
    split: str | None,
    max_size: int | None,
    device: str,
    spz_axes: "SpzAxes | None",
    output: Path,
    channel: "Channel",
    **options: Any,
) -> None:
    """Draw a model from a capture's cameras, or make a video of it.

    MODEL is a run folder or a model file. Each picture is OUT/<its photo's name>.png. With --orbit, --tour or
    --path, they are the numbered frames of a video instead. An OUT ending in .mp4 is the video itself.
    """
    is_video = output.suffix.lower() == ".mp4"
    move = Move(**options)
    move.check(is_video=is_video, split=split)
    _check_output(output, is_video=is_video)

    from nsss.evaluate.pictures import frame_path, save_frames, save_pictures, save_video
    from nsss.exposures import Exposures
    from nsss.runs.run_folder import check_outside

    of_photos = not (is_video or move.asked)
    needs_capture, needs_split = of_photos or move.tour, split != "all" and (of_photos or bool(split))
    opened = open_model(
        model, data, max_size, device, spz_axes, needs_capture=needs_capture, needs_split=needs_split
    )
    mixture, capture = opened.model, opened.capture
    if not len(mixture):
        raise NsssError(f"{model} has no components, so there is nothing to draw. Give a trained model.")
    if capture and needs_split and capture.assumed:
        tell(f"Warning: The split is assumed: nothing proves which of these photos {model} was trained on.")
    if capture and of_photos:
        _, views = views_of(capture, split)
        paths = [output / view.output_name for view in views]
        _check_pictures(paths, capture)
        save_pictures(_painted(mixture, channel, device, [view.camera for view in views]), paths)
        click.echo(f"Wrote {len(views):,} pictures to {output}")
        return

    shot = shot_of(move, mixture, capture, split)
    cameras = shot.frames(max_size)
    # With its gains, a frame at a photo's very pose would flicker.
    mixture = replace(mixture, exposures=Exposures(mixture.exposures.vignette))
    pictures = _painted(mixture, channel, device, cameras)
    if is_video:
        check_outside(capture, output)
        save_video(pictures, output, cameras[0].width, cameras[0].height, shot.fps)
    else:
        _check_pictures([frame_path(output, index) for index in range(len(cameras))], capture)
        save_frames(pictures, output)
    click.echo(
        f"Wrote {len(cameras):,} frames, {len(cameras) / shot.fps:.3g} s at {shot.fps:.4g} fps, to {output}"
    )


def _painted(
    mixture: "Mixture", channel: "Channel", device: str, cameras: Sequence["Camera"]
) -> Iterator["np.ndarray"]:
    from nsss.channels import Painter

    from .progress import counted

    return map(Painter(mixture, channel, device), counted(cameras, "Rendering"))


def _check_output(output: Path, *, is_video: bool) -> None:
    from nsss.extras import require

    if is_video:
        require("video", "Writing an MP4 file")
        from nsss.files.video import is_rendered_video

        if output.exists() and not (output.is_file() and is_rendered_video(output)):
            raise NsssError(f"{output} is no render by nsss, and would be replaced. Give -o another name.")
    elif output.is_file() or (output.suffix.lower() in OTHER_FILES and not output.is_dir()):
        raise NsssError(
            f"{output} names a file, but render writes a folder of pictures or an MP4 video. "
            "Give -o a folder, or a name ending in .mp4."
        )


def _check_pictures(paths: Iterable[Path], capture: "Capture | None") -> None:
    from nsss.evaluate.pictures import is_render
    from nsss.runs.run_folder import check_outside

    for path in paths:
        check_outside(capture, path.parent)
        if path.exists() and not is_render(path):
            raise NsssError(f"{path} is no render by nsss, and would be replaced. Give -o another folder.")
