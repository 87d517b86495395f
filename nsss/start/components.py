"""Starting components, from a capture or a model, in the normalised coordinates that suit them."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from nsss.capture import Capture, View
from nsss.config import Config
from nsss.errors import NsssError
from nsss.families import family_named
from nsss.files.model_file import subset
from nsss.model import Mixture
from nsss.normalisation import Normalisation, find_normalisation
from nsss.optim.streams import Purpose, random_for
from nsss.parameters import MAX_LOG_NU, SH_CONSTANT, Parameters, on_host
from nsss.photo import Photo
from nsss.stages.ordering import morton_order
from nsss.start.stereo import Stereo

MIN_POINTS = 100  # with fewer, the photos supply more
MAX_GUESSED_POINTS = 30_000
MAX_FILLING = 0.2  # of the budget
MAX_KNOWN_POINTS = 50_000  # enough to show where the gaps are
NEIGHBOURS = 3
MIN_SPACING, LONE_SPACING = 3e-4, 1.0


def from_capture(
    capture: Capture, views: Sequence[View], photos: Sequence[Photo], config: Config
) -> tuple[Parameters, Normalisation]:
    """A small round component at each sparse point. More come from the photos of some training `views`."""
    random, cameras = random_for(config.seed, Purpose.START), [view.camera for view in views]
    stereo, points, colours = Stereo(cameras, photos, random), capture.points, capture.colours
    if guessed := len(points) < MIN_POINTS:
        more = stereo.guess_points(min(-(-config.components // 2), MAX_GUESSED_POINTS))
        points, colours = np.concatenate([points, more[0]]), np.concatenate([colours, more[1]])
    normalisation = find_normalisation([view.camera for view in capture.train], points)

    chosen = random.permutation(len(points))[: config.components]
    points, colours = points[chosen], colours[chosen]
    if config.fill_gaps and not guessed:
        filling = [
            found[: int(MAX_FILLING * config.components)]
            for found in stereo.fill_gaps(points[:MAX_KNOWN_POINTS])
        ]
        points, colours = np.concatenate([filling[0], points]), np.concatenate([filling[1], colours])

    means = normalisation.points(points[: config.components])
    order, count = morton_order(means, np), len(means)
    means, colours = means[order], colours[order]
    signs = np.where(random.permutation(count) < config.initial_scoops * config.scoop * count, -1, 1)
    log_nu = math.log(config.initial_nu) if family_named(config.kernel).learns_tail else MAX_LOG_NU
    return Parameters(
        means=means,
        log_scales=np.log(config.initial_scale * _spacing(means))[:, None].repeat(3, axis=1),
        quaternions=np.tile([1.0, 0.0, 0.0, 0.0], (count, 1)),
        raw_opacities=signs * math.atanh(config.initial_opacity),
        log_nus=np.full(count, log_nu),
        harmonics=(colours[:, None] / 255 - 0.5) / SH_CONSTANT,
    ), normalisation


def from_model(model: Mixture, capture: Capture, config: Config) -> tuple[Parameters, Normalisation]:
    """The model's components or, if there are more than the budget, its most opaque ones."""
    if not len(model):
        raise NsssError("The model to start from has no components. Leave out --init, or give another model.")
    points = capture.points if len(capture.points) >= MIN_POINTS else model.origin + on_host(model.means)
    normalisation = find_normalisation([view.camera for view in capture.train], points)
    local = normalisation.parameters(model)
    local.harmonics = local.harmonics[:, : (config.sh_degree + 1) ** 2]
    if "gaussian" in (model.settings.kernel, config.kernel):
        local.log_nus = np.full(len(local), MAX_LOG_NU)
    kept = np.sort(np.argsort(-np.abs(local.raw_opacities), kind="stable")[: config.components])
    return subset(local, kept), normalisation


def _spacing(points: np.ndarray) -> np.ndarray:
    """Each point's RMS distance to its nearest neighbours. Copies of a point are not its neighbours."""
    distinct, copy_of = np.unique(points, axis=0, return_inverse=True)
    if len(distinct) == 1:
        return np.full(len(points), LONE_SPACING)
    distances, _ = KDTree(distinct).query(distinct, min(NEIGHBOURS + 1, len(distinct)), workers=-1)
    return np.maximum(np.sqrt(np.mean(distances[:, 1:] ** 2, axis=1)), MIN_SPACING)[copy_of.ravel()]
