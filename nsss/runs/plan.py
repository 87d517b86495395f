"""Settle what a run will do, and refuse what cannot work, before anything is loaded or written."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nsss.capture import Capture
from nsss.config import Config
from nsss.devices import choose_device
from nsss.errors import NsssError
from nsss.evaluate.likeness import ANOTHER_SCENE, shows_scene
from nsss.evaluate.split import provenance_of
from nsss.files.finding import find_model
from nsss.files.model_file import ModelFile, read_model_file
from nsss.files.provenance import Provenance
from nsss.files.spz import SpzAxes
from nsss.model import Mixture
from nsss.runs.checkpoint import Checkpoint, read_checkpoint
from nsss.runs.config_file import ConfigFile
from nsss.runs.fingerprints import check_unchanged, fingerprints_of
from nsss.runs.opening import UnknownSplit, with_fitting_axes, with_provenance
from nsss.runs.run_folder import RunFolder
from nsss.train.presets import complete

MAY_CHANGE_ON_RESUME = ("device", "checkpoint_seconds")


@dataclass(frozen=True)
class Plan:
    capture: Capture  # split and shrunk as the settings say
    config: Config  # with every setting filled in
    folder: RunFolder | None
    checkpoint: Checkpoint | None  # to continue from
    init: Mixture | None  # to start from
    init_path: Path | None
    spz_axes: SpzAxes | None  # of `init_path`
    resume: bool
    overwrite: bool
    provenance: Provenance  # of the finished model
    fingerprints: dict[str, str]  # of the capture, if there is a folder to keep checkpoints in


def make_plan(
    capture: Capture,
    config: Config,
    output: str | os.PathLike[str] | None = None,
    init: Mixture | str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    spz_axes: SpzAxes | None = None,
    own_code: Sequence[str] = (),
) -> Plan:
    folder = None if output is None else RunFolder(Path(output))
    init_path = None if init is None or isinstance(init, Mixture) else Path(init)
    checkpoint = None
    if folder:
        folder.check_usable(capture, resume=resume, overwrite=overwrite)
    elif resume:
        raise NsssError("resume continues the run in an output folder. Give that folder as output.")
    if folder and resume:
        earlier = folder.remembered() or ConfigFile(Config())
        spz_axes = spz_axes or (earlier.spz_axes if init is None else None)
        if folder.checkpoint.exists():
            checkpoint = read_checkpoint(folder.checkpoint)
            config, init_path = _continued(config, checkpoint), _same_start(init_path, earlier, folder)
        else:
            logging.getLogger(__name__).warning(
                "%s has no checkpoint: starting from the beginning.", folder.path
            )
            if config.preset in (None, earlier.config.preset):  # else its settings would hide the new preset
                config = config.over(earlier.config)
            init_path = earlier.init if init is None else init_path

    model = init if isinstance(init, Mixture) else None
    if init_path and not checkpoint:
        model = Mixture.of_file(file := _starting_file(init_path, folder, spz_axes))
        model = with_fitting_axes(model, file.path, capture) if file.has_assumed_axes else model
    config = complete(config, capture, model)
    capture = capture.split(config.holdout).shrunk(config.max_size)
    if model is not None and len(model) and not checkpoint:
        model = _examined(model, init_path, capture, config)
    fingerprints = fingerprints_of(capture, own_code) if folder else {}
    provenance = (checkpoint and checkpoint.provenance) or provenance_of(capture, config.steps, model)
    if checkpoint:
        check_unchanged(capture, fingerprints, checkpoint)
        # An old checkpoint has no record of its start, but a start from a model shows in its settings.
        if not checkpoint.provenance and (init_path or config.burn_in == config.sh_interval == 0):
            provenance = replace(provenance, unknown_start=True)
    start = model, init_path, spz_axes
    return Plan(capture, config, folder, checkpoint, *start, resume, overwrite, provenance, fingerprints)


def check_start(config: Config, folder: RunFolder, init: Path | None, *, resume: bool) -> None:
    """Those of `make_plan`'s refusals that need no capture, for when it would take minutes to make one."""
    if config.device == "cuda":
        choose_device(config.device)
    if init and not (resume and folder.checkpoint.exists()):
        _starting_file(init, folder, None)


def _continued(asked: Config, checkpoint: Checkpoint) -> Config:
    """The run's own settings, which those given now must not contradict."""
    for name, value in asked.given().items():
        if name not in MAY_CHANGE_ON_RESUME and value != (before := getattr(checkpoint.config, name)):
            raise NsssError(
                f"{checkpoint.path} was trained with {name} = {before}, so --resume cannot make it {value}. "
                f"Leave that out. Once it has finished, --init {checkpoint.path.parent} carries it further."
            )
    return asked.over(checkpoint.config)


def _same_start(asked: Path | None, earlier: ConfigFile, folder: RunFolder) -> Path | None:
    if asked and not (earlier.init and earlier.init.resolve() == asked.resolve()):
        raise NsssError(
            f"The run in {folder.path} did not start from {asked}. "
            "Leave out --init to resume it, or leave out --resume and give -o another folder."
        )
    return earlier.init


def _examined(init: Mixture, path: Path | None, capture: Capture, config: Config) -> Mixture:
    """The model to start from, with whatever can be learned of the photos that it has seen."""
    with suppress(UnknownSplit, MemoryError):  # one of a team's devices may not hold it
        if shows_scene(init, capture, config.device):
            return with_provenance(init, path, capture) if path else init
        cure = "A run from a model only refines it, so leave out --init."
        logging.getLogger(__name__).warning(ANOTHER_SCENE, path or "The starting model", capture.root, cure)
    return init


def _starting_file(init: Path, folder: RunFolder | None, spz_axes: SpzAxes | None) -> ModelFile:
    if folder and find_model(init).resolve() == folder.model.resolve():
        raise NsssError(
            f"--init starts a new run, which would replace {folder.model}. Give -o another folder."
        )
    return read_model_file(init, spz_axes)
