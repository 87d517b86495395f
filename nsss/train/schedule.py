"""What a run does at each step. It depends only on the settings and the step, so a resumed run repeats it."""

import math
from functools import lru_cache

import numpy as np

from nsss.autodiff.loss import Penalties
from nsss.config import Config
from nsss.optim import adam
from nsss.optim.sghmc import dynamics
from nsss.optim.streams import Purpose, random_for
from nsss.stages.update import BandRates, Rates, StepSettings
from nsss.train.additions import additions, most_components

MIN_RELOCATION_INTERVAL = 10  # steps: components need a few to settle
ROUNDS_PER_REORDERING = 5
MIN_CORRECTION_INTERVAL = 20  # steps: a round waits for a GPU
PRUNING = 0.15  # the share of the run over which an overgrown model returns to the budget
FINAL_DECAY = 0.03  # the share of each rate that is left at the end of the cooldown


def own_views(views: int, rank: int, ranks: int) -> range:
    """The views whose photos a rank holds. Where there are too few to go round, ranks share them."""
    return range(rank % views, views, ranks)


@lru_cache(maxsize=1)
def _view_order(seed: int, epoch: int, views: int, ranks: int) -> list[list[int]]:
    """For each turn of an epoch, each rank's view. A rank that holds fewer than others repeats one."""
    turns, orders = -(-views // ranks), []
    random = random_for(seed, Purpose.VIEW_ORDER, epoch)
    for rank in range(ranks):
        orders.append(np.resize(random.permutation(own_views(views, rank, ranks)), turns))
    return np.transpose(orders).tolist()


def views_after(config: Config, step: int, views: int, ranks: int) -> list[int]:
    """Each rank's view once `step` photos have been seen. The run's last step may not need them all."""
    epoch, turn = divmod(step // ranks, -(-views // ranks))
    return _view_order(config.seed, epoch, views, ranks)[turn][: max(config.steps - step, 1)]


def corrects_after(step: int, views: int, ranks: int) -> bool:
    """Whether the photos' corrections learn now. They do so between epochs, when each has a gradient."""
    epoch = -(-views // ranks) * ranks
    interval = epoch * -(-MIN_CORRECTION_INTERVAL // epoch)
    return step >= interval and step % interval < ranks


def settings_at(config: Config, step: int, count: int, batch: int = 1) -> StepSettings:
    """For the update that brings the photos seen to `step`, from the summed gradient of `batch` of them."""
    progress = step / config.steps
    # One photo's gradient is noisy, and only small steps average that out.
    decay = min(FINAL_DECAY + (1 - progress) / config.cooldown, 1.0) if config.cooldown else 1.0
    decay *= batch**0.5  # Adam divides a sum of gradients by its size, which is √batch times that of one

    position_rate = config.position_rate ** (1 - progress) * config.final_position_rate**progress
    burn_in = config.sampler != "sghmc" or progress <= config.burn_in
    friction = 0.0 if config.sampler == "adam" else config.burn_in_friction if burn_in else config.friction

    learning = [
        degree <= config.sh_degree and progress >= degree * config.sh_interval for degree in (1, 2, 3)
    ]
    rates = Rates(
        scale=decay * config.scale_rate,
        rotation=decay * config.rotation_rate,
        opacity=decay * config.opacity_rate,
        nu=decay * config.nu_rate * 0.5 ** math.floor(progress * config.nu_halvings),
        colour=BandRates(
            decay * config.colour_rate, *(decay * config.harmonics_rate * on for on in learning)
        ),
    )
    return StepSettings(
        rates,
        adam.factors(step, batch),
        dynamics(decay * position_rate, friction, burn_in=burn_in),
        Penalties(batch * config.opacity_penalty / count, batch * config.scale_penalty / (3 * count)),
        scoop=float(config.scoop),
        linear_nu=float(config.linear_nu),
        lazy_colour=float(config.lazy_colour),
        size_power=config.size_power,
        crossing_rate=additions(config).crossing_rate,
    )


def is_coarse(config: Config, step: int) -> bool:
    return step <= config.coarse_stop * config.steps


def relocation_rounds(config: Config) -> range:
    """The steps after which components are relocated and added."""
    interval = max(round(config.recycle_interval * config.steps), MIN_RELOCATION_INTERVAL)
    first = max(round(config.recycle_start * config.steps), interval)
    return range(first, round(config.recycle_stop * config.steps) + 1, interval)


def count_after(config: Config, step: int, count: int) -> int:
    """How many components there should be after the round at `step`."""
    rounds, peak = relocation_rounds(config), most_components(config)
    turn = min(config.growth_stop or 1.0, config.recycle_stop - PRUNING) * config.steps

    def rounds_until(last: float) -> float:
        return max((min(last, rounds[-1]) - step) // rounds.step, 0) + 1

    if step > turn or step == rounds[-1]:
        peak = config.components
        if count > peak:
            return count - math.ceil((count - peak) / rounds_until(turn + PRUNING * config.steps))
    factor = 1 + config.growth
    if config.growth_stop:
        factor = max(
            factor, min((peak / count) ** (1 / rounds_until(config.growth_stop * config.steps)), 2.0)
        )
    return min(math.ceil(count * factor), peak)


def reordering_rounds(config: Config) -> range:
    """The rounds after which components are put back in order. The last is one of them."""
    return relocation_rounds(config)[::-ROUNDS_PER_REORDERING]
