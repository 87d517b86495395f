"""Every kernel on a small frame, to compile them all or for compute-sanitizer to watch."""

from nsss.cuda.backend import CudaBackend
from nsss.cuda.runtime import gpu
from tests.cuda.frames import CAMERA, PHOTO, frame_of, tables_of, train_step
from tests.scenes import random_model


def main():
    gpu().xp.cuda.set_allocator(None)  # inside CuPy's pool, an access past an array's end would go unseen
    backend, model = CudaBackend(), random_model(CAMERA, 2500, overhang=0.5)
    tables = tables_of(backend, model)
    for step, lazy_colour in enumerate([True, False], 1):
        train_step(backend, tables, model, step=step, lazy_colour=lazy_colour)
    print(f"loss {frame_of(backend, model, CAMERA, PHOTO).loss:.4f}")
