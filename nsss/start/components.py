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
from nsss.start.dense import dense_points

MIN_POINTS = 100  # with fewer, the photos supply more
LEAST_MATCHED, LEAST_START = 0.2, 0.6  # of the budget: room for points from stereo, and for all points
NEIGHBOURS = 3
MAX_ANGLE = 0.1  # a starting scale over the distance to any camera
MIN_SPACING, LONE_SPACING = 3e-4, 1.0


def from_capture(
    capture: Capture, views: Sequence[View], photos: Sequence[Photo], config: Config
) -> tuple[Parameters, Normalisation]:
    """A round component at each of some sparse points, and at points that stereo finds in the `views`."""
    random, budget = random_for(config.seed, Purpose.START), config.components
    chosen = random.permutation(len(capture.points))[:budget]
    points, colours = capture.points[chosen], capture.colours[chosen]
    if config.fill_gaps or len(capture.points) < MIN_POINTS:
        count = max(math.ceil(LEAST_MATCHED * budget), int(LEAST_START * budget) - len(points))
        more = dense_points([view.camera for view in views], photos, capture.points, count, random)
        points, colours = np.concatenate([more[0], points]), np.concatenate([more[1], colours])
    known = capture.points if len(capture.points) >= MIN_POINTS else points
    normalisation = find_normalisation([view.camera for view in capture.train], known)

    means = normalisation.points(points[:budget])
    order, count = morton_order(means, np), len(means)
    means, colours = means[order], colours[order]
    signs = np.where(random.permutation(count) < config.initial_scoops * config.scoop * count, -1, 1)
    log_nu = math.log(config.initial_nu) if family_named(config.kernel).learns_tail else MAX_LOG_NU
    scales = config.initial_scale * _spacing(means)
    if config.fill_gaps:  # a few lone points would otherwise hide the scene in fog
        centres = normalisation.points(np.array([view.camera.centre for view in capture.train]))
        scales = np.minimum(scales, np.maximum(MAX_ANGLE * KDTree(centres).query(means)[0], MIN_SPACING))
    return Parameters(
        means=means,
        log_scales=np.log(scales)[:, None].repeat(3, axis=1),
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
