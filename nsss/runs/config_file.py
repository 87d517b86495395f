"""config.toml: a run's settings, and under [source] what it was trained on, where, and by which nsss."""

import itertools
import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from nsss import __version__
from nsss.config import Config
from nsss.errors import NsssError
from nsss.files.atomic import replacing
from nsss.files.spz import SpzAxes

SOURCE_KEYS = "data", "init", "spz_axes", "run", "nsss_version"
MAX_BYTES = 1 << 15


@dataclass(frozen=True)
class ConfigFile:
    config: Config
    data: Path | None = None  # the capture, unless it was made in Python
    init: Path | None = None  # the model that the run started from
    spz_axes: SpzAxes | None = None  # of that model, if they were given
    moved_data: Path | None = None  # where the capture is if it has moved along with the run


def parsed(text: str) -> dict[str, Any]:
    """TOML in which no value is deeper than a table's list. Anything else is a ValueError."""
    with suppress(RecursionError):
        level: list[Any] = [values := tomllib.loads(text)]
        for _ in range(4):
            holders = (each for each in level if isinstance(each, dict | list))
            level = [x for each in holders for x in (each.values() if isinstance(each, dict) else each)]
        if not level:
            return values
    raise ValueError("it is nested too deeply")


def belongs_to_a_run(path: Path) -> bool:
    """A user's own file of settings names no capture or run, and nor does another program's config.toml."""
    if not path.is_file():
        return False
    try:
        source = _values_in(path).get("source")
    except ValueError:  # a run's that is damaged, of which reading it will say more
        return bool(re.search(rb"^\[source\]\s+(data|run) =", path.read_bytes(), re.MULTILINE))
    return isinstance(source, dict) and ("data" in source or "run" in source)


def read_config_file(path: Path) -> ConfigFile:
    """Relative paths under [source] start from the file's folder."""
    try:
        values = _values_in(path)
    except OSError as error:
        raise NsssError(f"{path} cannot be read: {error.strerror}. Give --config a TOML file.") from None
    except ValueError as error:
        raise NsssError(
            f"{path} is not TOML in UTF-8 that nsss can read: {error}. Write lines such as `steps = 2000`."
        ) from None
    source = values.pop("source", {})
    is_table = isinstance(source, dict)
    if not (is_table and all(key in SOURCE_KEYS and isinstance(source[key], str) for key in source)):
        raise NsssError(f"{path}: [source] may hold only {', '.join(SOURCE_KEYS)}. Put settings above it.")
    try:
        config = Config.of(values)
    except NsssError as error:
        raise NsssError(f"{path}: {error}") from None
    data, init = (path.parent / source[key] if key in source else None for key in ("data", "init"))
    here = Path(os.path.abspath(path.parent))  # noqa: PTH100 (runs/ may be a link)
    former = source.get("run") or _guess_former_folder(Path(source.get("data", "")), here)
    moved_data, moved_init = (_moved(Path(source.get(key, "")), former, here) for key in ("data", "init"))
    init = moved_init if init and moved_init and not os.path.lexists(init) else init
    return ConfigFile(config, data, init, source.get("spz_axes"), moved_data)


def write_config_file(path: Path, contents: ConfigFile) -> None:
    places = {"data": contents.data, "init": contents.init, "run": path.parent}
    source = {key: os.fspath(place.absolute()) for key, place in places.items() if place}
    if contents.data and contents.data.parent.resolve() == path.parent.resolve():
        source["data"] = contents.data.name  # a run's own capture moves with it
    source |= {"spz_axes": contents.spz_axes} if contents.spz_axes else {}
    values = contents.config.given() | {"source": source | {"nsss_version": __version__}}
    with replacing(path) as file:
        file.write(tomli_w.dumps(values).encode(errors="replace"))


def is_as_written(path: Path, config: Config) -> bool:
    """Whether the file has these settings, laid out as nsss does it and with no comment added."""
    with suppress(OSError, ValueError, NsssError):
        is_plain = tomli_w.dumps(_values_in(path)).encode() == path.read_bytes()
        return is_plain and read_config_file(path).config.given().items() <= config.given().items()
    return False


def _values_in(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:  # tomllib's time grows with the square of a dotted key's length
        raise ValueError(f"it has over {MAX_BYTES:,} bytes")
    return parsed(path.read_text(encoding="utf-8-sig"))


def _moved(place: Path, former: Path | str | None, here: Path) -> Path | None:
    """What lies to the run's folder as `place` did when that folder was `former`, if anything else does."""
    if former and place.is_absolute():
        with suppress(ValueError):  # on another drive
            moved = Path(os.path.normpath(here / os.path.relpath(place, former)))
            return moved if moved != place and os.path.lexists(moved) else None
    return None


def _guess_former_folder(data: Path, here: Path) -> Path | None:
    """0.2.0 did not record it. It is most often PROJECT/runs/NAME or PROJECT/NAME, beside the data."""
    for project, depth in itertools.product(reversed(data.parents), (2, 1)):
        former = project.joinpath(*here.parts[-depth:])
        if (moved := _moved(data, former, here)) and not os.path.lexists(moved / "config.toml"):
            return former
    return None
