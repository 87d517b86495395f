"""config.toml: a run's settings, and under [source] what it was trained on."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from nsss.config import Config
from nsss.errors import NsssError
from nsss.files.atomic import replacing


@dataclass(frozen=True)
class ConfigFile:
    config: Config
    data: Path | None = None  # the capture
    init: Path | None = None  # the model that the run started from


def belongs_to_a_run(path: Path) -> bool:
    """A user's own file of settings names no source, and nor does another program's config.toml."""
    return path.is_file() and b"[source]" in path.read_bytes()


def read_config_file(path: Path) -> ConfigFile:
    """Relative paths under [source] start from the file's folder."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise NsssError(f"{path} cannot be read: {error.strerror}. Give --config a TOML file.") from None
    except ValueError as error:
        raise NsssError(
            f"{path} is not TOML in UTF-8: {error}. Write lines such as `steps = 2000`."
        ) from None
    source = values.pop("source", {})
    is_table = isinstance(source, dict)
    if not (is_table and all(key in ("data", "init") and isinstance(source[key], str) for key in source)):
        raise NsssError(f"{path}: [source] may hold only the paths `data` and `init`. Put settings above it.")
    try:
        return ConfigFile(Config.of(values), **{key: path.parent / value for key, value in source.items()})
    except NsssError as error:
        raise NsssError(f"{path}: {error}") from None


def write_config_file(path: Path, contents: ConfigFile) -> None:
    places = {"data": contents.data, "init": contents.init}
    source = {key: os.fspath(place.absolute()) for key, place in places.items() if place}
    if contents.data and contents.data.parent.resolve() == path.parent.resolve():
        source["data"] = contents.data.name  # a run's own capture moves with it
    with replacing(path) as file:
        file.write(tomli_w.dumps(contents.config.given() | {"source": source}).encode(errors="replace"))
