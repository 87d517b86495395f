"""Run a plan from start to finish: load, train, watch, and save."""

import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from nsss.capture import Capture
from nsss.config import Config
from nsss.errors import NsssError
from nsss.model import Mixture
from nsss.ranks.team import ALONE, Team
from nsss.runs.memory import check_memory
from nsss.runs.plan import Plan, make_plan
from nsss.runs.preparing import prepare
from nsss.runs.recorder import Recorder
from nsss.runs.signals import Stopped, deferred_signals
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
    plan = make_plan(capture, config or Config(), output, init, resume=resume, overwrite=overwrite)
    return run(plan, on_step or (lambda _: None))


def run(plan: Plan, on_step: Callable[[Progress], object], team: Team = ALONE) -> Mixture:
    """Alone, or as the leader of a team whose other ranks `follow`."""
    check_memory(plan.capture, plan.config, team)
    if plan.folder:
        with plan.folder.claimed():
            # Another run may have come and gone since the plan was made.
            plan.folder.check_usable(plan.capture, resume=plan.resume, overwrite=plan.overwrite)
            recorder = Recorder(plan.folder, plan, team)
            model, seconds = _train_recorded(plan, recorder, on_step, team)
            recorder.write_metrics(model, seconds)  # in the memory that the trainer has given back
            return model
    trainer = _prepare(plan, team)
    for progress, _ in _steps(trainer, plan):
        on_step(progress)
    return plan.stamped(trainer.model(), trainer.state.step)


def follow(team: Team) -> None:
    """Do as the leader's `run` orders. It is for the leader to act on a signal, and to save first."""
    with deferred_signals():
        orders = team.orders()
        if plan := next(orders, None):
            check_memory(plan.capture, plan.config, team)
            trainer = prepare(plan, team)
            for method, arguments in orders:
                getattr(trainer, method)(*arguments)


def _train_recorded(
    plan: Plan, recorder: Recorder, on_step: Callable[[Progress], object], team: Team
) -> tuple[Mixture, float]:
    """The saved model, and the seconds spent training it."""
    trainer, folder = _prepare(plan, team), recorder.folder
    with deferred_signals() as signals:
        recorder.begin(trainer)
        try:
            for progress, loss_is_new in _steps(trainer, plan):
                if loss_is_new:
                    recorder.record(trainer, progress.loss)
                # Before on_step, whose terminal may be what has just gone.
                if signals and progress.step < progress.steps:
                    recorder.save_unfinished(trainer)
                    raise Stopped(progress.step, folder.path, signals[0])
                on_step(progress)
            model = plan.stamped(trainer.model(), trainer.state.step)
        except MemoryError as error:
            if trainer.state.whole:
                recorder.save_unfinished(trainer)
            fate = "was saved" if trainer.state.whole else "is as it was last saved"
            elsewhere = " (--device cpu works too)" if plan.config.device == "cuda" else ""
            raise NsssError(
                f"Memory ran out after step {trainer.state.step:,}, and {folder.checkpoint} {fate}. "
                f"Free some and continue with --resume{elsewhere}, "
                "or start again with a lower --components or --max-size."
            ) from error
        recorder.save_finished(model, trainer)
        if signals:
            raise Stopped(trainer.state.step, folder.path, signals[0])
    return model, trainer.state.seconds


def _prepare(plan: Plan, team: Team) -> Trainer:
    with team.ordering(replace(plan, init=None)):
        trainer = prepare(plan, team)
    trainer.warm_up()
    return trainer


def _steps(trainer: Trainer, plan: Plan) -> Iterator[tuple[Progress, bool]]:
    """Take the remaining steps. After each, yield the progress and whether its loss has just been read."""
    state, steps = trainer.state, trainer.config.steps
    start = state.step

    def model() -> Mixture:
        return plan.stamped(trainer.model(), state.step)

    while state.step < steps:
        started, before = time.perf_counter(), state.step
        trainer.step()
        loss_is_new = (
            before == start or state.step == steps or before // LOSS_INTERVAL < state.step // LOSS_INTERVAL
        )
        if loss_is_new:
            loss = trainer.take_loss()
        state.seconds += time.perf_counter() - started
        if not math.isfinite(loss):
            raise NsssError(f"Training diverged: the loss is {loss} at step {state.step:,}. Lower the rates.")
        yield Progress(state.step, steps, loss, trainer.components, state.seconds, model), loss_is_new
