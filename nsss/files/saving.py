"""Saving a model in any format, and saying what the format cannot hold."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np

from nsss.camera import Camera
from nsss.errors import NsssError
from nsss.exposures import Exposures
from nsss.files import layouts, spz
from nsss.files.cameras import camera_comments
from nsss.files.comments import as_text, to_comments
from nsss.files.exposures import exposure_comments
from nsss.files.finding import SUFFIXES, names_a_model, other_format
from nsss.files.foreign_comments import foreign_comments
from nsss.files.layouts import Format
from nsss.files.model_file import finite_rows, not_finite, subset
from nsss.files.ply import write_ply
from nsss.files.provenance import Provenance, provenance_comments
from nsss.files.splat import write_splat
from nsss.parameters import Components, RenderSettings, on_host

# Endings that would promise more than a plain PLY file keeps.
OTHER_ENDINGS = (
    ".gz", ".zip", ".zst", ".bz2", ".xz", ".7z", ".json", ".html", ".obj", ".stl", ".fbx", ".usd", ".usda",
    ".usdc", ".las", ".laz", ".pcd", ".xyz", ".e57", ".drc", ".rad", ".spx", ".nsz", ".npy", ".pkl",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Saved:
    """A point p of the model's world opens from the file at (p + shift) · scale."""

    components: int
    losses: list[str]  # one sentence for each thing that the format could not hold
    shift: np.ndarray
    scale: float


def check_name(path: Path, format: Format) -> None:
    """Programs go by a file's ending, so it must not promise another format."""
    if format not in SUFFIXES:
        choices = ", ".join(get_args(Format))
        raise NsssError(f"{path} was not written: {format!r} is no format. Choose {choices}.")
    suffix = SUFFIXES[format]
    if path.name.lower().endswith(".compressed.ply"):
        raise NsssError(
            f"{path} is the name of a compressed PLY (SuperSplat's), which nsss does not write. "
            "End it in a plain .ply or, for a small file, in .spz."
        )
    promises = names_a_model(path) or path.suffix.lower() in OTHER_ENDINGS
    if path.suffix.lower() != suffix and (promises or suffix != ".ply"):
        kind = other_format(path) or f"a {path.suffix or 'plain'} file"
        raise NsssError(f"{path} is the name of {kind}, but the format is {format}. End it in {suffix}.")


def write_model_file(
    path: str | os.PathLike[str],
    parameters: Components,
    settings: RenderSettings,
    origin: np.ndarray,
    format: Format,
    cameras: Sequence[Camera] = (),
    provenance: Provenance | None = None,
    up: np.ndarray | None = None,
    spz_axes: spz.SpzAxes = "rub",
    exposures: Exposures | None = None,
) -> Saved:
    check_name(Path(path), format)
    with np.errstate(over="ignore"):
        parameters = Components(
            **{name: np.asarray(on_host(array), np.float32) for name, array in parameters.arrays().items()}
        )
    if not (finite := finite_rows(parameters)).all():
        raise NsssError(f"{path} was not written: the model has {not_finite(finite)}. Remove them first.")
    try:
        comments = (
            to_comments(settings, origin) + camera_comments(cameras, origin) + provenance_comments(provenance)
        )
    except ValueError as error:
        raise NsssError(f"{path} was not written: the model's {error}.") from None
    antialiased = layouts.is_flagged_antialiased(settings, format)
    for_others = foreign_comments(antialiased, up) + exposure_comments(exposures or Exposures())
    if format == "nsss":
        write_ply(path, layouts.to_vertices(parameters, format, settings.kernel), comments + for_others)
        return Saved(len(parameters), [], np.zeros(3), 1.0)

    losses, shift, scale = _losses(parameters, settings, format), 0.0 - np.asarray(origin), 1.0
    if format == "spz":
        grid = spz.grid_for(parameters)
        if strays := np.count_nonzero(~grid.holds):
            parameters = subset(parameters, grid.holds)
            losses.append(
                f"The spz format cannot reach the {strays:,} farthest components: they are left out."
            )
        spz.write_spz(path, _as_gaussians(parameters, settings), grid, spz_axes, antialiased)
        shift, scale = shift - grid.centre, grid.scale
    elif format == "splat":
        write_splat(path, _as_gaussians(parameters, settings))
    else:
        write_ply(path, layouts.to_vertices(parameters, format, settings.kernel), for_others)
    if shift.any():
        losses.append(
            f"The {format} format cannot hold an origin: "
            f"the model is recentred, by a shift of {as_text(shift)}."
        )
    if scale != 1:
        losses.append(f"The {format} format cannot hold the model's size: it is scaled by {scale:g}.")
    return Saved(len(parameters), losses, shift, scale)


def _as_gaussians(parameters: Components, settings: RenderSettings) -> Components:
    return replace(parameters, raw_opacities=layouts.nearest_gaussian(parameters, settings.kernel))


def _losses(parameters: Components, settings: RenderSettings, format: Format) -> list[str]:
    assumed = asdict(layouts.opened_settings(settings, format))
    losses = []
    for key, value in asdict(settings).items():
        if not np.array_equal(value, assumed[key]):
            converted = (key, format, settings.kernel) == ("kernel", "sss", "gaussian")
            result = "ν is set to 10,000" if converted else f"the file opens with {as_text(assumed[key])}"
            shown = float(f"{value:.4g}") if isinstance(value, float) else value
            losses.append(f"The {format} format cannot hold {key} = {as_text(shown)}: {result}.")
    if format != "sss" and (scoops := np.count_nonzero(parameters.raw_opacities < 0)):
        losses.append(f"The {format} format cannot hold negative opacity: {scoops:,} scoops are invisible.")
    if format == "splat" and parameters.sh_degree:
        losses.append("The splat format cannot hold view-dependent colour: only degree 0 is kept.")
    if format in ("spz", "splat"):
        losses.append(f"The {format} format rounds colours, opacities and shapes to 8 bits or fewer.")
    return losses
