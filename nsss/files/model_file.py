"""Opening a model's file, with every check that stands between it and a misreading."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from nsss.camera import Camera
from nsss.errors import NsssError
from nsss.exposures import Exposures
from nsss.files import layouts
from nsss.files.cameras import cameras_in
from nsss.files.comments import FORMAT_VERSION, from_comments, newer_version
from nsss.files.exposures import exposures_in
from nsss.files.finding import find_model, other_format
from nsss.files.foreign_comments import stated_settings, stated_up
from nsss.files.layouts import ASSUMED_SETTINGS, Format, Layout
from nsss.files.ply import read_ply
from nsss.files.provenance import Provenance, provenance_in
from nsss.files.splat import read_splat
from nsss.files.spz import SpzAxes, read_spz
from nsss.limits import MAX_COMPONENTS
from nsss.parameters import Array, Components, Parameters, RenderSettings

Rows = TypeVar("Rows", bound=Parameters)

USE_PLAIN_PLY = "Use the model's uncompressed .ply file."
COPY_AGAIN = "Copy or export it again."


@dataclass(frozen=True, eq=False)
class ModelFile:
    path: Path
    layout: Format
    parameters: Components
    settings: RenderSettings
    origin: np.ndarray  # (3,) float64
    warnings: tuple[str, ...] = ()
    cameras: tuple[Camera, ...] = ()
    provenance: Provenance | None = None
    up: np.ndarray | None = None
    exposures: Exposures = field(default_factory=Exposures)
    has_assumed_axes: bool = False  # a .spz that does not state them


def subset(parameters: Rows, rows: Array) -> Rows:
    """The components that a mask or an array of indices picks."""
    return replace(parameters, **{name: array[rows] for name, array in parameters.arrays().items()})


def read_model_file(path: str | os.PathLike[str], spz_axes: SpzAxes | None = None) -> ModelFile:
    """Open a run folder's model, a PLY file in any of the three layouts, or a .spz or .splat file."""
    path = find_model(path)
    if kind := other_format(path):
        raise NsssError(f"{path} is {kind}, which nsss does not open as a model. {USE_PLAIN_PLY}")
    if path.suffix.lower() == ".spz":
        parameters, antialiased, assumed = read_spz(path, spz_axes)
        settings = replace(ASSUMED_SETTINGS["spz"], compensate=antialiased)
        file = ModelFile(path, "spz", parameters, settings, np.zeros(3), has_assumed_axes=assumed)
    elif path.suffix.lower() == ".splat":
        file = ModelFile(path, "splat", read_splat(path), ASSUMED_SETTINGS["splat"], np.zeros(3))
    else:
        file = _open_ply(path)
    if (finite := finite_rows(file.parameters)).all():
        return file
    finding = f"{path} has {not_finite(finite)}"
    if file.layout == "nsss" or not finite.any():
        raise NsssError(f"{finding}, so it is damaged. {COPY_AGAIN}")
    warnings = *file.warnings, f"{finding}. Those components are left out."
    return replace(file, parameters=subset(file.parameters, finite), warnings=warnings)


def _open_ply(path: Path) -> ModelFile:
    ply = read_ply(path, MAX_COMPONENTS)
    if version := newer_version(ply.comments):
        raise NsssError(
            f"{path} has format version {version}, and this nsss reads up to {FORMAT_VERSION}. Upgrade nsss."
        )
    layout, sh_degree, warnings = _check_columns(path, ply.vertices.dtype)
    try:
        stated = from_comments(ply.comments)
        cameras = cameras_in(ply.comments, stated[1]) if stated and layout == "nsss" else ()
        provenance, exposures = provenance_in(ply.comments), exposures_in(ply.comments)
    except ValueError as error:
        raise NsssError(f"{path} is damaged: {error}. {COPY_AGAIN}") from None
    settings, origin = stated or (ASSUMED_SETTINGS[layout], np.zeros(3))
    if layout != "nsss":
        # An editor may drop nsss's columns and keep its comments. Then only the origin still holds.
        try:
            settings = stated_settings(ply.comments, ASSUMED_SETTINGS[layout])
        except ValueError as finding:
            raise NsssError(f"{path} {finding}. Use a 3D model instead.") from None
    elif not stated:
        warnings.append(
            f"{path} has lost its header comments, so it opens with default settings and no origin."
        )

    with np.errstate(all="ignore"):  # whatever overflows is found later
        parameters, centre = layouts.from_vertices(ply.vertices, layout, sh_degree)
    origin, up = origin + centre, stated_up(ply.comments)
    return ModelFile(
        path, layout, parameters, settings, origin, tuple(warnings), cameras, provenance, up, exposures
    )


def _check_columns(path: Path, columns: np.dtype) -> tuple[Layout, int, list[str]]:
    """The layout, the degree of its harmonics, and warnings."""
    names = columns.names or ()
    if "packed_position" in names:
        raise NsssError(
            f"{path} is a compressed PLY (SuperSplat's), which nsss does not open. {USE_PLAIN_PLY}"
        )
    if not {"f_dc_0", "scale_0", "rot_0"} & set(names):
        raise NsssError(f"{path} is a plain point cloud or a mesh, not a model. Train one with `nsss fit`.")
    rest_count = sum(name.startswith("f_rest_") for name in names)
    if (sh_degree := layouts.SH_DEGREE_BY_REST_COUNT.get(rest_count)) is None:
        raise NsssError(
            f"{path} has {rest_count} f_rest columns, where harmonics of degree 0 to 3 have 0, 9, 24 or 45. "
            "Export it with one of those degrees."
        )
    layout = layouts.layout_of(names)
    known = layouts.column_names(layout, sh_degree)
    if layouts.has_plain_colours(names):
        known = [name for name in known if name not in layouts.COLOUR] + layouts.RGB
    needed = [name for name in known if name not in layouts.NORMALS]
    missing = [name for name in needed if name not in names]
    if missing == ["scale_2"]:
        raise NsssError(f"{path} has no scale_2, so it holds flat discs (2DGS). Use a 3D model instead.")
    if missing:
        raise NsssError(f"{path} lacks columns of the {layout} layout: {_some(missing)}. {COPY_AGAIN}")
    integers = [name for name in needed if columns[name].kind != "f"]
    if quantised := [name for name in integers if name not in layouts.RGB or columns[name].kind != "u"]:
        raise NsssError(f"{path} is quantised, with integers in {_some(quantised)}. {USE_PLAIN_PLY}")
    warnings = []
    if unknown := [name for name in names if name not in known]:
        warnings.append(
            f"{path} has columns that nsss ignores, so it may look different here: {_some(unknown)}."
        )
    return layout, sh_degree, warnings


def _some(names: list[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:6]) + (
        f" and {len(names) - 6} more" if names[6:] else ""
    )


def finite_rows(parameters: Parameters) -> np.ndarray:
    finite = np.ones(len(parameters), bool)
    for array in parameters.arrays().values():
        if not (each := np.isfinite(array)).all():
            finite &= each.reshape(len(array), -1).all(axis=1)
    return finite


def not_finite(finite: np.ndarray) -> str:
    return f"NaN or infinite values in {np.count_nonzero(~finite):,} of its {len(finite):,} components"
