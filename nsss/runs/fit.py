"""Run a plan from start to finish: load, train, watch, and save."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from nsss.capture import Capture
from nsss.config import Config
from nsss.errors import NsssError
from nsss.model import Mixture
from nsss.ranks.trainer import TeamTrainer, scattered_start
from nsss.runs.checkpoint import load_state
from nsss.runs.plan import Plan, make_plan
from nsss.runs.recorder import Recorder
from nsss.runs.signals import Stopped, deferred_signals
from nsss.team import ALONE, Team
from nsss.train.loss import LossFunction
from nsss.train.memory import check_memory
from nsss.train.relocation import Strategy
from nsss.train.state import State
from nsss.train.trainer import Progress


def fit(
    capture: Capture,
    config: Config | None = None,
    on_step: Callable[[Progress], object] | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    init: Mixture | str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    loss: LossFunction | None = None,
    channels: Iterable[str] = ("rgb",),
    strategy: Strategy | None = None,
) -> Mixture:
    """Train a model of a capture, from its sparse points or from `init`. The last three are `Trainer`'s.

    With `output`, keep a run folder there as `nsss fit` does, with checkpoints that `resume` continues.
    """
    own = [name for name, given in (("loss", loss), ("strategy", strategy)) if given is not None]
    plan = make_plan(
        capture, config or Config(), output, init, resume=resume, overwrite=overwrite, own_code=own
    )
    return run(plan, on_step or (lambda _: None), loss=loss, channels=channels, strategy=strategy)


def run(plan: Plan, on_step: Callable[[Progress], object], team: Team = ALONE, **options: Any) -> Mixture:
    """Alone, or as the leader of a team whose other ranks `follow`."""
    check_memory(plan.capture, plan.config, team)
    if not plan.folder:
        for progress in (trainer := _trainer(plan, team, **options)):
            on_step(progress)
        return trainer.model()
    with plan.folder.claimed():
        # Another run may have come and gone since the plan was made.
        plan.folder.check_usable(plan.capture, resume=plan.resume, overwrite=plan.overwrite)
        recorder = Recorder(plan.folder, plan, team)
        model, seconds = _train_recorded(_trainer(plan, team, **options), recorder, on_step)
        recorder.write_results(model, seconds)  # in the memory that the trainer has given back
        return model


def follow(team: Team) -> None:
    """Do as the leader's `run` orders. It is for the leader to act on a signal, and to save first."""
    with deferred_signals():
        orders = team.orders()
        if plan := next(orders, None):
            check_memory(plan.capture, plan.config, team)
            _trainer(plan, team).follow(orders)


def _trainer(plan: Plan, team: Team, **options: Any) -> TeamTrainer:
    with team.ordering(replace(plan, init=None)):
        start: Mixture | State | None = plan.init
        if plan.checkpoint:
            start = load_state(plan.checkpoint, plan.config, len(plan.capture.train), team)
        elif team.size > 1:
            start = scattered_start(plan.capture, plan.config, plan.init, team)
        trainer = TeamTrainer(plan.capture, plan.config, init=start, **options)
    trainer.state.provenance = plan.provenance
    return trainer


def _train_recorded(
    trainer: TeamTrainer, recorder: Recorder, on_step: Callable[[Progress], object]
) -> tuple[Mixture, float]:
    """The saved model, and the seconds spent training it."""
    folder = recorder.folder
    with deferred_signals() as signals:
        recorder.begin(trainer)
        try:
            for progress in trainer:
                if progress.loss_is_new:
                    recorder.record(trainer, progress.loss)
                # Before on_step, whose terminal may be what has just gone.
                if signals and progress.step < progress.steps:
                    recorder.save_unfinished(trainer)
                    raise Stopped(progress.step, folder.path, signals[0])
                on_step(progress)
            model = trainer.model()
        except MemoryError as error:
            if trainer.state.whole:
                recorder.save_unfinished(trainer)
            fate = "was saved" if trainer.state.whole else "is as it was last saved"
            elsewhere = " (--device cpu works too)" if trainer.config.device == "cuda" else ""
            raise NsssError(
                f"Memory ran out after step {trainer.state.step:,}, and {folder.checkpoint} {fate}. "
                f"Free some and continue with --resume{elsewhere}, "
                "or start again with a lower --components or --max-size."
            ) from error
        recorder.save_finished(model, trainer)
        if signals:
            raise Stopped(trainer.state.step, folder.path, signals[0])
    return model, trainer.state.seconds
