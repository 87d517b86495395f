"""Cameras, as nerfstudio writes them."""

import numpy as np


def matrix_of(camera):
    right, down, forward = camera.rotation
    return np.vstack([np.column_stack([right, -down, -forward, camera.centre]), [0, 0, 0, 1]])


def path_document(cameras, **keys):
    entries = [
        {
            "camera_to_world": matrix_of(c).ravel().tolist(),
            "fov": np.degrees(2 * np.arctan(c.height / 2 / c.fy)),
        }
        for c in cameras
    ]
    return {
        "render_width": cameras[0].width,
        "render_height": cameras[0].height,
        "camera_path": entries,
    } | keys
