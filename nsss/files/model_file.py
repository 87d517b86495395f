"""Opening and saving a model's PLY file, with every check that stands between it and a misreading."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from nsss.errors import NsssError
from nsss.files import layouts
from nsss.files.comments import FORMAT_VERSION, as_text, from_comments, newer_version, to_comments
from nsss.files.layouts import ASSUMED_SETTINGS, OWN_COLUMNS, Layout
from nsss.files.ply import read_ply, write_ply
from nsss.limits import MAX_COMPONENTS
from nsss.parameters import Parameters, RenderSettings, on_host

MODEL_NAME = "model.ply"  # in a run folder
OTHER_FORMATS = {
    ".spz": "an SPZ file",
    ".splat": "a .splat file",
    ".ksplat": "a .ksplat file",
    ".sog": "a SOG file",
    ".glb": "a glTF file",
    ".gltf": "a glTF file",
    ".npz": "a checkpoint",
}
USE_PLAIN_PLY = "Use the model's uncompressed .ply file."
COPY_AGAIN = "Copy or export it again."


@dataclass(frozen=True, eq=False)
class ModelFile:
    path: Path
    layout: Layout
    parameters: Parameters
    settings: RenderSettings
    origin: np.ndarray  # (3,) float64
    warnings: tuple[str, ...]


def find_model(path: str | os.PathLike[str]) -> Path:
    """The model file that a path means: itself, or the one in a run folder."""
    path = Path(path)
    if not path.exists():
        raise NsssError(f"{path} does not exist. Give a run folder or a model's .ply file.")
    if not path.is_dir():
        return path
    if not (path / MODEL_NAME).is_file():
        raise NsssError(
            f"{path} holds no {MODEL_NAME}. Give a finished run's folder, or a model's .ply file."
        )
    return path / MODEL_NAME


def read_model_file(path: str | os.PathLike[str]) -> ModelFile:
    """Open a run folder's model, or a PLY file in any of the three layouts."""
    path = find_model(path)
    if kind := OTHER_FORMATS.get(path.suffix.lower()):
        raise NsssError(f"{path} is {kind}, which nsss does not open as a model. {USE_PLAIN_PLY}")
    ply = read_ply(path, MAX_COMPONENTS)
    if version := newer_version(ply.comments):
        raise NsssError(
            f"{path} has format version {version}, and this nsss reads up to {FORMAT_VERSION}. Upgrade nsss."
        )
    layout, sh_degree, warnings = _check_columns(path, ply.vertices.dtype)
    try:
        stated = from_comments(ply.comments)
    except ValueError as error:
        raise NsssError(f"{path} is damaged: {error}. {COPY_AGAIN}") from None
    settings, origin = stated or (ASSUMED_SETTINGS[layout], np.zeros(3))
    if layout != "nsss":
        # An editor may drop nsss's columns and keep its comments. Then only the origin still holds.
        settings = ASSUMED_SETTINGS[layout]
    elif not stated:
        warnings.append(
            f"{path} has lost its header comments, so it opens with default settings and no origin."
        )

    with np.errstate(all="ignore"):  # whatever overflows is found just below
        parameters, centre = layouts.from_vertices(ply.vertices, layout, sh_degree)
    finite = _finite_rows(parameters)
    if not finite.all():
        finding = f"{path} has {_not_finite(finite)}"
        if layout == "nsss" or not finite.any():
            raise NsssError(f"{finding}, so it is damaged. {COPY_AGAIN}")
        warnings.append(f"{finding}. Those components are left out.")
        parameters = Parameters(**{name: array[finite] for name, array in parameters.arrays().items()})
    return ModelFile(path, layout, parameters, settings, origin + centre, tuple(warnings))


def write_model_file(
    path: str | os.PathLike[str],
    parameters: Parameters,
    settings: RenderSettings,
    origin: np.ndarray,
    layout: Layout,
) -> list[str]:
    """Save a model. Returns one sentence for each thing that the layout could not hold."""
    if layout not in OWN_COLUMNS:
        raise NsssError(f"{path} was not written: {layout!r} is no format. Choose {', '.join(OWN_COLUMNS)}.")
    if kind := OTHER_FORMATS.get(Path(path).suffix.lower()):
        raise NsssError(
            f"{path} is the name of {kind}, but the {layout} format is a PLY file. End it in .ply."
        )
    with np.errstate(over="ignore"):
        parameters = Parameters(
            **{name: np.asarray(on_host(array), np.float32) for name, array in parameters.arrays().items()}
        )
    if not (finite := _finite_rows(parameters)).all():
        raise NsssError(f"{path} was not written: the model has {_not_finite(finite)}. Remove them first.")
    try:
        comments = to_comments(settings, origin)
    except ValueError as error:
        raise NsssError(f"{path} was not written: the model's {error}.") from None
    write_ply(
        path, layouts.to_vertices(parameters, layout, settings.kernel), comments if layout == "nsss" else ()
    )
    return [] if layout == "nsss" else _losses(parameters, settings, origin, layout)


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
    needed = [name for name in known if name not in layouts.NORMALS]
    missing = [name for name in needed if name not in names]
    if missing == ["scale_2"]:
        raise NsssError(f"{path} has no scale_2, so it holds flat discs (2DGS). Use a 3D model instead.")
    if missing:
        raise NsssError(f"{path} lacks columns of the {layout} layout: {_some(missing)}. {COPY_AGAIN}")
    if quantised := [name for name in needed if columns[name].kind != "f"]:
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


def _finite_rows(parameters: Parameters) -> np.ndarray:
    finite = np.ones(len(parameters), bool)
    for array in parameters.arrays().values():
        if not (each := np.isfinite(array)).all():
            finite &= each.reshape(len(array), -1).all(axis=1)
    return finite


def _not_finite(finite: np.ndarray) -> str:
    return f"NaN or infinite values in {np.count_nonzero(~finite):,} of its {len(finite):,} components"


def _losses(
    parameters: Parameters, settings: RenderSettings, origin: np.ndarray, layout: Layout
) -> list[str]:
    assumed = asdict(ASSUMED_SETTINGS[layout])
    losses = []
    for key, value in asdict(settings).items():
        if not np.array_equal(value, assumed[key]):
            converted = (key, layout) == ("kernel", "sss")
            result = "ν is set to 10,000" if converted else f"the file opens with {as_text(assumed[key])}"
            losses.append(f"The {layout} layout cannot hold {key} = {as_text(value)}: {result}.")
    if layout == "3dgs" and (scoops := np.count_nonzero(parameters.raw_opacities < 0)):
        losses.append(f"The 3dgs layout cannot hold negative opacity: {scoops:,} scoops are invisible.")
    if np.any(origin):
        shift = as_text(0.0 - np.asarray(origin))
        losses.append(
            f"The {layout} layout cannot hold an origin: the model is recentred, by a shift of {shift}."
        )
    return losses
