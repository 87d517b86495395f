"""Where a setting comes from when the user does not give it."""

import math
from dataclasses import replace

from nsss.capture import Capture
from nsss.config import Config
from nsss.devices import choose_device
from nsss.model import Mixture
from nsss.train.additions import SSIM_WEIGHT

PAPER = Config(
    seed=0,
    background=(0.0, 0.0, 0.0),
    checkpoint_seconds=60,
    kernel="student",
    scoop=True,
    sampler="sghmc",
    cutoff="t-critical",
    blur=0.0,
    compensate=False,
    sh_degree=3,
    ssim_weight=0.2,
    opacity_penalty=0.01,
    scale_penalty=0.01,
    initial_opacity=0.5,
    initial_scale=0.1,
    initial_nu=100.0,
    initial_scoops=0.0,
    position_rate=1.23e-3,
    final_position_rate=1.23e-5,
    burn_in=7_000 / 30_000,
    burn_in_friction=5e5,
    friction=120.0,
    colour_rate=0.0025,
    harmonics_rate=0.0025 / 20,
    opacity_rate=0.005,
    scale_rate=0.005,
    rotation_rate=0.001,
    nu_rate=10.0,
    linear_nu=True,
    nu_halvings=6,
    sh_interval=1_000 / 30_000,
    recycle_start=500 / 30_000,
    recycle_stop=25_000 / 30_000,
    recycle_interval=100 / 30_000,
    growth=0.05,
    growth_stop=0.0,
    # nsss's additions, each switched off
    exposure=False,
    refine_poses=False,
    fill_gaps=False,
    coarse_stop=0.0,
    cooldown=0.0,
    size_power=0.0,
    lazy_colour=False,
    churn=0.0,
    focus=0.0,
    spread=0.0,
)

SIZES = {
    "fast": Config(steps=3_500, components=200_000, max_size=800),
    "full": Config(steps=10_000, components=1_000_000, max_size=1600),
    "paper": Config(steps=30_000, components=1_000_000, max_size=1600),
}
MIN_EPOCHS = 13
SETTLING_STEPS = 1_000  # a shorter run from a model has no time to gain from splitting its components
POSED_STEPS = 600  # a model so rough moves good poses as much as bad ones
DETAILED_PIXELS = 200_000  # photos this large have much to teach at half their size
PIXELS_PER_COMPONENT = {"fast": 2, "full": 1, "paper": 1}  # small photos cannot use a large budget
ALL_PIXELS_PER_COMPONENT = 100  # with more components than that, a few photos are learned by heart


def _recipe(steps: int, pixels: int) -> Config:
    """nsss's own settings. Short runs need larger steps, so rates fall as a power of the run's length."""
    length = min(max(steps, 500), 50_000) / 2_000
    is_short = steps < SETTLING_STEPS  # a fine start keeps more texture, but takes long to cover the picture
    return Config(
        kernel="polynomial",
        cutoff="exact",
        blur=0.1,
        compensate=True,
        ssim_weight=SSIM_WEIGHT,
        opacity_penalty=0.001,
        scale_penalty=0.004,
        exposure=True,
        refine_poses=steps >= POSED_STEPS,
        initial_opacity=0.5 if is_short else 0.3,
        initial_scale=0.8 if is_short else 0.4,
        initial_nu=2.0,
        fill_gaps=True,
        coarse_stop=0.2 if pixels < DETAILED_PIXELS else 0.4,
        cooldown=0.25,
        position_rate=9e-3 * length**-0.4,
        final_position_rate=2e-4 * length**-0.6,
        size_power=0.5,
        burn_in_friction=1e5,
        friction=10.0,
        colour_rate=0.01 * length**-0.4,
        harmonics_rate=0.0014 * length**-0.7,
        lazy_colour=True,
        opacity_rate=0.03 * length**-0.2,
        scale_rate=0.02 * length**-0.4,
        rotation_rate=0.008 * length**-0.4,
        nu_rate=0.06 * length**-0.4,
        linear_nu=False,
        nu_halvings=0,
        sh_interval=0.12 * length**-0.3,
        recycle_start=0.05 * length**-0.4,
        recycle_stop=0.8,
        recycle_interval=0.025 * length**-0.5,
        growth_stop=0.5,
        churn=0.008,
        focus=0.55 if is_short else 0.7,
        spread=0.75,
    ).over(PAPER)


def _continuing(model: Mixture, recipe: Config, steps: int) -> Config:
    """Draw a finished model as it was drawn, and refine it where a fresh start would shake it apart."""
    drawn = model.settings
    # Adam's first steps move every parameter by its whole rate, and a short run has no time to recover.
    caution = min((steps / 10_000) ** 0.75, 1.0)
    rates = {key: value * caution for key, value in recipe.given().items() if key.endswith("_rate")}
    recipe = replace(recipe, **rates)
    if steps < SETTLING_STEPS:
        # Until a photo has seen a component, Adam would follow the penalties alone, and churn would move it.
        recipe = replace(recipe, opacity_penalty=0.0, scale_penalty=0.0, churn=0.0)
        recipe = replace(recipe, growth_stop=0.0, fill_gaps=False)
    return Config(
        kernel="student" if drawn.kernel == "gaussian" else drawn.kernel,  # imported Gaussians may grow tails
        cutoff=drawn.cutoff,
        blur=drawn.blur,
        compensate=drawn.compensate,
        background=drawn.background,
        position_rate=math.sqrt(recipe.position_rate * recipe.final_position_rate),
        coarse_stop=0.0,
        burn_in=0.0,
        sh_interval=0.0,
    ).over(recipe)


def complete(config: Config, capture: Capture, init: Mixture | None = None) -> Config:
    """Fill in every setting that is None."""
    device = choose_device(config.device or "auto")
    preset = config.preset or ("full" if device == "cuda" else "fast")
    config = replace(config, preset=preset, device=device)
    config = config.over(Config.of({"holdout": capture.holdout, "max_size": capture.max_size}))

    # Many photos need many steps, if each is to be seen a few times.
    steps = max(SIZES[preset].steps, min(MIN_EPOCHS * len(capture.views), SIZES["paper"].steps))
    sized = config.over(replace(SIZES[preset], steps=steps))
    cameras = [view.camera.shrunk(sized.max_size) for view in capture.shrunk(None).views]
    pixels = max(camera.width * camera.height for camera in cameras)
    useful = pixels / PIXELS_PER_COMPONENT[preset]
    if preset != "paper":
        useful = min(useful, pixels * len(cameras) / ALL_PIXELS_PER_COMPONENT)
    budget = min(SIZES[preset].components, max(int(round(useful, -3)), 5_000))
    recipe = PAPER if preset == "paper" else _recipe(sized.steps, pixels)
    if init is not None:
        budget = max(budget if sized.steps >= SETTLING_STEPS else 1, len(init))
        recipe = _continuing(init, recipe, sized.steps)
    elif config.kernel == "student" and preset != "paper":
        recipe = replace(recipe, initial_nu=50.0)
    return replace(sized, components=config.components or budget).over(recipe)
