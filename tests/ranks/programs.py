"""What each rank runs in `test_steps.py`: `python -m tests.ranks.programs NAME DEVICE [GPUS]`."""

import sys
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np

import nsss
from nsss.corrections.learning import Corrections
from nsss.cuda import runtime
from nsss.normalisation import Normalisation
from nsss.optim import adam
from nsss.parameters import on_host
from nsss.ranks.launcher import launched_team
from nsss.ranks.shards import pieces
from nsss.ranks.trainer import TeamTrainer
from nsss.stages.table import pack, unpack
from nsss.team import ALONE
from nsss.train.presets import PAPER
from nsss.train.schedule import views_after
from nsss.train.state import State
from tests.cuda.fixtures import emulation
from tests.scenes import random_model, subset, tilted_camera
from tests.stages.driving import draw, loss_and_backward

CAMERA = tilted_camera(70, 41)
# They differ in size and in what they see. The last sees nothing.
CAMERAS = [
    CAMERA,
    replace(CAMERA, translation=CAMERA.translation + np.array([0.9, 0.1, 0])).resized(50, 33),
    replace(CAMERA, translation=CAMERA.translation + np.array([-0.7, -0.3, 0.2])),
    replace(CAMERA, translation=CAMERA.translation + np.array([0.2, 0.5, -0.5])),
    replace(CAMERA, translation=CAMERA.translation - np.array([0, 0, 100])),
]
VIEWS = [
    nsss.View.of(str(i), camera, np.random.default_rng(i).random((camera.height, camera.width, 3)))
    for i, camera in enumerate(CAMERAS)
]
MODEL = random_model(CAMERA, 151, sizes=(1.5, 16), opacities=(-0.4, 0.98))
CONFIG = replace(PAPER, steps=100, components=151, opacity_penalty=0.0, scale_penalty=0.0, exposure=True)
CONFIG = replace(CONFIG, preset="paper", recycle_start=0.1)


def trainer_of(team, device, config, model=MODEL):
    config, corrections = replace(config, device=device), Corrections.none_yet(CAMERAS, model.means)
    state = State(config, len(model), Normalisation((0.0, 0.0, 0.0), 1.0, 0.2), corrections, team)
    pack(subset(model, slice(team.rank, None, team.size)), state.tables.parameters, state.xp)
    return TeamTrainer(nsss.Capture.of(VIEWS), config, init=state)


def assert_close(found, expected, name):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max(), err_msg=name)


def gradients(team, device):
    """Adam's first average, after one step from zero, is the gradient times a known factor."""
    seen = set()
    epoch = [(step, 100) for step in range(0, len(CAMERAS), team.size)]
    for step, steps in [*epoch, (0, team.size - 1)]:  # the last leaves a rank without a photo
        config = replace(CONFIG, steps=steps)
        trainer = trainer_of(team, device, config)
        trainer.state.step = step
        alone, indices = trainer_of(ALONE, device, config), views_after(config, step, len(CAMERAS), team.size)
        image = trainer.render(CAMERAS[1])
        backend, total, d_views, losses = alone.backend, 0, np.zeros((len(CAMERAS), 10)), []
        for index in indices:
            raster = draw(
                backend, alone.state.tables.parameters, len(MODEL), CAMERAS[index], alone.views.settings
            )
            loss, sums = loss_and_backward(backend, raster, VIEWS[index].photo(), config.background)
            d_table, d_view = map(on_host, backend.project_backward(sums))
            total, d_views[index], losses = total + d_table, d_view[0], [*losses, loss]

        progress = trainer.step()
        assert trainer.state.step - step == len(indices) == min(steps, team.size)
        (piece,) = pieces(len(MODEL), team)
        first = team.broadcast(trainer.read_piece("first", piece))
        assert_close(
            team.broadcast(None if team.rank else on_host(image)), on_host(alone.render(CAMERAS[1])), "image"
        )
        found = unpack(first / adam.factors(len(indices), len(indices)).added.first, len(MODEL), 3)
        for name, expected in unpack(total, len(MODEL), 3).arrays().items():
            assert_close(getattr(found, name), expected, name)
        assert_close(trainer.pending_gradients(), d_views, "views")
        assert_close(progress.loss, np.mean(losses), "loss")
        seen.update(indices)
    assert len(seen) == len(CAMERAS)


def growth(team, device):
    """Most of one shard is dead, so it cannot grow as fast as the schedule asks."""
    model = subset(MODEL, slice(40))
    model.raw_opacities[1 + team.size :: team.size] = 0
    config = replace(CONFIG, components=101, steps=150, growth=0.9, spread=0.7, opacity_rate=0.0)
    trainer = trainer_of(team, device, replace(config, recycle_interval=0.0, recycle_stop=1.0), model)
    totals = []
    while trainer.state.step < config.steps:
        trainer.step()
        counts = team.allgather(trainer.state.count)
        assert counts == [len(range(rank, trainer.state.total, team.size)) for rank in range(team.size)]
        totals.append(trainer.state.total)
    assert totals == sorted(totals) and totals[0] == 40 and totals[-1] == config.components
    assert sorted(set(totals))[1] < 50


if __name__ == "__main__":
    with ExitStack() as stack:
        if sys.argv[2] == "cuda":
            from tests.ranks import nccl

            cupy = stack.enter_context(emulation())
            stack.enter_context(patch.object(runtime, "import_nccl", lambda: nccl))
            cupy.Device.count = int(sys.argv[3])
        team = stack.enter_context(launched_team())
        team.ordering = lambda _: nullcontext()  # every rank runs the whole program, so none needs orders
        with team._all_or_none():  # without orders, the others would never learn that the leader has failed
            globals()[sys.argv[1]](team, sys.argv[2])
        print(
            f"rank {team.rank} passed on GPU {runtime.gpu().identity[1]}"
            if sys.argv[2] == "cuda"
            else "passed"
        )
        if team.rank:
            assert list(team.orders()) == []
