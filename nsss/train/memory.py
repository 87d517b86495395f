"""What a run will take of memory and disk. One that cannot fit in memory is refused before any is spent."""

from nsss.capture import Capture
from nsss.config import Config
from nsss.devices import Device, open_backend
from nsss.errors import NsssError
from nsss.stages.table import COLUMNS, TABLE_COLUMNS
from nsss.team import Team
from nsss.train.additions import most_components

TEXEL_BYTES = 5  # four, and for a while a copy at half size
ROW_BYTES = 4 * COLUMNS
TABLE_BYTES = 4 * sum(TABLE_COLUMNS)
RASTER_BYTES_PER_COMPONENT = 250  # its splat, and its pairs with two or three tiles
RASTER_BYTES_PER_PIXEL = 80
RESULT_BYTES = 2 * ROW_BYTES  # the finished model and its file's rows, while the tables are still held


def check_memory(capture: Capture, config: Config, team: Team) -> None:
    """Each rank checks its own GPU, and its machine for all the ranks that share it."""
    pixels = [view.camera.width * view.camera.height for view in capture.train + capture.test]
    photos = TEXEL_BYTES * sum(pixels) * team.on_this_machine // team.size
    result = 0 if team.rank else most_components(config) * (RESULT_BYTES + ROW_BYTES * (team.size > 1))
    per_component = TABLE_BYTES + RASTER_BYTES_PER_COMPONENT
    training = team.portion(most_components(config)) * per_component + max(pixels) * RASTER_BYTES_PER_PIXEL
    if config.device == "cuda" and training > (free := open_backend("cuda").free_bytes()):
        raise NsssError(
            f"{config.components:,} components need about {spelled_size(training)} on the GPU, which has "
            f"{spelled_size(free)} free. Lower --components or --max-size."
        )
    model = result + (training * team.on_this_machine if config.device == "cpu" else 0)
    if photos + model > (free := open_backend("cpu").free_bytes()):
        raise NsssError(
            f"This run needs about {spelled_size(photos)} of memory for {len(pixels):,} photos and "
            f"{spelled_size(model)} for {config.components:,} components, and {spelled_size(free)} is free. "
            f"Lower {'--max-size' if photos > model else '--components'}."
        )


def whole_model_device(config: Config, team: Team) -> Device:
    """Where the leader scores and shows the model. One of a team's GPUs may not hold it all."""
    return config.device if team.size == 1 else "cpu"


def disk_bytes(config: Config) -> int:
    """The model, and two checkpoints: the old one stays until the new one is whole."""
    return config.components * ROW_BYTES + most_components(config) * 2 * TABLE_BYTES


def spelled_size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
