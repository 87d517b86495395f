"""Every setting of a run, with its meaning and its range. `nsss fit --help` is made from this."""

import difflib
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import Field, asdict, dataclass, field, fields
from typing import Any, Literal, get_args, get_origin

from nsss.errors import NsssError
from nsss.kernel_names import KERNEL_NAMES
from nsss.limits import MAX_COMPONENTS, MAX_PHOTO_SIDE

NAMED_COLOURS = {"black": (0.0, 0.0, 0.0), "white": (1.0, 1.0, 1.0)}
MAX_WORD = 2**31 - 1


def setting(meaning: str, low: float = 0, high: float = 1) -> Any:
    return field(default=None, metadata={"meaning": meaning, "range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class Config:
    """A setting left at None comes from the preset, the device and the capture.

    Times within a run are shares of `steps`, so that schedules scale with it. Lengths and their rates are in
    normalised coordinates, so that they suit a scene of any size.
    """

    preset: Literal["fast", "full", "paper"] = setting(
        "The recipe: fast on a CPU and full on a GPU by default."
    )
    device: Literal["auto", "cpu", "cuda"] = setting("auto takes the GPU if it works.")
    steps: int = setting("Training steps, of one photo each.", 1, MAX_WORD)
    components: int = setting("The budget: a hard ceiling on the saved model's size.", 1, MAX_COMPONENTS)
    max_size: int = setting("Shrink photos to this longer side in pixels; 0 keeps them.", 0, MAX_PHOTO_SIDE)
    holdout: int = setting("Hold out every Nth photo for scoring (8); 0 trains on all.", 0, MAX_WORD)
    seed: int = setting("The same seed gives the same model on a CPU.", 0, MAX_WORD)
    background: tuple[float, float, float] = setting("black (the default), white, or R,G,B from 0 to 1.")
    checkpoint_seconds: float = setting("The time between checkpoints.", 0, 1e9)

    kernel: str = setting("A splat's shape: student is the paper's, and gaussian has no learned tail.")
    scoop: bool = setting("Ablation: whether opacity may turn negative.")
    sampler: Literal["sghmc", "sgld", "adam"] = setting("Ablation: how the centres move.")
    cutoff: Literal["exact", "t-critical"] = setting(
        "Where a splat ends: at alpha 1/255, or also as in the paper."
    )
    blur: float = setting("Added to each splat's variance, in px².", 0, 100)
    compensate: bool = setting("Dim a blurred splat, so that it covers as much as before.")
    sh_degree: int = setting("The highest degree of the spherical harmonics.", 0, 3)

    ssim_weight: float = setting("SSIM's share of the loss; L1 has the rest.")
    opacity_penalty: float = setting("The weight of the mean |opacity|.", 0, 1000)
    scale_penalty: float = setting("The weight of the mean scale.", 0, 1000)

    exposure: bool = setting("Learn each photo's exposure and white balance, and the vignetting.")
    refine_poses: bool = setting("Correct the pose of each training photo that proves to be off.")

    initial_opacity: float = setting("The size of every opacity at the start.", 0.01, 0.99)
    initial_scale: float = setting("In units of the distance to a point's three neighbours.", 1e-4, 100)
    initial_nu: float = setting("ν at the start.", 1, 10_000)
    initial_scoops: float = setting("The share of components that start negative.", 0, 0.5)
    fill_gaps: bool = setting("Close surfaces: add starting points from stereo, and vary the background.")

    coarse_stop: float = setting("The share of the run that sees the photos at half size.")
    cooldown: float = setting("The last share of the run, over which all rates fall towards 0.")

    position_rate: float = setting("ε² at the first step.", 0, 10)
    final_position_rate: float = setting("ε² at the last step; in between it is log-linear.", 0, 10)
    size_power: float = setting("A centre's rate goes with this power of its component's size.")
    burn_in: float = setting("The share of the run before SGHMC's momentum and friction begin.")
    burn_in_friction: float = setting("C_b, which sets the noise during burn-in.", 0, 1e12)
    friction: float = setting("C, which sets friction and noise after burn-in.", 0, 1e12)

    colour_rate: float = setting("Adam's rate for the harmonic of degree 0.", 0, 10)
    harmonics_rate: float = setting("Adam's rate for the higher harmonics.", 0, 10)
    lazy_colour: bool = setting("Leave a component's colour alone in steps that do not see it.")
    opacity_rate: float = setting("Adam's rate for the opacity before its tanh.", 0, 10)
    scale_rate: float = setting("Adam's rate for the logarithms of the scales.", 0, 10)
    rotation_rate: float = setting("Adam's rate for the quaternions.", 0, 10)
    nu_rate: float = setting("Adam's rate for log ν, or for ν if linear_nu is set.", 0, 10_000)
    linear_nu: bool = setting("Take steps on ν itself, as the paper does.")
    nu_halvings: int = setting("The run has this many equal parts, and ν's rate halves after each.", 0, 100)
    sh_interval: float = setting("The share of the run after which each further degree starts to learn.")

    recycle_start: float = setting("The share of the run before relocation and growth begin.")
    recycle_stop: float = setting("The share of the run after which they end.")
    recycle_interval: float = setting("The share of the run between two rounds.")
    growth: float = setting("The least share of new components in a round, until the budget is reached.")
    growth_stop: float = setting("Grow faster if need be, to be full-grown by this share; 0 never does.")
    churn: float = setting("The share of live components, the least useful, that a round also moves.", 0, 0.5)
    focus: float = setting("Targets are drawn by |opacity| times this power of their influence.")
    spread: float = setting("Split targets in two only, and move the halves this many σ aside.", 0, 0.9)

    def __post_init__(self) -> None:
        for entry in fields(self):
            if (value := getattr(self, entry.name)) is not None:
                object.__setattr__(self, entry.name, _checked(entry, value))

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Config":
        """From a user's keys and values, with a hint for a key that does not exist."""
        names = [entry.name for entry in fields(cls)]
        values = {key.replace("-", "_"): value for key, value in values.items()}
        for key in values.keys() - names:
            guess = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(key, names, n=1))
            raise NsssError(f"There is no setting {key!r}.{guess} `nsss fit --list-settings` shows them all.")
        return cls(**values)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def over(self, fallback: "Config") -> "Config":
        """These settings, and the fallback's where these are None."""
        return Config(**fallback.given() | self.given())


def choices(entry: Field[Any]) -> Sequence[str]:
    """The words that a setting takes, if it takes words."""
    if entry.name == "kernel":
        return KERNEL_NAMES
    return get_args(entry.type) if get_origin(entry.type) is Literal else ()


def allowed(entry: Field[Any]) -> str:
    """The values that a setting takes, in words."""
    low, high = entry.metadata["range"]
    if choices(entry):
        return "one of " + ", ".join(choices(entry))
    if get_origin(entry.type) is tuple:
        return "black, white, or three numbers from 0 to 1"
    if entry.type is bool:
        return "true or false"
    return (
        f"a whole number from {low:,} to {high:,}"
        if entry.type is int
        else f"a number from {low:g} to {high:g}"
    )


def _checked(entry: Field[Any], value: Any) -> Any:
    """The value in the setting's own type."""
    low, high = entry.metadata["range"]

    def in_range(number: Any) -> bool:
        return isinstance(number, numbers.Real) and not isinstance(number, bool) and low <= number <= high

    if choices(entry):
        if isinstance(value, str) and value in choices(entry):
            return value
    elif get_origin(entry.type) is tuple:
        channels = _channels(value)
        if len(channels) == 3 and all(map(in_range, channels)):
            return tuple(map(float, channels))
    elif entry.type is bool:
        if isinstance(value, bool):
            return value
    elif in_range(value) and (entry.type is float or value == math.floor(value)):
        return float(value) if entry.type is float else int(value)
    raise NsssError(f"The setting {entry.name} cannot be {value!r}. It must be {allowed(entry)}.")


def _channels(colour: Any) -> tuple[Any, ...]:
    try:
        if isinstance(colour, str):
            return NAMED_COLOURS.get(colour.lower()) or tuple(map(float, colour.split(",")))
        return tuple(colour)
    except (TypeError, ValueError):
        return ()
