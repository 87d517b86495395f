"""`Backend.update` against Adam and SGHMC written out in float64."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import expit, logit

from nsss.autodiff.loss import Penalties
from nsss.optim import adam
from nsss.optim.philox import standard_normal
from nsss.optim.sghmc import dynamics
from nsss.parameters import MAX_LOG_NU, on_host
from nsss.stages.table import rows
from nsss.stages.update import BandRates, Rates, StepSettings
from tests import oracle
from tests.scenes import converted, random_model, tilted_camera
from tests.stages.driving import backend_on, backward, draw, read, tables_of

CAMERA = tilted_camera(37, 21)
COUNT, SEED = 43, 2**31 - 5
RATES = Rates(0.015, 0.003, 0.03, 0.05, BandRates(0.008, 0.002, 0.001, 0.0))
PENALTIES = Penalties(0.02, 0.3)


class Phase(NamedTuple):
    rate: float  # ε²
    friction: float  # C, or C_b
    burn_in: bool


BURN_IN, SAMPLING, ADAM = Phase(1.2e-3, 5e5, True), Phase(4e-4, 120, False), Phase(1e-3, 0, True)


def faint_and_solid(**options):
    """A third of the components are faint enough to open the gate, and some are out of sight."""
    model = random_model(CAMERA, COUNT, overhang=0.4, nus=(2, 5000), **options)
    model.raw_opacities[::3] = np.linspace(-0.02, 0.03, len(model.raw_opacities[::3]))
    return model


class Run:
    def __init__(self, model, device, **switches):
        self.backend, self.settings, self.step = backend_on(device, **switches), model.settings, 0
        self.tables = tables_of(model, self.backend, spare_blocks=1)

    def state(self):
        """The parameters, Adam's two averages and the momentum, in float64."""
        momentum = on_host(self.tables.momentum)[rows(np.arange(COUNT))].astype(np.float64)
        return *(converted(read(table, COUNT), np.float64) for table in self.tables[:3]), momentum

    def advance(self, phase, rates=RATES, scoop=True, linear_nu=False, d_image=None, **switches):
        """Take a step, and return the image's gradient of each parameter."""
        self.step += 1
        if d_image is None:
            d_image = np.random.default_rng(self.step).normal(size=(CAMERA.height, CAMERA.width, 3))
        raster = draw(self.backend, self.tables.parameters, COUNT, CAMERA, self.settings)
        d_table, _ = self.backend.project_backward(backward(self.backend, raster, CAMERA, d_image))
        gradients, seen = (
            converted(read(d_table, COUNT), np.float64),
            backward(self.backend, raster, CAMERA, d_image),
        )
        motion = dynamics(phase.rate, phase.friction, burn_in=phase.burn_in)
        settings = StepSettings(
            rates, adam.factors(self.step), motion, PENALTIES, float(scoop), float(linear_nu)
        )
        self.backend.update(seen, self.tables, settings._replace(**switches), self.step, SEED)
        return gradients


def expected_step(state, gradients, step, phase):
    """Each parameter's move, then Adam's next averages and the next momentum."""
    model, first, second, momentum = state
    opacities, gradients = model.opacities, gradients.arrays()
    gradients["raw_opacities"] += PENALTIES.opacity * np.sign(opacities) * (1 - opacities**2)
    gradients["log_scales"] += PENALTIES.scale * model.scales
    first = {name: 0.9 * old + 0.1 * gradients[name] for name, old in first.arrays().items()}
    second = {name: 0.999 * old + 0.001 * gradients[name] ** 2 for name, old in second.arrays().items()}
    directions = {
        name: first[name] / (1 - 0.9**step) / (np.sqrt(second[name] / (1 - 0.999**step)) + 1e-15)
        for name in gradients
    }

    epsilon, gate = np.sqrt(phase.rate), expit(100 * (0.005 - np.abs(opacities)))[:, None]
    words = np.arange(COUNT, dtype=np.uint32), np.uint32([step]), np.uint32([SEED])
    noise = gate * np.sqrt(2 * epsilon * phase.friction) * np.stack(standard_normal(*words), axis=1)
    if phase.burn_in:
        kick = np.einsum("nij,nj->ni", oracle.covariances(model.log_scales, model.quaternions), noise)
    else:
        kick = gate * (1 - epsilon * phase.friction) * momentum + noise
    momentum = kick - epsilon * directions["means"]
    moves = {
        "means": epsilon * momentum,
        "log_scales": -RATES.scale * directions["log_scales"],
        "quaternions": -RATES.rotation * directions["quaternions"],
        "raw_opacities": -RATES.opacity * directions["raw_opacities"],
        "log_nus": -RATES.nu * directions["log_nus"],
        "harmonics": -np.repeat(RATES.colour, [1, 3, 5, 7])[:, None] * directions["harmonics"],
    }
    return moves, first, second, momentum * (not phase.burn_in)


def assert_close(found, expected, name, rounding=0.0):
    allowed = 2e-4 * (np.abs(expected) + 0.1 * np.abs(expected).max()) + rounding
    assert (np.abs(found - expected) <= allowed).all(), name


@pytest.mark.parametrize("phases", [[BURN_IN] * 2 + [SAMPLING] * 3, [ADAM] * 3], ids=["sghmc", "adam"])
def test_steps_follow_the_method(phases, device):
    run = Run(faint_and_solid(), device)
    for phase in phases:
        before = run.state()
        gradients = run.advance(phase)
        moves, first, second, momentum = expected_step(before, gradients, run.step, phase)
        after = run.state()
        for name, array in after[0].arrays().items():
            rounding = np.abs(array) * np.finfo(np.float32).eps
            assert_close(array - getattr(before[0], name), moves[name], name, rounding)
            assert_close(getattr(after[1], name), first[name], name)
            assert_close(getattr(after[2], name), second[name], name)
        assert_close(after[3], momentum, "momentum")
    for table in run.tables:
        assert not on_host(table)[rows(np.arange(COUNT, len(table) * table.shape[2]))].any()


def test_lazy_colour_leaves_unseen_components_alone_and_moves_the_rest_as_ever(device):
    lazy, eager = Run(faint_and_solid(), device), Run(faint_and_solid(), device)
    for run in (lazy, eager):
        run.advance(ADAM)
        run.tables.parameters[1, 2] += 1000  # a whole block leaves the picture, and so does part of another
        run.tables.parameters[0, 2, :5] += 1000
    before, gone = lazy.state(), np.r_[:5, 16:32]
    seen = lazy.advance(ADAM, lazy_colour=1.0).harmonics.any(axis=(1, 2))
    eager.advance(ADAM)
    assert seen.any() and not seen[gone].any()
    for old, new, usual in zip(before[:3], lazy.state(), eager.state(), strict=False):
        np.testing.assert_array_equal(new.harmonics[gone], old.harmonics[gone])
        assert (usual.harmonics[gone] != old.harmonics[gone]).any()
        assert_close(new.harmonics[seen], usual.harmonics[seen], "harmonics")
        assert_close(new.raw_opacities, usual.raw_opacities, "raw_opacities")


def test_lean_harmonics_step_by_the_constant_s_second_moment_and_keep_none_of_their_own(device):
    run = Run(faint_and_solid(), device, lean_colour=True)
    for _ in range(3):
        before = run.state()
        gradients = run.advance(ADAM)
        moves, _, second, _ = expected_step(before, gradients, run.step, ADAM)
        expected = moves["harmonics"]
        scale = np.sqrt(second["harmonics"][:, :1] / (1 - 0.999**run.step)) + 1e-15
        expected[:, 1:] = (-np.repeat(RATES.colour, [1, 3, 5, 7])[:, None] * gradients.harmonics / scale)[
            :, 1:
        ]
        model, *averages, _ = run.state()
        rounding = np.abs(model.harmonics) * np.finfo(np.float32).eps
        assert_close(model.harmonics - before[0].harmonics, expected, "harmonics", rounding)
        assert not any(each.harmonics[:, 1:].any() for each in averages)


@pytest.mark.parametrize(
    ("lean", "slope", "brightens"), [(True, -1, True), (True, 1, False), (False, -1, False)]
)
def test_a_lean_colour_that_is_clamped_to_black_can_brighten_again(lean, slope, brightens, device):
    model = random_model(CAMERA, COUNT, opacities=(0.1, 0.5), overhang=0)
    model.harmonics[:] = 0
    model.harmonics[:, 0] = -3
    run = Run(model, device, lean_colour=lean)
    run.advance(ADAM, d_image=np.full((CAMERA.height, CAMERA.width, 3), slope))
    changes = run.state()[0].harmonics[:, 0] + 3
    assert changes.min() >= 0 and (
        changes.mean() > RATES.colour.degree0 / 2 if brightens else not changes.any()
    )


def test_a_centre_s_step_grows_with_the_component_s_size(device):
    run = Run(faint_and_solid(), device)
    before = run.state()[0]
    gradients = run.advance(ADAM, size_power=0.5)
    strides = np.sqrt(before.scales.max(axis=1, keepdims=True) / 0.1)
    expected = -ADAM.rate * strides * np.sign(gradients.means)
    np.testing.assert_allclose(run.state()[0].means - before.means, expected, rtol=1e-3, atol=1e-6)


def test_the_paper_s_rate_applies_to_nu_itself(device):
    run = Run(faint_and_solid(), device)
    before = run.state()[0].nus
    gradients = run.advance(ADAM, RATES._replace(nu=10.0), linear_nu=True)
    expected = np.maximum(before - 10 * np.sign(gradients.log_nus), 1)
    np.testing.assert_allclose(run.state()[0].nus, expected, rtol=2e-5, atol=1e-4)


def test_without_scoops_opacities_fade_as_a_sigmoid_s_do(device):
    model = random_model(CAMERA, COUNT, opacities=(0.01, 0.9))
    run, unseen = Run(model, device), np.zeros((CAMERA.height, CAMERA.width, 3))
    run.advance(ADAM, RATES._replace(opacity=0.01), scoop=False, d_image=unseen)
    # A step of 0.01 on tanh's argument is one of 0.02 on the logit.
    np.testing.assert_allclose(logit(model.opacities) - logit(run.state()[0].opacities), 0.02, rtol=0.02)
    run.advance(ADAM, RATES._replace(opacity=50.0), scoop=False, d_image=unseen)
    assert (run.state()[0].opacities > 0).all()


@pytest.mark.parametrize("linear_nu", [False, True])
def test_wild_settings_and_gradients_keep_everything_finite(linear_nu, device):
    run, rates = Run(faint_and_solid(), device), Rates(30.0, 30.0, 30.0, 3e4, BandRates(*[30.0] * 4))
    for value in (np.nan, np.inf, 1e30):
        run.advance(SAMPLING, d_image=np.full((CAMERA.height, CAMERA.width, 3), value))
    for burn_in in (True, True, True, False, False, False):
        run.advance(Phase(10.0, 1e12, burn_in), rates, linear_nu=linear_nu)
    assert all(np.isfinite(on_host(table)).all() for table in run.tables)
    log_nus = run.state()[0].log_nus
    assert log_nus.min() >= 0 and log_nus.max() <= np.float32(MAX_LOG_NU)
