"""Settle what a run will do, and refuse what cannot work, before anything is loaded or written."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

from nsss.capture import Capture
from nsss.errors import NsssError
from nsss.files.model_file import find_model
from nsss.model import Mixture, load
from nsss.train.checkpoint import Checkpoint, fingerprint, read_checkpoint
from nsss.train.config import Config
from nsss.train.presets import complete
from nsss.train.run_folder import RunFolder

MAY_CHANGE_ON_RESUME = ("device", "checkpoint_seconds")


@dataclass(frozen=True)
class Plan:
    capture: Capture  # split and shrunk as the settings say
    config: Config  # with every setting filled in
    folder: RunFolder | None
    checkpoint: Checkpoint | None  # to continue from
    init: Mixture | None  # to start from
    init_path: Path | None
    resume: bool
    overwrite: bool


def make_plan(
    capture: Capture,
    config: Config,
    output: str | os.PathLike[str] | None = None,
    init: Mixture | str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> Plan:
    if resume and (overwrite or output is None):
        raise NsssError("--resume continues the run in an output folder, and does not go with --overwrite.")
    folder, checkpoint = None if output is None else RunFolder(Path(output)), None
    if folder:
        folder.check_usable(capture, resume=resume, overwrite=overwrite)
    if folder and resume:
        remembered = folder.remembered()
        init = remembered.init if init is None and remembered else init
        if folder.checkpoint.exists():
            checkpoint = read_checkpoint(folder.checkpoint)
            config = _continued(config, checkpoint)
        else:
            logging.getLogger(__name__).warning(
                "%s has no checkpoint: starting from the beginning.", folder.path
            )
            config = config.over(replace(remembered.config, device="auto")) if remembered else config

    init_path = None if init is None or isinstance(init, Mixture) else Path(init)
    model = None if checkpoint else _starting_model(init, folder)

    config = complete(config, capture, model)
    capture = capture.split(config.holdout).shrunk(config.max_size)
    if checkpoint and checkpoint.cameras != fingerprint(capture):
        raise NsssError(
            f"{checkpoint.path} was trained on other photos or poses than those now in {capture.root}. "
            "Resume it with its own capture, or give -o another folder."
        )
    return Plan(capture, config, folder, checkpoint, model, init_path, resume, overwrite)


def _continued(asked: Config, checkpoint: Checkpoint) -> Config:
    """The run's own settings, which those given now must not contradict."""
    for name, value in asked.given().items():
        if name not in MAY_CHANGE_ON_RESUME and value != (before := getattr(checkpoint.config, name)):
            raise NsssError(
                f"{checkpoint.path} was trained with {name} = {before}, so --resume cannot make it {value}. "
                "Leave that out or, once the run has finished, carry it further with --init."
            )
    return asked.over(checkpoint.config)


def _starting_model(
    init: Mixture | str | os.PathLike[str] | None, folder: RunFolder | None
) -> Mixture | None:
    if init is None or isinstance(init, Mixture):
        return init
    if folder and find_model(init).resolve() == folder.model.resolve():
        raise NsssError(
            f"--init starts a new run, which would replace {folder.model}. Give -o another folder."
        )
    return load(init)
