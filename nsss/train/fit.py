"""Run a plan from start to finish: load, train, watch, and save."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from nsss.capture import Capture, load_photos
from nsss.devices import open_backend
from nsss.errors import NsssError
from nsss.model import Mixture
from nsss.train import start
from nsss.train.checkpoint import load_state
from nsss.train.config import Config
from nsss.train.memory import check_memory
from nsss.train.plan import Plan, make_plan
from nsss.train.recorder import Recorder, write_metrics
from nsss.train.signals import Stopped, deferred_signals
from nsss.train.state import empty_tables, first_state
from nsss.train.trainer import Trainer

LOSS_INTERVAL = 20  # steps between two readings of the loss, each of which waits for a GPU


@dataclass(frozen=True)
class Progress:
    """What `on_step` is told after each step."""

    step: int
    steps: int
    loss: float  # the image's, as a mean over up to twenty recent steps
    components: int
    seconds: float  # spent training
    model: Callable[[], Mixture]  # call it for a copy of the model as it is now


def fit(
    capture: Capture,
    config: Config | None = None,
    on_step: Callable[[Progress], object] | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    init: Mixture | str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Mixture:
    """Train a model of a capture, from its sparse points or from `init`.

    With `output`, keep a run folder there as `nsss fit` does, with checkpoints that `resume` continues.
    """
    return run(
        make_plan(capture, config or Config(), output, init, resume=resume, overwrite=overwrite), on_step
    )


def run(plan: Plan, on_step: Callable[[Progress], object] | None = None) -> Mixture:
    trainer = _prepare(plan)
    if plan.folder is None:
        _train(trainer, on_step)
        return trainer.model()

    recorder = Recorder(plan.folder, plan, trainer)
    with plan.folder.locked():
        with deferred_signals() as signals:
            recorder.begin()
            try:
                _train(trainer, on_step, recorder, signals)
                model = trainer.model()
            except MemoryError as error:
                recorder.save_checkpoint()
                raise NsssError(
                    f"Memory ran out after step {trainer.state.step:,}, and a checkpoint was saved. "
                    "Free some and continue with --resume, "
                    "or start again with a lower --components or --max-size."
                ) from error
            recorder.save(model)
        seconds = trainer.state.seconds
        del trainer, recorder  # scoring needs some of their memory
        write_metrics(plan.folder, plan, model, seconds)
    return model


def _prepare(plan: Plan) -> Trainer:
    capture, config, backend = plan.capture, plan.config, open_backend(plan.config.device)
    check_memory(capture, config, backend)
    photos = load_photos(capture.train)
    if not any(photo.counted_pixels for photo in photos):
        raise NsssError(
            f"The masks of {capture.root} hide every training photo. Black means ignore: invert them."
        )
    if plan.checkpoint:
        state = load_state(plan.checkpoint, backend)
    elif plan.init is not None:
        state = first_state(backend, *start.from_model(plan.init, capture, config), config.components)
    else:
        state = first_state(backend, *start.from_capture(capture, photos, config), config.components)
    cameras = [view.camera for view in capture.train]

    # A step on one blank component compiles the kernels, which must not count as training time.
    blank = replace(state, tables=empty_tables(backend, 1), count=1, step=0)
    Trainer(backend, config, blank, cameras[:1], photos[:1]).step()
    backend.take_loss()
    return Trainer(backend, config, state, cameras, photos)


def _train(
    trainer: Trainer,
    on_step: Callable[[Progress], object] | None,
    recorder: Recorder | None = None,
    signals: list[int] | None = None,
) -> None:
    state, steps, loss = trainer.state, trainer.config.steps, None
    while state.step < steps:
        started = time.perf_counter()
        trainer.step()
        reading = loss is None or state.step % LOSS_INTERVAL == 0 or state.step == steps or bool(signals)
        if loss is None or reading:
            loss = trainer.backend.take_loss()
        state.seconds += time.perf_counter() - started

        if not math.isfinite(loss):
            raise NsssError(f"Training diverged: the loss is {loss} at step {state.step:,}. Lower the rates.")
        if recorder and reading:
            recorder.record(loss)
        if on_step:
            on_step(Progress(state.step, steps, loss, state.count, state.seconds, trainer.model))
        if recorder and signals and state.step < steps:
            recorder.save_checkpoint()
            message = (
                f"Stopped at step {state.step:,} of {steps:,}, with a checkpoint in {recorder.folder.path}."
            )
            raise Stopped(message, signals[0])
