"""Models of the built-in sample against its ray tracer, from cameras that lie well off the training ring."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import fmean

import click
import numpy as np

import nsss
from benchmarks.tables import Tables, percentage
from nsss.evaluate.scores import score_image
from nsss.photo import Photo
from nsss.sample.colmap import TO_CAPTURE
from nsss.sample.diorama import Diorama
from nsss.sample.photograph import DISTANCE, facing_train, finest_detail, photograph, rays

# Elevations in degrees, and shares of the ring's distance. The ring runs from 14° to 44°.
PLACES = {"low": (5, 1.0), "high": (70, 1.0), "near": (30, 0.6)}
AZIMUTHS = 4
LIT = 8  # of 255: the floor fades into the black background, where it has no depth to find


def compare(models, width=480, height=360):
    tables, diorama, rows = Tables(), None, {name: [] for name in models}
    y, x = np.indices((height, width), np.float32).reshape(2, -1) + 0.5
    for elevation, share in PLACES.values():
        for azimuth in np.linspace(0, 2 * math.pi, AZIMUTHS, endpoint=False) + math.radians(elevation):
            camera = facing_train(azimuth, math.radians(elevation), share * DISTANCE, width, height)
            with ThreadPoolExecutor(1) as pool:
                diorama = diorama or Diorama.build(finest_detail(camera), pool)
            picture, (origin, directions) = photograph(diorama, camera), rays(camera, x, y)
            truth = (diorama.depths(origin, directions)[0] * (directions @ camera.rotation[2])).reshape(
                height, width
            )
            in_capture = replace(camera, rotation=camera.rotation @ TO_CAPTURE.T)
            for name, model in models.items():
                maps = nsss.render(model, in_capture, device="cpu", channels=("rgb", "depth"))
                psnr = score_image("", maps["rgb"], Photo.of(picture), model.settings.background).psnr
                rows[name].append((psnr, abs(maps["depth"] / truth - 1)[picture.max(axis=2) > LIT]))
    for name, views in rows.items():
        psnrs, errors = [psnr for psnr, _ in views], np.concatenate([errors for _, errors in views])
        cells = {
            place: f"{mean:.2f}"
            for place, mean in zip(PLACES, np.reshape(psnrs, (-1, AZIMUTHS)).mean(1), strict=True)
        }
        cells |= {"PSNR": f"{fmean(psnrs):.2f}", "mean depth error": percentage(errors.mean())}
        tables.add("Off the ring", {"model": name}, cells | {"median": percentage(np.median(errors))})
    return tables.markdown()


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, required=True, metavar="MODEL...")
def main(paths):
    click.echo(compare({path: nsss.load(path) for path in paths}))


if __name__ == "__main__":
    main()
