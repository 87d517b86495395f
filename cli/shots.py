"""The options of `render` that move the camera, and the shot that they ask for."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nsss.errors import NsssError

from .views import views_of

if TYPE_CHECKING:
    from nsss.capture import Capture
    from nsss.model import Mixture
    from nsss.paths.shot import Shot

_OPTIONS = [
    click.option("--orbit", is_flag=True, help="Circle the subject, as far as the photos cover it."),
    click.option("--tour", is_flag=True, help="Glide through the capture's cameras. The default for an MP4."),
    click.option("--path", type=click.Path(path_type=Path), metavar="FILE", help="A nerfstudio camera path."),
    click.option(
        "--path-frame",
        metavar="FILE|model",
        help="The path's coordinates: a nerfstudio run's dataparser_transforms.json, or the model's own.",
    ),
    click.option(
        "--seconds",
        type=click.FloatRange(min=0, min_open=True),
        metavar="S",
        help="The video's length. Default: 8 for an orbit, and otherwise the path's own.",
    ),
    click.option(
        "--fps",
        type=click.FloatRange(0.01, 1000),
        metavar="N",
        help="Frames a second. Default: 30, or the path's own.",
    ),
    click.option(
        "--up",
        type=click.Choice(["x", "y", "z", "-x", "-y", "-z"]),
        help="The model's axis that points up, for an orbit or tour. Default: found from the scene.",
    ),
]


def move_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class Move:
    orbit: bool
    tour: bool
    path: Path | None
    path_frame: str | None
    seconds: float | None
    fps: float | None
    up: str | None

    @property
    def asked(self) -> int:
        return self.orbit + self.tour + bool(self.path)

    def check(self, *, is_video: bool, split: str | None) -> None:
        if self.asked > 1:
            raise click.UsageError("Give only one of --orbit, --tour and --path.")
        if self.path_frame and not self.path:
            raise click.UsageError("--path-frame describes a camera path. Give --path too.")
        if self.path and (self.up or split):
            raise click.UsageError(
                "--path gives every camera, so --up and --split do nothing. Leave them out."
            )
        if math.isnan((self.seconds or 0) + (self.fps or 0)):
            raise click.UsageError("--seconds and --fps must be numbers.")
        if not (is_video or self.asked) and (self.seconds or self.fps or self.up):
            raise click.UsageError(
                "--seconds, --fps and --up are for a video. Add --orbit or --tour, or end -o in .mp4."
            )


def shot_of(move: Move, mixture: "Mixture", capture: "Capture | None", split: str | None) -> "Shot":
    shot = (
        _from_file(move.path, move.path_frame, capture)
        if move.path
        else _planned(move, mixture, capture, split)
    )
    return replace(shot, seconds=move.seconds or shot.seconds, fps=move.fps or shot.fps)


def _planned(move: Move, mixture: "Mixture", capture: "Capture | None", split: str | None) -> "Shot":
    import numpy as np

    from nsss.paths.framing import solid_points
    from nsss.paths.orbit import orbit_capture, orbit_model

    points = solid_points(mixture.origin, mixture.means, mixture.opacities)
    cameras = [view.camera for view in views_of(capture, split or "all")[1]] if capture else mixture.cameras
    framing = mixture.framing(cameras)
    if move.up:
        framing = replace(framing, up=np.eye(3)["xyz".index(move.up[-1])] * (-1 if "-" in move.up else 1))
    if not cameras:
        return orbit_model(points, framing)
    if move.orbit or not capture:
        return orbit_capture(cameras, points, framing)
    from nsss.paths.tour import tour  # SciPy's graphs are slow to import

    return tour(cameras, points, framing)


def _from_file(file: Path, coordinates: str | None, capture: "Capture | None") -> "Shot":
    from nsss.paths.framing import framing_of_cameras
    from nsss.paths.nerfstudio import denormalised, fits_capture, read_path

    path = read_path(file)
    if coordinates not in (None, "model"):
        source = capture.source if capture and capture.format == "transforms.json" else None
        return denormalised(path.shot, Path(coordinates), source)
    if coordinates is None and path.from_viewer:
        cure = (
            "Give --path-frame the dataparser_transforms.json of that nerfstudio run, "
            "or --path-frame model to take the path as it is."
        )
        cameras = [view.camera for view in capture.views] if capture else []
        if capture is None:
            logging.getLogger("nsss").warning("%s only fits a model exported by nerfstudio. %s", file, cure)
        elif not fits_capture(path.shot, cameras, framing_of_cameras(cameras, capture.points)):
            raise NsssError(f"{file} is in the coordinates of nerfstudio's viewer, not the capture's. {cure}")
    return path.shot
