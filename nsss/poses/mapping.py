"""From matches to cameras and points, with COLMAP's incremental mapper.

By default it adjusts everything to convergence again and again. Here it takes a few steps whenever the model
has grown by half, so that all of them together cost a constant times the last, and converges once at the end.
"""

import shutil
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeAlias

import pycolmap

from nsss.poses.database import write_database
from nsss.poses.features import Features, working_scale
from nsss.poses.still import MIN_PHOTOS, MOST, Still
from nsss.poses.trust import Matches, agreeing, suspects, trusted

Model: TypeAlias = pycolmap.Reconstruction
Options: TypeAlias = dict[str, float]

CAUTIOUS_POINTS, USUAL_POINTS = 100, 30  # known points that a photo must see, to be placed
PHOTOS_FOR_FULL_LENS = 20  # fewer cannot pin down a principal point and a second radial term
# COLMAP starts only from two photos that stand well side by side, which is safest. A walk ahead has none.
FORWARD_FIRST_PAIR: Options = {"init_max_forward_motion": 1.0, "init_min_tri_angle": 4.0}
MAPPER = {
    "extract_colors": False,
    "load_all_images": True,  # a model may hold a photo whose pairs have all been dropped since
    "min_model_size": MIN_PHOTOS,
    "structure_less_registration_fallback": False,  # a photo left out does less harm than one misplaced
    "random_seed": 0,
    "num_threads": 1,  # with more, each run would give other poses
    "ba_global_frames_ratio": 1.5,
    "ba_global_points_ratio": 1.5,
    "ba_global_max_num_iterations": 15,
    "ba_global_max_refinements": 1,
    "ba_global_function_tolerance": 1e-4,
    "ba_local_max_num_iterations": 5,
    "ba_local_max_refinements": 1,
    "ba_local_function_tolerance": 1e-3,
    "mapper": {"ba_global_ignore_redundant_points3D": True},
}


def build_models(
    database: Path,
    stills: list[Still],
    features: list[Features],
    matches: Matches,
    on_placed: Callable[[int], object],
) -> list[Model] | None:
    """A model for each group of photos that hang together, the largest first. None if every try folds."""

    def grow(first_pair: Options, pairs: Matches, min_points: int, start: Model | None = None) -> list[Model]:
        write_database(database, stills, features, pairs)
        return _grown(database, first_pair | {"abs_pose_min_num_inliers": min_points}, start, on_placed)

    def placed(models: list[Model] | None) -> int:
        return models[0].num_reg_images() if models else 0

    models = _unfolded(partial(grow, {}), features, matches)
    if placed(models) >= MOST * len(stills):
        return models
    return max(models, _unfolded(partial(grow, FORWARD_FIRST_PAIR), features, matches), key=placed)


def _unfolded(
    grow: Callable[..., list[Model]], features: list[Features], matches: Matches
) -> list[Model] | None:
    believed = trusted(matches, features)
    cautious = grow(believed, CAUTIOUS_POINTS)
    if cautious and 2 * cautious[0].num_reg_images() >= len(features):
        fuller = grow(agreeing(matches, features, cautious[0]), USUAL_POINTS, cautious[0])
        models = (fuller or cautious[:1]) + cautious[1:]
    else:  # too sparse a capture to be choosy
        models = grow(matches, USUAL_POINTS)
    if not models or not (doubtful := suspects(believed, features, models[0])):
        return models

    clean = {pair: inliers for pair, inliers in believed.items() if doubtful.isdisjoint(pair)}
    warier = cautious, grow(believed, USUAL_POINTS), grow(clean, USUAL_POINTS)
    sound = [models for models in warier if models and not suspects(believed, features, models[0])]
    return max(sound, key=lambda models: models[0].num_reg_images(), default=None)


def _grown(
    database: Path, mapper: Options, start: Model | None, on_placed: Callable[[int], object]
) -> list[Model]:
    options = pycolmap.IncrementalPipelineOptions(MAPPER)
    options.mergedict({"mapper": mapper, "multiple_models": start is None})
    manager = pycolmap.ReconstructionManager()
    if start is not None:  # a manager takes a model from files only
        folder = database.with_name("start")
        folder.mkdir()
        start.write(folder)
        manager.read(folder)
        shutil.rmtree(folder)

    def models() -> list[Model]:
        return sorted(map(manager.get, range(manager.size())), key=lambda model: -model.num_reg_images())

    with pycolmap.Database.open(database) as opened:
        pipeline = pycolmap.IncrementalPipeline(options, opened, manager)
        pipeline.add_callback(
            pycolmap.IncrementalPipelineCallback.NEXT_IMAGE_REG_CALLBACK,
            lambda: on_placed(models()[0].num_reg_images()),
        )
        pipeline.run()
    return [model for model in models() if model.num_reg_images() >= MIN_PHOTOS and model.num_points3D()]


def refine(model: Model) -> None:
    """Adjust every camera and point together, until they settle."""
    uses = Counter(model.image(image_id).camera_id for image_id in model.reg_image_ids())
    well_known = [camera_id for camera_id, photos in uses.items() if photos >= PHOTOS_FOR_FULL_LENS]
    for camera in map(model.camera, well_known):
        camera.model, camera.params = pycolmap.CameraModelId.RADIAL, [*camera.params, 0.0]
    options = pycolmap.BundleAdjustmentOptions(print_summary=False)
    options.refine_principal_point = len(well_known) == len(uses)  # COLMAP frees all of them or none
    options.ceres.loss_function_type = pycolmap.LossFunctionType.SOFT_L1
    solver = options.ceres.solver_options
    solver.num_threads, solver.max_num_iterations, solver.function_tolerance = 1, 25, 1e-4
    pycolmap.bundle_adjustment(model, options)
    pycolmap.ObservationManager(model).filter_all_points3D(max_reproj_error=4.0, min_tri_angle=1.5)


def write_model(folder: Path, model: Model, stills: list[Still], features: list[Features]) -> None:
    """Colour the points, return from the working size to the photos' own, and save."""
    for point in model.points3D.values():
        seen = point.track.element(0)
        point.color = features[seen.image_id - 1].colours[seen.point2D_idx]
    rescaled = set()
    for image_id in model.reg_image_ids():
        image, still = model.image(image_id), stills[image_id - 1]
        scale = working_scale(still)
        for keypoint, position in zip(image.points2D, features[image_id - 1].positions / scale, strict=True):
            keypoint.xy = position
        if image.camera_id not in rescaled:
            rescaled.add(image.camera_id)
            camera = model.camera(image.camera_id)
            camera.width, camera.height = still.width, still.height
            camera.params = [*camera.params[:3] / scale, *camera.params[3:]]
    model.update_point_3d_errors()
    folder.mkdir(parents=True)
    model.write(folder)
