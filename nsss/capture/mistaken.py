"""What people give in place of a capture, and what to do with each."""

from pathlib import Path

from nsss.capture.disk import Disk, is_photo
from nsss.capture.wording import refusal
from nsss.errors import NsssError
from nsss.files.finding import other_trainers_model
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
# Each trainer, with patterns that its output folder matches, all of them.
OUTPUTS = [
    ("nsss", ["config.toml", "model.ply"]),
    ("nsss", ["config.toml", "checkpoint.npz"]),
    ("3DGS", ["point_cloud/iteration_*"]),
    ("3DGS", ["cfg_args"]),
    ("nerfstudio", ["config.yml", "nerfstudio_models"]),
    ("gsplat", ["ckpts", "stats"]),
]


def trainer_of(folder: Path) -> str | None:
    """Whose output folder this is, if it is one."""
    return next((name for name, signs in OUTPUTS if all(any(folder.glob(sign)) for sign in signs)), None)


def mistaken_for_capture(disk: Disk, path: Path) -> NsssError | None:
    """The error that names a file, or a folder without poses, if it is something that people often give."""
    if not path.is_dir():
        problem = pointer_problem(path) or _by_suffix(path)
        return refusal(path, problem) if problem else None
    if trainer := trainer_of(path):
        if trainer == "nsss":
            cure = f"To go on with it, add `-o {path} --resume`; its config.toml names the capture."
        elif model := other_trainers_model(path):
            cure = f"`nsss view {model}` shows its model, and --init trains that further."
        else:
            cure = "To use its model, export that as a .ply."
        return refusal(
            path, f"is a run folder of {trainer}, not a capture. Give the photos and poses. {cure}"
        )
    files = list(disk.files_under(path))
    if pointer := next((file for file in files if is_photo(file.name) and pointer_problem(file)), None):
        return mistaken_for_capture(disk, pointer)
    others = [file for file in files if file.suffix.lower() not in NOTES and file.name != "Thumbs.db"]
    if others and all(map(_by_suffix, others)):
        return mistaken_for_capture(disk, others[-1])
    return None


def _by_suffix(file: Path) -> str | None:
    return BY_SUFFIX.get(file.suffix.lower())
