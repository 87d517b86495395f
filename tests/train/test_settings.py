"""Settings, presets and ablations do what they say."""

from dataclasses import asdict, fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nsss
from nsss.config import choices
from nsss.parameters import MAX_NU
from nsss.train import schedule
from nsss.train.presets import complete
from tests.train.runs import as_bytes, fit, is_finite

SIZES = {"device", "steps", "components", "max_size", "holdout", "background"}


def extremes(entry):
    if choices(entry):
        return [word for word in choices(entry) if word != "bounded"]  # an example adds that one
    return (False, True) if entry.type is bool else entry.metadata["range"]


EXTREMES = {e.name: st.sampled_from([None, *extremes(e)]) for e in fields(nsss.Config) if e.name not in SIZES}


def completed(capture, **values):
    return complete(nsss.Config(device="cpu", **values), capture)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(values=st.fixed_dictionaries(EXTREMES), components=st.sampled_from([1, 17, 400]))
def test_no_accepted_extreme_gives_nan(floor, values, components):
    model = fit(floor, steps=40, components=components, max_size=24, **values)
    assert is_finite(model) and len(model) <= components
    assert np.isfinite(nsss.render(model, floor.test[0].camera)).all()


@pytest.mark.parametrize(
    "values",
    [
        {"steps": 0},
        {"steps": 1.5},
        {"steps": True},
        {"friction": float("nan")},
        {"scoop": "no"},
        {"kernel": "cauchy"},
        {"background": "red"},
        {"background": (255, 255, 255)},
    ],
)
def test_a_wrong_value_is_refused_with_the_right_ones(values):
    with pytest.raises(nsss.NsssError, match=f"{next(iter(values))} cannot be .* It must be"):
        nsss.Config(**values)


@pytest.mark.parametrize("preset", ["fast", "full", "paper"])
@pytest.mark.parametrize("steps", [1, 2, 11])
def test_every_preset_is_whole_and_runs_however_short(floor, preset, steps):
    assert None not in asdict(completed(floor, preset=preset, steps=steps)).values()
    seen = []
    assert is_finite(fit(floor, lambda progress: seen.append(progress.step), preset=preset, steps=steps))
    assert seen == list(range(1, steps + 1))


@pytest.mark.parametrize("steps", [30_000, 3_000])
def test_the_paper_preset_has_the_papers_schedule_at_any_length(floor, steps):
    config, shrink = completed(floor, preset="paper", steps=steps), 30_000 // steps

    def at(step):
        return schedule.settings_at(config, step // shrink, 1000)

    assert schedule.relocation_rounds(config) == range(500 // shrink, 25_000 // shrink + 1, 100 // shrink)
    assert (at(6_990).dynamics.burn_in, at(7_010).dynamics.burn_in) == (1, 0)
    assert [at(step).dynamics.step ** 2 for step in (10, 30_000)] == pytest.approx([1.23e-3, 1.23e-5], 0.01)
    assert at(20_000).dynamics.retention == pytest.approx(1 - 120 * at(20_000).dynamics.step)
    assert [at(step).rates.nu for step in (4_990, 5_010, 10_010)] == [10, 5, 2.5]
    assert [np.count_nonzero(at(step).rates.colour) for step in (990, 1_010, 2_010, 3_010)] == [1, 2, 3, 4]
    assert (config.cutoff, config.blur, config.initial_opacity, config.initial_nu) == (
        "t-critical",
        0,
        0.5,
        100,
    )


def test_the_seed_and_nothing_else_decides_the_bytes(floor):
    looking = fit(floor, lambda progress: nsss.render(progress.model(), floor.test[0].camera))
    assert as_bytes(fit(floor)) == as_bytes(looking) != as_bytes(fit(floor, seed=1))


def test_the_gaussian_kernel_learns_no_tails(floor):
    gaussian, student = fit(floor, kernel="gaussian"), fit(floor, kernel="student")
    assert gaussian.settings.kernel == "gaussian"
    np.testing.assert_allclose(gaussian.nus, MAX_NU, rtol=1e-5)
    assert np.ptp(student.log_nus) > 0.1


def test_without_scoops_no_opacity_is_negative(floor):
    options = {"initial_scoops": 0.3, "opacity_rate": 0.2}
    assert (fit(floor, scoop=True, **options).opacities < 0).any()
    assert (fit(floor, scoop=False, **options).opacities > 0).all()


@pytest.mark.parametrize(
    ("sampler", "feels"),
    [("adam", set()), ("sgld", {"burn_in_friction"}), ("sghmc", {"burn_in_friction", "friction"})],
)
def test_each_sampler_feels_only_its_own_frictions(floor, sampler, feels):
    base = {"sampler": sampler, "initial_opacity": 0.01, "burn_in": 0.5, "friction": 9, "burn_in_friction": 9}
    usual = as_bytes(fit(floor, steps=6, **base))
    frictions = ("burn_in_friction", "friction")
    assert {key for key in frictions if as_bytes(fit(floor, steps=6, **base | {key: 1})) != usual} == feels


def test_the_degree_of_the_harmonics_is_kept(floor):
    assert [fit(floor, steps=2, sh_degree=degree).sh_degree for degree in range(4)] == [0, 1, 2, 3]


def test_a_captures_own_split_and_size_hold_unless_the_config_says_otherwise(floor):
    own = replace(floor.shrunk(24), holdout=0)
    assert as_bytes(fit(own, steps=4)) == as_bytes(fit(floor, steps=4, max_size=24, holdout=0))
    assert as_bytes(fit(own, steps=4, max_size=0, holdout=8)) == as_bytes(fit(floor, steps=4))
