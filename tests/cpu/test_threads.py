"""The CPU back end gives the same bytes however many threads run it, or call it."""

import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np

import nsss
from nsss.autodiff.loss import Penalties
from nsss.optim import adam
from nsss.optim.sghmc import dynamics
from nsss.stages.update import BandRates, Rates, StepSettings
from tests.scenes import random_model, random_photo, tilted_camera
from tests.stages.driving import backend_on, draw, image_of, loss_and_backward, tables_of

THREADS = 5


def digest_of_training(seed=0):
    """Of every image, loss, gradient and table in a few steps. It is tall enough for a strip per thread."""
    camera, backend, digest = tilted_camera(110, 330), backend_on("cpu"), hashlib.sha256()
    model, photo = random_model(camera, 3001, seed=seed), random_photo(camera, masked=True, translucent=True)
    tables, rates = tables_of(model, backend), Rates(0.01, 0.003, 0.03, 0.03, BandRates(*[0.005] * 4))
    for step in range(1, 5):
        raster = draw(backend, tables.parameters, len(model), camera, model.settings)
        loss, seen = loss_and_backward(backend, raster, photo, model.settings.background)
        outputs = [image_of(raster, camera), loss.hex().encode(), backend.project_backward(seen)[0]]
        motion = dynamics(4e-4, 120, burn_in=step < 3)
        settings = StepSettings(rates, adam.factors(step), motion, Penalties(1e-6, 1e-6), 1, 0)
        outputs.append(backend.update(seen, tables, settings, step, 7).copy())
        for output in [*outputs, *tables]:
            digest.update(output)
    return digest.hexdigest()


def test_a_pullback_may_run_on_more_threads_than_its_render():
    camera, most = tilted_camera(200, 150), numba.get_num_threads()
    model = random_model(camera, 2000)
    image, pullback = nsss.render_vjp(model, camera)
    numba.set_num_threads(1)
    try:
        _, later = nsss.render_vjp(model, camera)
    finally:
        numba.set_num_threads(most)
    np.testing.assert_array_equal(later(image).means, pullback(image).means)


def digests_from_python_threads():
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(digest_of_training, [0, 1, 0, 1]))


def test_python_threads_can_render_and_train_at_once():
    expected = [digest_of_training(0), digest_of_training(1)]
    assert expected[0] != expected[1]
    assert digests_from_python_threads() == expected * 2


def test_any_number_of_threads_on_numba_s_portable_pool():
    expected = digest_of_training()  # first, so that the other process finds the kernels compiled
    environment = os.environ | {"NUMBA_NUM_THREADS": str(THREADS), "NUMBA_THREADING_LAYER": "workqueue"}
    command, root = [sys.executable, "-m", __name__], Path(__file__).parents[2]
    child = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True, timeout=300)
    assert child.stdout.split() == [expected] * (THREADS + 1), child.stderr


if __name__ == "__main__":
    print(digests_from_python_threads()[0])
    for threads in range(1, THREADS + 1):
        numba.set_num_threads(threads)
        print(digest_of_training())
