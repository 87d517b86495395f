"""What people give in place of a capture, and what to do with each."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from nsss.capture.disk import Disk, is_photo
from nsss.capture.wording import refusal
from nsss.errors import NsssError
from nsss.files.pointers import pointer_problem

ARCHIVE = "is an archive. Unpack it, and give the folder."
MODEL = (
    "is a model or a point cloud, not a capture. Give the folder of photos and poses. "
    "`nsss view` shows a model, and `nsss fit DATA --init` trains one further."
)
PROJECT = "is another trainer's project or checkpoint. Export a .ply from it, or give the photos and poses."
DATABASE = (
    "is COLMAP's database, which holds matches and no poses. Run `colmap mapper` to make a sparse model of "
    "it, or `nsss poses` on the photos."
)
BY_SUFFIX = {
    **dict.fromkeys([".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar"], ARCHIVE),
    **dict.fromkeys([".ply", ".spz", ".splat", ".ksplat", ".sog", ".las", ".laz", ".e57"], MODEL),
    **dict.fromkeys([".psht", ".ingp", ".msgpack", ".ckpt", ".pt", ".pth"], PROJECT),
    ".db": DATABASE,
}
NOTES = {"", ".csv", ".db-shm", ".db-wal", ".ini", ".json", ".log", ".md", ".toml", ".txt", ".yaml", ".yml"}


class Output(NamedTuple):
    trainer: str
    signs: list[str]  # patterns that its output folder matches, all of them
    models: str


OUTPUTS = [
    Output("nsss", ["config.toml", "model.ply"], "model.ply"),
    Output("nsss", ["config.toml", "checkpoint.npz"], "model.ply"),
    Output("3DGS", ["point_cloud/iteration_*"], "point_cloud/iteration_*/point_cloud.ply"),
    Output("3DGS", ["cfg_args"], "point_cloud/iteration_*/point_cloud.ply"),
    Output("nerfstudio", ["config.yml", "nerfstudio_models"], "*.ply"),
    Output("gsplat", ["ckpts", "stats"], "ply/point_cloud_*.ply"),
]


def _output_at(folder: Path) -> Output | None:
    """The kind of output folder that this is, if it is one."""
    return next((each for each in OUTPUTS if all(any(folder.glob(sign)) for sign in each.signs)), None)


def is_trainers_output(folder: Path) -> bool:
    return _output_at(folder) is not None


def last_model_in(folder: Path) -> Path | None:
    """Of the models in a trainer's output folder, the one from the latest step."""
    output = _output_at(folder)
    models = folder.glob(output.models) if output else []
    return max(models, key=lambda model: [*map(int, re.findall("[0-9]+", str(model)))], default=None)


def mistaken_for_capture(disk: Disk, path: Path) -> NsssError | None:
    """The error that names a file, or a folder without poses, if it is something that people often give."""
    if not path.is_dir():
        problem = pointer_problem(path) or _by_suffix(path)
        return refusal(path, problem) if problem else None
    if output := _output_at(path):
        model = last_model_in(path)
        if output.trainer == "nsss":
            cure = f"To go on with it, add `-o {path} --resume`; its config.toml names the capture."
        elif model:
            cure = f"`nsss view {model}` shows its model, and --init trains that further."
        else:
            cure = "To use its model, export that as a .ply."
        return refusal(
            path, f"is a run folder of {output.trainer}, not a capture. Give the photos and poses. {cure}"
        )
    files = list(disk.files_under(path))
    if pointer := _first_pointer(file for file in files if is_photo(file.name)):
        return pointer
    others = [file for file in files if file.suffix.lower() not in NOTES and file.name != "Thumbs.db"]
    if others and all(map(_by_suffix, others)):
        return mistaken_for_capture(disk, others[-1])
    return None


def _by_suffix(file: Path) -> str | None:
    return BY_SUFFIX.get(file.suffix.lower())


def _first_pointer(files: Iterable[Path]) -> NsssError | None:
    return next((refusal(file, problem) for file in files if (problem := pointer_problem(file))), None)
