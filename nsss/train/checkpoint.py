"""A run's state in one .npz file: a JSON header and four plain arrays. Nothing in it is ever unpickled."""

import hashlib
import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from nsss.capture import Capture
from nsss.errors import NsssError
from nsss.files.atomic import replacing
from nsss.parameters import on_host
from nsss.primitives import LANES
from nsss.stages.backend import Backend
from nsss.stages.table import TABLE_COLUMNS, Tables, blocks_for
from nsss.train.config import Config
from nsss.train.frame import Frame
from nsss.train.state import State, empty_tables

FORMAT_VERSION = 1
HEADER = "header.json"
MAX_HEADER_BYTES = 1 << 20
BLOCKS_AT_ONCE = (
    4096  # 16 MB: tables pass between the device and the disk in pieces, and need no spare memory
)
FLOAT = np.dtype("<f4")


@dataclass(frozen=True)
class Checkpoint:
    """A checked header. The tables stay in the file until `load_state`."""

    path: Path
    config: Config
    cameras: str  # the fingerprint of the capture that it was trained on
    frame: Frame
    count: int
    step: int
    seconds: float


def fingerprint(capture: Capture) -> str:
    """Changes with the training views' names, sizes and poses, but not with the capture's place on disk."""
    digest = hashlib.sha256()
    for view in capture.train:
        camera = view.camera
        numbers = [
            camera.width,
            camera.height,
            camera.fx,
            camera.fy,
            camera.cx,
            camera.cy,
            *camera.translation,
        ]
        digest.update(ascii(view.name).encode() + np.array(numbers, FLOAT).tobytes())
    return digest.hexdigest()


def save_checkpoint(path: Path, state: State, config: Config, cameras: str) -> None:
    header = {"format_version": FORMAT_VERSION, "config": config.given(), "cameras": cameras}
    header |= {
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
                for start in range(0, len(used), BLOCKS_AT_ONCE):
                    piece = on_host(used[start : start + BLOCKS_AT_ONCE])
                    if not np.isfinite(piece).all():
                        raise NsssError(
                            f"{path} was not written: step {state.step:,} holds a NaN or infinity."
                        )
                    member.write(piece.data.cast("B"))


def read_checkpoint(path: Path) -> Checkpoint:
    with _opened(path) as archive:
        with archive.open(HEADER) as member:
            header = json.loads(member.read(MAX_HEADER_BYTES))
        if header["format_version"] > FORMAT_VERSION:
            raise NsssError(f"{path} was written by a later nsss. Upgrade nsss to resume it.")
        x, y, z = map(float, header["frame"]["centre"])
        frame = Frame((x, y, z), float(header["frame"]["scale"]), float(header["frame"]["near"]))
        count, step, seconds = int(header["count"]), int(header["step"]), float(header["seconds"])
        try:
            config = Config.of(header["config"])
        except NsssError as error:
            raise ValueError(str(error).partition(". ")[0]) from None
        if None in asdict(config).values():
            raise ValueError("it lacks settings")
        if not (0 < count <= config.components and 0 <= step <= config.steps and frame.scale > 0):
            raise ValueError("its header contradicts itself")
        if not math.isfinite(x + y + z + frame.scale + frame.near + seconds):
            raise ValueError("its header holds a NaN or infinity")
        if count * sum(TABLE_COLUMNS) * FLOAT.itemsize > path.stat().st_size:
            raise ValueError(f"it is too short for {count:,} components")
        return Checkpoint(path, config, str(header["cameras"]), frame, count, step, seconds)


def load_state(checkpoint: Checkpoint, backend: Backend) -> State:
    tables, blocks = empty_tables(backend, checkpoint.config.components), blocks_for(checkpoint.count)
    with _opened(checkpoint.path) as archive:
        for name, table, columns in zip(Tables._fields, tables, TABLE_COLUMNS, strict=True):
            with archive.open(f"{name}.npy") as member:
                np.lib.format.read_magic(member)
                if np.lib.format.read_array_header_1_0(member) != ((blocks, columns, LANES), False, FLOAT):
                    raise ValueError(f"its array {name} has the wrong shape or type")
                for start in range(0, blocks, BLOCKS_AT_ONCE):
                    target = table[start : min(start + BLOCKS_AT_ONCE, blocks)]
                    piece = np.frombuffer(member.read(target.nbytes), FLOAT).reshape(target.shape)
                    if not np.isfinite(piece).all():
                        raise ValueError(f"its array {name} holds a NaN or infinity")
                    target[...] = backend.xp.asarray(piece)
    return State(tables, checkpoint.count, checkpoint.frame, checkpoint.step, checkpoint.seconds)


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
                "Restore it, or remove it to start again."
            ) from error
