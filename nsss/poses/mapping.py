"""From matches to cameras and points, with COLMAP's incremental mapper.

By default it adjusts everything to convergence again and again. Here it takes a few steps whenever the model
has grown by half, so that all of them together cost a constant times the last, and converges once at the end.
"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pycolmap

from nsss.poses.features import Features, working_scale
from nsss.poses.pairs import Pair
from nsss.poses.still import MIN_PHOTOS, Still

GUESSED_FOCAL = 0.9  # in longer sides: between a phone's main camera and a standard lens
PHOTOS_FOR_FULL_LENS = 20  # fewer cannot pin down a principal point and a second radial term
UNCALIBRATED = int(pycolmap.TwoViewGeometryConfiguration.UNCALIBRATED)
MAPPER = {
    "extract_colors": False,
    "min_model_size": MIN_PHOTOS,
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


def write_database(
    path: Path, stills: list[Still], features: list[Features], matches: dict[Pair, np.ndarray]
) -> None:
    """A photo's id is its index plus one."""
    cameras: dict[tuple[str, int, int], pycolmap.Camera] = {}
    with pycolmap.Database.open(path) as database, pycolmap.DatabaseTransaction(database):
        for image_id, (still, found) in enumerate(zip(stills, features, strict=True), 1):
            key = still.camera, still.width, still.height
            if key not in cameras:
                cameras[key] = _working_camera(still, len(cameras) + 1)
                database.write_camera(cameras[key], use_camera_id=True)
                rig = pycolmap.Rig(rig_id=len(cameras))
                rig.add_ref_sensor(cameras[key].sensor_id)
                database.write_rig(rig, use_rig_id=True)
            image = pycolmap.Image(name=still.name, camera_id=cameras[key].camera_id, image_id=image_id)
            database.write_image(image, use_image_id=True)
            frame = pycolmap.Frame(frame_id=image_id, rig_id=image.camera_id)
            frame.add_data_id(image.data_id)
            database.write_frame(frame, use_frame_id=True)
            database.write_keypoints(image_id, found.positions.astype(np.float32))
        for (first, second), inliers in matches.items():
            geometry = pycolmap.TwoViewGeometry(config=UNCALIBRATED, inlier_matches=inliers)
            database.write_two_view_geometry(first + 1, second + 1, geometry)


def build_models(database: Path, on_placed: Callable[[int], object]) -> list[pycolmap.Reconstruction]:
    """A model for each group of photos that hang together, the largest first."""
    manager = pycolmap.ReconstructionManager()

    def models() -> list[pycolmap.Reconstruction]:
        return sorted(map(manager.get, range(manager.size())), key=lambda model: -model.num_reg_images())

    with pycolmap.Database.open(database) as opened:
        pipeline = pycolmap.IncrementalPipeline(pycolmap.IncrementalPipelineOptions(MAPPER), opened, manager)
        pipeline.add_callback(
            pycolmap.IncrementalPipelineCallback.NEXT_IMAGE_REG_CALLBACK,
            lambda: on_placed(models()[0].num_reg_images()),
        )
        pipeline.run()
    return [model for model in models() if model.num_reg_images() >= MIN_PHOTOS and model.num_points3D()]


def refine(model: pycolmap.Reconstruction) -> None:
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


def write_model(
    folder: Path, model: pycolmap.Reconstruction, stills: list[Still], features: list[Features]
) -> None:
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


def _working_camera(still: Still, camera_id: int) -> pycolmap.Camera:
    scale = working_scale(still)
    width, height = scale * still.width, scale * still.height
    focal = scale * still.focal if still.focal else GUESSED_FOCAL * max(width, height)
    return pycolmap.Camera(
        camera_id=camera_id,
        model="SIMPLE_RADIAL",
        width=round(width),
        height=round(height),
        params=[focal, width / 2, height / 2, 0.0],
        has_prior_focal_length=still.focal is not None,
    )
