"""COLMAP's database, which its mapper reads. A photo's id is its index plus one."""

from pathlib import Path

import numpy as np
import pycolmap

from nsss.poses.features import Features, working_scale
from nsss.poses.still import Still
from nsss.poses.trust import Matches

GUESSED_FOCAL = 0.9  # in longer sides: between a phone's main camera and a standard lens
UNCALIBRATED = int(pycolmap.TwoViewGeometryConfiguration.UNCALIBRATED)


def write_database(path: Path, stills: list[Still], features: list[Features], matches: Matches) -> None:
    path.unlink(missing_ok=True)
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
