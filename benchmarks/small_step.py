"""Every kernel on a small results, to compile them all or for compute-sanitizer to watch."""

from nsss.cuda.runtime import gpu
from tests.cuda.comparing import CAMERA, PHOTO, results_of, train_step
from tests.scenes import random_model
from tests.stages.driving import backend_on, tables_of


def main():
    gpu().xp.cuda.set_allocator(None)  # inside CuPy's pool, an access past an array's end would go unseen
    backend, model = backend_on("cuda"), random_model(CAMERA, 2500, overhang=0.5)
    tables = tables_of(model, backend, 1)
    for step, lazy_colour in enumerate([True, False], 1):
        train_step(backend, tables, model, step=step, lazy_colour=lazy_colour)
    print(f"loss {results_of(backend, model, CAMERA, PHOTO).loss:.4f}")
