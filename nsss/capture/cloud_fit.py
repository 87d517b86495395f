"""Whether the sparse points belong where the cameras look. If not, training ends in a blur and no error."""

from itertools import permutations, product

import numpy as np

from nsss.capture.cloud import Cloud
from nsss.capture.pictures import read_thumbnail
from nsss.capture.projection import project
from nsss.capture.view import View
from nsss.capture.wording import CaptureWarning
from nsss.errors import NsssError

SAMPLED_POINTS = 1000
SAMPLED_VIEWS = 300
COMPARED_POINTS = 2000, 20_000  # at first, and where that leaves a doubt
COMPARED_VIEWS = 8
THUMBNAIL_SIDE = 128
FEWEST_POINTS = 30  # in one photo, for their colours to mean anything
# Correlations of the points' colours with the photos'. Hidden points keep even a true fit well below 1.
FITS, MISFITS, CLEAR_LEAD = 0.3, 0.15, 0.1
# Every way to swap and negate the axes, which is how programs' conventions differ. The first changes nothing.
AXES = [
    np.eye(3)[list(order)] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)
]


def fitted_cloud(cloud: Cloud, views: list[View]) -> Cloud:
    """The cloud in the cameras' axes, if its colours show that it has others, and warnings about its fit."""
    if len(cloud.points) == 0:
        message = "there are no sparse points: training starts inside what the cameras see"
        return Cloud(warnings=[*cloud.warnings, CaptureWarning("no-points", message)])
    points, found, agreement = cloud.points, [], _agreement_by_axes(cloud, views)
    if agreement and (best := max(agreement)) >= max(FITS, agreement[0] + CLEAR_LEAD):
        axes = AXES[agreement.index(best)]
        points = points @ axes.T
        spelled = ", ".join("-" * bool(row.sum() < 0) + "xyz"[abs(row).argmax()] for row in axes)
        message = (
            "the points were rotated or mirrored against the cameras, and did not fit the photos' colours; "
            f"reading their (x, y, z) as ({spelled}), which fits"
        )
        found = [CaptureWarning("points-rotated", message)]
    elif not (found := _unseen(points, views)) and agreement and agreement[0] < MISFITS:
        message = "the points' colours do not fit the photos: check that points and poses come from one model"
        found = [CaptureWarning("points-misfit", message)]
    return Cloud(points, cloud.colours, cloud.warnings + found)


def _agreement_by_axes(cloud: Cloud, views: list[View]) -> list[float]:
    """For each of AXES, how well the points' colours match the photos'. Empty where colours cannot tell."""
    colours = cloud.colours[_stride(len(cloud.points), COMPARED_POINTS[0])]
    if len(colours) < 4 * FEWEST_POINTS or colours.std(axis=0).max() < 4:
        return []
    try:
        thumbnails = {
            view: read_thumbnail(view.file.path, view.file.turn, THUMBNAIL_SIDE)
            for view in views[_stride(len(views), COMPARED_VIEWS)]
        }
    except NsssError:  # told when the photo is loaded
        return []
    for count in COMPARED_POINTS:
        rows = _stride(len(cloud.points), count)
        points, colours = cloud.points[rows], cloud.colours[rows]
        agreement = [
            float(np.mean([_correlation(points @ axes.T, colours, *pair) for pair in thumbnails.items()]))
            for axes in AXES
        ]
        if agreement[0] == max(agreement) >= FITS:
            break
    return agreement if any(agreement) else []


def _correlation(points: np.ndarray, colours: np.ndarray, view: View, thumbnail: np.ndarray) -> float:
    camera, (height, width, _) = view.camera, thumbnail.shape
    pixels, depths = camera.pixels_of(points)
    seen = camera.holds(pixels, depths)
    if np.count_nonzero(seen) < FEWEST_POINTS:
        return 0.0
    x, y = pixels[seen].T
    if not view.lens.is_pinhole:
        with np.errstate(all="ignore"):
            x, y = np.nan_to_num(project(view.lens, (x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy))
    rows, columns = (y / camera.height).clip(0, 0.999) * height, (x / camera.width).clip(0, 0.999) * width
    pair = colours[seen], thumbnail[rows.astype(int), columns.astype(int)]
    own, photos = (levels - levels.mean(axis=0) for levels in pair)
    return float(np.vdot(own, photos) / max(np.linalg.norm(own) * np.linalg.norm(photos), 1.0))


def _unseen(points: np.ndarray, views: list[View]) -> list[CaptureWarning]:
    sample = points[_stride(len(points), SAMPLED_POINTS)]
    cameras = [view.camera for view in views[_stride(len(views), SAMPLED_VIEWS)]]
    ahead = np.array([camera.sees(sample) for camera in cameras])
    behind = np.array([camera.sees(2 * camera.centre - sample) for camera in cameras])
    seen = ahead.any(axis=0).mean()
    if behind.sum() > 2 * ahead.sum():
        finding = "the points lie behind the cameras, not in front of them"
    elif seen < 0.2:
        finding = f"only {seen:.0%} of the points lie in front of a camera and inside its photo"
    else:
        return []
    cure = "check the poses' axes and direction, and that the points come from the same model"
    return [CaptureWarning("points-unseen", f"{finding}: {cure}")]


def _stride(count: int, most: int) -> slice:
    return slice(None, None, -(-count // most))
