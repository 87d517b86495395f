"""log.csv, which grows as the run goes."""

import csv
import math
import os
import re
from contextlib import suppress
from pathlib import Path

from nsss.files.atomic import replacing

HEADING = b"step,seconds,loss,components,test_psnr\n"
ROW = re.compile(rb"[-0-9.,inf]*\r?\n?")
WHOLE_ROW = re.compile(rb"^(\d+),[-0-9.,inf]*\r?\n", re.MULTILINE)


def holds_only_rows(log: bytes) -> bool:
    """Whether nothing has been added to the log but by a run."""
    heading, *rows = log.splitlines(keepends=True) or [HEADING]
    return heading == HEADING and all(map(ROW.fullmatch, rows))


def start_log(path: Path, step: int, earlier: bytes = b"") -> None:
    """Keep the earlier log's whole rows up to `step`: a resumed run writes the later ones again."""
    with replacing(path) as file:
        file.write(HEADING)
        file.writelines(row[0] for row in WHOLE_ROW.finditer(earlier) if int(row[1]) <= step)


def append_row(
    path: Path, step: int, seconds: float, loss: float, components: int, psnr: float | None
) -> None:
    score = "" if psnr is None else f"{psnr:.3f}"
    size = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(f"{step},{seconds:.3f},{loss:.6f},{components},{score}\n".encode())
    except OSError:
        os.truncate(path, size)  # a full disk may have taken half of the row
        raise


def read_log(path: Path, columns: list[str]) -> dict[str, list[tuple[int, float]]]:
    """Each column's steps and values. A cell with no number is left out."""
    series: dict[str, list[tuple[int, float]]] = {name: [] for name in columns}
    with suppress(FileNotFoundError), path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        for row in csv.DictReader(file, restval=""):
            for name, points in series.items():
                with suppress(KeyError, ValueError):
                    if math.isfinite(value := float(row[name])):
                        points.append((int(row["step"]), value))
    return series
