import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from nsss.camera import Camera
from nsss.capture import read_capture
from nsss.capture.lens import COLMAP_MODELS, Lens
from nsss.capture.pixels.resampling import _lens_map
from nsss.capture.projection import import_pycolmap, project
from tests.capture import scenes
from tests.capture.scenes import LENS, misfit

pytestmark = scenes.needs_pycolmap

ROUND = replace(LENS, fy=LENS.fx)  # for the models with one focal length
DISTORTIONS = {
    "SIMPLE_PINHOLE": [],
    "PINHOLE": [],
    "SIMPLE_RADIAL": [0.2],
    "RADIAL": [-0.2, 0.1],
    "OPENCV": [0.15, -0.1, 0.02, -0.01],
    "OPENCV_FISHEYE": [0, 0, 0, 0],
    "FULL_OPENCV": [0.15, -0.1, 0.02, -0.01, 0.1, 0.3, 0.02, 0.01],
    "FOV": [0.9],
    "SIMPLE_RADIAL_FISHEYE": [0.05],
    "RADIAL_FISHEYE": [0.05, -0.02],
    "THIN_PRISM_FISHEYE": [0.05, -0.02, 0.02, -0.01, 0.01, 0.01, 0.02, -0.02],
    "RAD_TAN_THIN_PRISM_FISHEYE": [0.05, -0.02, 0.01, 0, 0, 0, 0.02, -0.01, 0.01, 0, -0.01, 0],
    "SIMPLE_DIVISION": [-0.2],
    "DIVISION": [0.2],
    "SIMPLE_FISHEYE": [],
    "FISHEYE": [],
    "EUCM": [0.5, 1.1],
}


def write_distorted(path, model, distortion, size=(48, 36)):
    """A photo through COLMAP's inverse map, which the reader never uses. Returns the line for cameras.txt."""
    lens = ROUND if COLMAP_MODELS[model].startswith("f ") else LENS
    parameters = [*([lens.fx] if lens is ROUND else [lens.fx, lens.fy]), lens.cx, lens.cy, *distortion]
    colmap = import_pycolmap().Camera(model=model, width=48, height=36, params=parameters)
    pixels = scenes.pixel_centres(lens.resized(*size)) * (48 / size[0], 36 / size[1])
    rays = colmap.cam_from_img(pixels.reshape(-1, 2)).reshape(pixels.shape)
    scenes.save(path, scenes.painted(scenes.posed(0, lens), rays))
    return scenes.spaced([model, 48, 36, *parameters])


def write_capture(root, model, distortion, size=(48, 36)):
    line = write_distorted(root / "images/a.png", model, distortion, size)
    scenes.write_text_model(root / "sparse", ["a.png"], camera_line=line)


def only_view(root, **options):
    (view,) = read_capture(root, **options).views
    return view


def test_the_table_of_models_is_colmaps():
    pycolmap = import_pycolmap()
    for model_id, (model, names) in enumerate(COLMAP_MODELS.items()):
        camera = pycolmap.Camera.create_from_model_id(1, pycolmap.CameraModelId(model_id), 1.0, 2, 2)
        assert (camera.model.name, camera.params_info.replace(",", " ").split()) == (model, names.split())
    assert set(DISTORTIONS) == set(COLMAP_MODELS) - {"EQUIRECTANGULAR"}


@pytest.mark.parametrize(("model", "distortion"), DISTORTIONS.items(), ids=DISTORTIONS)
def test_every_colmap_lens_is_undistorted(tmp_path, model, distortion):
    write_capture(tmp_path, model, distortion)
    view = only_view(tmp_path)
    assert misfit(view, border=3) <= 1
    assert view.photo().mask.mean() > 0.85


@pytest.mark.parametrize(("size", "max_size"), [((95, 72), None), ((96, 72), 48), ((288, 216), 48)])
def test_distorted_photos_of_other_sizes(tmp_path, size, max_size):
    write_capture(tmp_path, "SIMPLE_RADIAL", [0.2], size)
    roundings = 2 if max_size else 1  # shrinking rounds to 8 bits again
    assert misfit(only_view(tmp_path, max_size=max_size), border=3) <= roundings


@pytest.mark.parametrize(
    ("keys", "model", "distortion"),
    [
        ({"k1": 0.15, "k2": -0.1, "p1": 0.02, "p2": -0.01}, "OPENCV", [0.15, -0.1, 0.02, -0.01]),
        ({"distortion_params": [0.15, -0.1, 0, 0, 0.02, -0.01]}, "OPENCV", [0.15, -0.1, 0.02, -0.01]),
        ({"camera_model": "OPENCV", "k3": 2}, "FULL_OPENCV", [0, 0, 0, 0, 2, 0, 0, 0]),
        ({"camera_model": "FULL_OPENCV", "k4": 0.2}, "FULL_OPENCV", [0, 0, 0, 0, 0, 0.2, 0, 0]),
        ({"is_fisheye": True, "k1": 0.1, "k3": 0.3, "k4": 1}, "OPENCV_FISHEYE", [0.1, 0, 0.3, 1]),
        ({"camera_model": "OPENCV_FISHEYE"}, "OPENCV_FISHEYE", [0, 0, 0, 0]),
        ({"camera_model": "OPENCV_FISHEYE", "p1": 0.03}, "THIN_PRISM_FISHEYE", [0, 0, 0.03, 0, 0, 0, 0, 0]),
    ],
)
def test_lenses_in_json(tmp_path, keys, model, distortion):
    write_distorted(tmp_path / "a.png", model, distortion)
    scenes.write_json(tmp_path / "transforms.json", ["a.png"], **scenes.lens_keys(), **keys)
    assert misfit(only_view(tmp_path), border=3) <= 1


def test_nerfstudios_k4_is_a_fourth_radial_term(tmp_path):
    scenes.write_photos(tmp_path, ["a.png"])
    keys = {"k1": 0.1, "k2": 0.2, "k3": 0.3, "k4": 0.4, "p1": 0.02, "p2": -0.01}
    scenes.write_json(tmp_path / "transforms.json", ["a.png"], **scenes.lens_keys(), **keys)
    lens, x, y = only_view(tmp_path).lens, np.array([0.3]), np.array([-0.4])
    without = replace(lens, model="FULL_OPENCV", distortion=(0.1, 0.2, 0.02, -0.01, 0.3, 0, 0, 0))
    added = np.subtract(project(lens, x, y), project(without, x, y))
    np.testing.assert_allclose(added, 0.4 * 0.5**8 * np.array([lens.fx * x, lens.fy * y]))


def test_pixels_without_a_source_count_for_nothing(tmp_path):
    write_capture(tmp_path, "SIMPLE_RADIAL", [0.5])
    view = only_view(tmp_path)
    rays = (scenes.pixel_centres(ROUND) - (ROUND.cx, ROUND.cy)) / ROUND.fx
    sources = rays * (1 + 0.5 * (rays**2).sum(axis=-1, keepdims=True)) * ROUND.fx + (ROUND.cx, ROUND.cy)
    inside = ((sources >= 0) & (sources <= (48, 36))).all(axis=-1)
    assert not inside.all()
    np.testing.assert_array_equal(view.photo().mask, inside)


def test_a_lens_that_folds_back_shows_nothing_twice(tmp_path):
    scenes.write_photos(tmp_path / "images", ["a.png"])
    scenes.write_text_model(tmp_path / "sparse", ["a.png"], camera_line="SIMPLE_RADIAL 48 36 12 24 18 -0.3")
    radii = np.linalg.norm(scenes.pixel_centres(LENS) - (24, 18), axis=-1) / 12
    fold, mask = (1 / 0.9) ** 0.5, only_view(tmp_path).photo().mask
    assert not mask[radii > fold].any()
    assert mask[radii < fold - 2 / 12].all()


def test_the_coarse_map_of_a_large_photo_is_within_a_hundredth_of_a_pixel():
    lens = Lens("OPENCV", 5712, 4284, 4158, 4160, 2851, 2147, (0.108, -0.243, -0.0008, 0.0001))
    for row in (0, 1000, 4283):
        x = (np.arange(lens.width) + 0.5 - lens.cx) / lens.fx
        exact = project(lens, x, np.full_like(x, (row + 0.5 - lens.cy) / lens.fy))
        np.testing.assert_allclose(_lens_map(lens).sources(row, row + 1), exact, rtol=0, atol=0.01)


@pytest.mark.parametrize("scale", [2, 5])
def test_undistorting_does_not_soften_a_shrunk_photo(tmp_path, scale):
    lens = Camera(64, 48, 60.0, 60.0, 32.0, 24.0).resized(64 * scale, 48 * scale)
    stripes = 128 + 100 * np.sin(scenes.pixel_centres(lens).sum(axis=-1) / scale * 2 * np.pi / 4.3)
    scenes.save(tmp_path / "a.png", np.rint(stripes).astype(np.uint8))
    contrasts = []
    for k1 in (0, 0.05):
        scenes.write_json(tmp_path / "transforms.json", ["a.png"], **scenes.lens_keys(lens), k1=k1)
        contrasts.append(only_view(tmp_path, max_size=64).photo().over()[8:-8, 8:-8].std())
    assert contrasts[1] > 0.98 * contrasts[0]


@pytest.mark.parametrize("max_size", [None, 32, 12])
def test_masks_and_alpha_follow_the_lens(tmp_path, max_size):
    write_capture(tmp_path, "RADIAL", [-0.2, 0.1])
    mask = np.ones((36, 48), bool)
    mask[:4, :9] = False
    scenes.save(tmp_path / "masks/a.png", mask)
    photos = []
    for hidden in (0, 255):
        rgba = np.where(mask[..., None], [200, 100, 50, 51], hidden).astype(np.uint8)
        scenes.save(tmp_path / "images/a.png", rgba)
        photos.append(only_view(tmp_path, max_size=max_size).photo())
    np.testing.assert_array_equal(photos[0].texels, photos[1].texels)
    assert np.unique(photos[0].texels[photos[0].mask], axis=0).tolist() == [[40, 20, 10, 51]]


def run_python(script, *arguments):
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_signal_handlers_survive_the_import_on_any_thread(tmp_path):
    write_capture(tmp_path, "SIMPLE_RADIAL", [0.2])
    script = """
import signal, sys, threading
from nsss.capture import read_capture
signal.signal(signal.SIGTERM, lambda *_: print("checkpoint"))
thread = threading.Thread(target=read_capture, args=sys.argv[1:])
thread.start()
thread.join()
assert "pycolmap" in sys.modules
signal.raise_signal(signal.SIGTERM)
"""
    assert run_python(script, tmp_path) == "checkpoint\n"


def test_pinholes_need_no_heavy_library_and_other_lenses_name_theirs(tmp_path):
    write_capture(tmp_path / "pinhole", "OPENCV", [0, 0, 0, 0])
    write_capture(tmp_path / "distorted", "SIMPLE_RADIAL", [0.2])
    script = """
import sys
sys.modules.update(pycolmap=None, numba=None, scipy=None)
from nsss.capture import load_photos, read_capture
from nsss.errors import NsssError
load_photos(read_capture(sys.argv[1]).views)
try:
    read_capture(sys.argv[2])
except NsssError as error:
    print(error)
"""
    message = run_python(script, tmp_path / "pinhole", tmp_path / "distorted")
    assert all(
        words in message for words in ("a.png", "SIMPLE_RADIAL", "needs pycolmap", "image_undistorter")
    )
