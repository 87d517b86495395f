"""A run's state in one .npz file: a JSON header and four plain arrays. Nothing in it is ever unpickled."""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from nsss.capture import Capture
from nsss.errors import NsssError
from nsss.files.atomic import replacing
from nsss.limits import MAX_COORDINATE
from nsss.parameters import Array, on_host
from nsss.stages.backend import Backend
from nsss.stages.table import TABLE_COLUMNS, blocks_for
from nsss.train.config import Config
from nsss.train.normalising import NormalisedFrame
from nsss.train.presets import PAPER
from nsss.train.state import State, empty_tables

FORMAT_VERSION = 1
HEADER = "header.json"
MAX_HEADER_BYTES = 1 << 20
BLOCKS_AT_ONCE = 4096  # tables pass between device and disk 16 MB at a time, so saving needs no spare memory
FLOAT = np.dtype("<f4")


@dataclass(frozen=True)
class Checkpoint:
    """A checked header. The tables stay in the file until `load_state`."""

    path: Path
    config: Config
    cameras: str  # the fingerprint of the capture that it was trained on
    frame: NormalisedFrame
    count: int
    step: int
    seconds: float


def fingerprint(capture: Capture) -> str:
    """Changes with the training views' names, sizes and poses, but not with the capture's place on disk."""
    digest, first = hashlib.sha256(), capture.train[0].camera.centre
    for view in capture.train:
        camera = view.camera
        lens = camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy
        numbers = np.array([*lens, *camera.rotation.flat, *(camera.centre - first)], FLOAT)
        digest.update(ascii(view.name).encode() + numbers.tobytes())
    return digest.hexdigest()


def save_checkpoint(path: Path, state: State, config: Config, cameras: str) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "config": config.given(),
        "cameras": cameras,
        "frame": asdict(state.frame),
        "count": state.count,
        "step": state.step,
        "seconds": state.seconds,
    }
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(HEADER, json.dumps(header, indent=1))
        for name, table in state.tables._asdict().items():
            used = table[: blocks_for(state.count)]
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                layout = {"descr": FLOAT.str, "fortran_order": False, "shape": used.shape}
                np.lib.format.write_array_header_1_0(member, layout)
                for piece in map(on_host, _pieces(used)):
                    if not np.isfinite(piece).all():
                        raise NsssError(
                            f"Training diverged by step {state.step:,}, so {path} was left as it was. "
                            "Start again with lower rates."
                        )
                    member.write(piece.data.cast("B"))


def read_checkpoint(path: Path) -> Checkpoint:
    with _opened(path) as archive:
        return _read_header(archive, path)


def load_state(checkpoint: Checkpoint, backend: Backend) -> State:
    tables = empty_tables(backend, checkpoint.config.components)
    with _opened(checkpoint.path) as archive:
        if _read_header(archive, checkpoint.path) != checkpoint:
            raise NsssError(f"{checkpoint.path} was replaced while it was being opened. Resume again.")
        for name, table in tables._asdict().items():
            with archive.open(f"{name}.npy") as member:
                _read_table(member, table[: blocks_for(checkpoint.count)], backend)
    return State(tables, checkpoint.count, checkpoint.frame, checkpoint.step, checkpoint.seconds)


def _migrated(settings: dict[str, Any]) -> Config:
    """An earlier release's settings as today's. Translate any that is renamed or removed here.

    A setting added since takes the paper's value, which must therefore be the one that switches it off.
    """
    try:
        config = Config.of(settings).over(PAPER)
    except NsssError as error:
        raise ValueError(str(error).partition(". ")[0]) from None
    if missing := [name for name, value in asdict(config).items() if value is None]:
        raise ValueError(f"it lacks the setting {missing[0]}")
    return config


def _read_header(archive: zipfile.ZipFile, path: Path) -> Checkpoint:
    with archive.open(HEADER) as member:
        header = json.loads(member.read(MAX_HEADER_BYTES))
    if header["format_version"] > FORMAT_VERSION:
        raise NsssError(f"{path} was written by a later nsss. Upgrade nsss to resume it.")
    config = _migrated(header["config"])
    x, y, z = map(float, header["frame"]["centre"])
    frame = NormalisedFrame((x, y, z), float(header["frame"]["scale"]), float(header["frame"]["near"]))
    count, step, seconds = int(header["count"]), int(header["step"]), float(header["seconds"])
    in_range = all(abs(number) <= MAX_COORDINATE for number in (x, y, z, frame.scale, frame.near, seconds))
    if not (in_range and frame.scale >= 1 / MAX_COORDINATE and frame.near > 0):
        raise ValueError("its header holds an impossible number")
    if not (0 < count <= config.components and 0 <= step <= config.steps):
        raise ValueError("its header contradicts itself")
    if count * sum(TABLE_COLUMNS) * FLOAT.itemsize > path.stat().st_size:
        raise ValueError(f"it is too short for {count:,} components")
    return Checkpoint(path, config, str(header["cameras"]), frame, count, step, seconds)


def _read_table(member: IO[bytes], table: Array, backend: Backend) -> None:
    np.lib.format.read_magic(member)
    if np.lib.format.read_array_header_1_0(member) != (table.shape, False, FLOAT):
        raise ValueError(f"{member.name} has the wrong shape or type")
    for target in _pieces(table):
        piece = np.frombuffer(member.read(target.nbytes), FLOAT).reshape(target.shape)
        if not np.isfinite(piece).all():
            raise ValueError(f"{member.name} holds a NaN or infinity")
        target[...] = backend.xp.asarray(piece)


def _pieces(table: Array) -> Iterator[Array]:
    return (table[start : start + BLOCKS_AT_ONCE] for start in range(0, len(table), BLOCKS_AT_ONCE))


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                    raise ValueError("it has been compressed")
                yield archive
        except (NsssError, MemoryError):
            raise
        except Exception as error:  # zipfile, json and NumPy each have many ways to object to damaged bytes
            raise NsssError(
                f"{path} is damaged or is no nsss checkpoint ({error}). "
                "Restore it, or start again with --overwrite."
            ) from error
