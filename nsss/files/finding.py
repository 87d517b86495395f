"""Which model file a path means, and what a name says that a file is."""

import os
import re
from pathlib import Path

from nsss.errors import NsssError
from nsss.files.layouts import Format
from nsss.files.pointers import pointer_problem

MODEL_NAME = "model.ply"  # in a run folder
SUFFIXES: dict[Format, str] = {
    "3dgs": ".ply",
    "spz": ".spz",
    "splat": ".splat",
    "sss": ".ply",
    "nsss": ".ply",
}
OTHER_FORMATS = {
    ".ksplat": "a .ksplat file",
    ".sog": "a SOG file",
    ".sogs": "a SOG file",
    "meta.json": "an unbundled SOG model",
    ".lcc": "an LCC file",
    ".usdz": "a USDZ file",
    ".glb": "a glTF file",
    ".gltf": "a glTF file",
    ".npz": "a checkpoint",
}
# What other trainers keep their state in, and how each turns that into a PLY file.
CHECKPOINTS = {
    ".ckpt": ("nerfstudio's checkpoint", "Write a PLY file with `ns-export gaussian-splat`"),
    ".pt": ("a PyTorch checkpoint", "Have its trainer write a PLY file (in gsplat, with --save_ply)"),
    ".pth": ("a PyTorch checkpoint", "Have its trainer write a PLY file (3DGS's is under point_cloud/)"),
    ".psht": ("a Postshot project", "Export a PLY file from Postshot"),
    ".resume": ("LichtFeld Studio's checkpoint", "Export a PLY file from LichtFeld Studio"),
}
# Where other trainers leave their models, with the step as a number: 3DGS and its forks, 3DGRUT and Brush,
# gsplat, and LichtFeld Studio, OpenSplat and nerfstudio.
TRAINED_MODEL = re.compile(
    r"((point_cloud/)?iteration_(?P<a>\d+)/)?point_cloud\.ply"
    r"|(ours_\d+/)?export_((?P<b>\d+)|last)\.ply"
    r"|(ply/)?point_cloud_(?P<c>\d+)\.ply"
    r"|splat(_(?P<d>\d+))?\.ply"
)
MAX_DEPTH = 4  # nerfstudio's checkpoints lie this many folders below its outputs/


def find_model(path: str | os.PathLike[str]) -> Path:
    """The file itself, a run folder's model, or the latest one in another trainer's output folder."""
    file = _model_in(Path(path)) if Path(path).is_dir() else Path(path)
    if problem := pointer_problem(file):
        raise NsssError(f"{file} {problem}")
    if file.is_dir() or not file.exists():
        raise NsssError(f"{file} does not exist. Give a run folder or a model file.")
    _refuse_checkpoint(file)
    return file


def _model_in(path: Path) -> Path:
    if os.path.lexists(path / MODEL_NAME):
        return path / MODEL_NAME
    if latest := other_trainers_model(path):
        return latest
    files = [file for file in _files_under(path, MAX_DEPTH) if not file.name.startswith(".")]
    models = [file for file in files if file.suffix.lower() in SUFFIXES.values()]
    if models := [file for file in models if not re.match(r"input\.|points3D|sparse_pc", file.name)]:
        raise NsssError(f"{path} holds no {MODEL_NAME}. Give a model file, such as {max(models)}.")
    for file in sorted(files, reverse=True):
        _refuse_checkpoint(file)
    raise NsssError(f"{path} holds no {MODEL_NAME}. Give a finished run's folder, or a model file.")


def other_trainers_model(folder: Path) -> Path | None:
    """The one of the highest step. A model with no number is the final one."""
    steps = {
        file: next((float(step) for step in found.groupdict().values() if step), float("inf"))
        for file in sorted(_files_under(folder, 2))
        if (found := TRAINED_MODEL.fullmatch(file.relative_to(folder).as_posix()))
    }
    return max(steps, key=steps.__getitem__, default=None)


def other_format(path: Path) -> str | None:
    """What a file's name says that it is, if that is no format of nsss's."""
    return next((kind for ending, kind in OTHER_FORMATS.items() if path.name.lower().endswith(ending)), None)


def names_a_model(path: Path) -> bool:
    return path.suffix.lower() in (*SUFFIXES.values(), *CHECKPOINTS) or other_format(path) is not None


def _refuse_checkpoint(file: Path) -> None:
    if file.suffix.lower() in CHECKPOINTS:
        kind, cure = CHECKPOINTS[file.suffix.lower()]
        raise NsssError(f"{file} is {kind}, which nsss does not open. {cure}, and give that.")


def _files_under(folder: Path, depth: int) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(folder):
        files += [Path(parent, name) for name in names]
        if len(Path(parent).relative_to(folder).parts) >= depth:
            folders.clear()
    return files
