"""A run's state in one .npz file: a JSON header and plain arrays. Nothing in it is ever unpickled."""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from nsss import __version__
from nsss.config import Config
from nsss.corrections.learning import ROW_NUMBERS, Corrections, learns_corrections
from nsss.errors import NsssError
from nsss.files.atomic import replacing
from nsss.files.provenance import Provenance
from nsss.limits import MAX_COORDINATE
from nsss.normalisation import Normalisation
from nsss.primitives import LANES
from nsss.ranks.shards import pieces, scatter_table
from nsss.ranks.trainer import TeamTrainer
from nsss.stages.table import TABLE_COLUMNS, blocks_for
from nsss.team import ALONE, Team
from nsss.train.additions import most_components
from nsss.train.presets import PAPER
from nsss.train.state import State

FORMAT_VERSION = 3  # 2 has `cameras` in place of `fingerprints` and `provenance`, and 1 no corrections either
HEADER, CORRECTIONS = "header.json", "corrections.npy"
VIGNETTE_PLACES = 45, 54, 56, 65  # in version 2's rows of corrections, which lack it
MAX_HEADER_BYTES = 1 << 20
FLOAT, DOUBLE = np.dtype("<f4"), np.dtype("<f8")


@dataclass(frozen=True)
class Checkpoint:
    """A checked header. The tables stay in the file until `load_state`."""

    path: Path
    config: Config
    fingerprints: dict[str, str]  # of the capture that it was trained on
    provenance: Provenance | None
    cameras: str  # all that versions 1 and 2 know of their capture: a digest of its names and cameras
    normalisation: Normalisation
    count: int
    step: int
    seconds: float


def save_checkpoint(
    path: Path, trainer: TeamTrainer, fingerprints: dict[str, str], provenance: Provenance
) -> None:
    """The file is the same for any number of ranks."""
    state, count = trainer.state, trainer.state.total
    header = {
        "format_version": FORMAT_VERSION,
        "nsss_version": __version__,
        "config": trainer.config.given(),
        "fingerprints": fingerprints,
        "provenance": provenance.as_text(),
        "frame": asdict(state.normalisation),
        "count": count,
        "step": state.step,
        "seconds": state.seconds,
    }
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(HEADER, json.dumps(header, indent=1))
        for name, columns in TABLE_COLUMNS._asdict().items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_header(member, (blocks_for(count), columns, LANES), FLOAT)
                for piece in pieces(count, state.team):
                    if not np.isfinite(blocks := trainer.read_piece(name, piece)).all():
                        raise NsssError(
                            f"Training diverged by step {state.step:,}, so {path} was left as it was. "
                            "Start again with lower rates."
                        )
                    member.write(blocks.data.cast("B"))
        if state.corrections:
            rows = replace(state.corrections, pending=trainer.pending_gradients()).as_rows()
            with archive.open(CORRECTIONS, "w", force_zip64=True) as member:
                _write_header(member, rows.shape, DOUBLE)
                member.write(rows.tobytes())


def read_checkpoint(path: Path) -> Checkpoint:
    with _opened(path) as archive:
        return _read_header(archive, path)


def load_state(checkpoint: Checkpoint, config: Config, photos: int, team: Team = ALONE) -> State:
    """This rank's part of a run on so many training photos. Only the leader opens the file."""
    count = checkpoint.count
    with nullcontext() if team.rank else _opened(checkpoint.path) as archive:
        corrections = None
        if archive and _read_header(archive, checkpoint.path) != checkpoint:
            raise NsssError(f"{checkpoint.path} was replaced while it was being opened. Resume again.")
        if archive and learns_corrections(config):
            with archive.open(CORRECTIONS) as member:
                missing = () if checkpoint.fingerprints else VIGNETTE_PLACES
                _check_header(member, shape := (photos, ROW_NUMBERS - len(missing)), DOUBLE)
                rows = np.insert(_read_numbers(member, shape, DOUBLE), np.array(missing, int), 0, axis=1)
                corrections = Corrections.of_rows(rows)
        state = State(config, count, checkpoint.normalisation, team.broadcast(corrections), team)
        for name, table in state.tables._asdict().items():
            with archive.open(f"{name}.npy") if archive else nullcontext() as blocks:
                if blocks:
                    _check_header(blocks, (blocks_for(count), *table.shape[1:]), FLOAT)
                read = partial(_read_blocks, blocks, table.shape[1]) if blocks else None
                scatter_table(table, count, read, state.xp, team)
    state.step, state.seconds = checkpoint.step, checkpoint.seconds
    return state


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
    normalisation = Normalisation((x, y, z), float(header["frame"]["scale"]), float(header["frame"]["near"]))
    count, step, seconds = int(header["count"]), int(header["step"]), float(header["seconds"])
    in_range = all(
        abs(number) <= MAX_COORDINATE
        for number in (x, y, z, normalisation.scale, normalisation.near, seconds)
    )
    if not (in_range and normalisation.scale >= 1 / MAX_COORDINATE and normalisation.near > 0):
        raise ValueError("its header holds an impossible number")
    if not (0 < count <= most_components(config) and 0 <= step <= config.steps):
        raise ValueError("its header contradicts itself")
    if count * sum(TABLE_COLUMNS) * FLOAT.itemsize > path.stat().st_size:
        raise ValueError(f"it is too short for {count:,} components")
    if header["format_version"] < 3:
        return Checkpoint(path, config, {}, None, str(header["cameras"]), normalisation, count, step, seconds)
    fingerprints, provenance = dict(header["fingerprints"]), Provenance.of_text(header["provenance"])
    return Checkpoint(path, config, fingerprints, provenance, "", normalisation, count, step, seconds)


def _write_header(member: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> None:
    np.lib.format.write_array_header_1_0(member, {"descr": dtype.str, "fortran_order": False, "shape": shape})


def _check_header(member: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> None:
    np.lib.format.read_magic(member)
    if np.lib.format.read_array_header_1_0(member) != (shape, False, dtype):
        raise ValueError(f"{member.name} has the wrong shape or type")


def _read_numbers(member: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    numbers = np.frombuffer(member.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
    if not np.isfinite(numbers).all():
        raise ValueError(f"{member.name} holds a NaN or infinity")
    return numbers


def _read_blocks(member: IO[bytes], columns: int, piece: range) -> np.ndarray:
    return _read_numbers(member, (len(piece), columns, LANES), FLOAT)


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
            cause = "its header is nested too deeply" if isinstance(error, RecursionError) else error
            raise NsssError(
                f"{path} is damaged or is no nsss checkpoint ({cause}). "
                "Restore it, or start again with --overwrite."
            ) from error
