"""What nsss's own presets add to the paper's method, in amounts that need no setting."""

from typing import NamedTuple

from nsss.autodiff.loss import LossWeights
from nsss.config import Config

SSIM_WEIGHT = 0.3
TRUSTING_SHARE = 0.1  # of the run: at first, every error is the model's


class Additions(NamedTuple):
    """The defaults switch each one off."""

    squared_weight: float = 0.0  # of the mean squared error, which is added to the loss
    doubt: float = 0.0  # see `LossWeights`
    crossing_rate: float = 1.0  # near 0, an opacity's rate falls like a logit's, to this share of itself
    lean_colour: bool = False  # see `Variant`
    overgrowth: float = 1.0  # grow to this multiple of the budget, then prune back to it
    random_background: float = 0.0  # the share of the run that is drawn over random colours


OWN = Additions(4.0, 14.0, 0.2, True, 1.5, 0.8)


def additions(config: Config) -> Additions:
    none = Additions()
    if config.preset == "paper":
        return none
    return OWN._replace(
        overgrowth=(OWN if config.growth_stop else none).overgrowth,
        random_background=(OWN if config.fill_gaps else none).random_background,
    )


def most_components(config: Config) -> int:
    """That training holds at any time."""
    return int(config.components * additions(config).overgrowth)


def loss_weights(config: Config, step: int) -> LossWeights:
    added = additions(config)
    return LossWeights(
        config.ssim_weight, added.squared_weight, added.doubt * (step > TRUSTING_SHARE * config.steps)
    )
