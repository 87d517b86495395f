"""`nsss inspect`: what nsss makes of a capture, of bare photos or a video, or of a model."""

import json
from collections import Counter
from contextlib import closing
from dataclasses import asdict
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .views import spz_axes_option

if TYPE_CHECKING:
    from nsss.files.spz import SpzAxes

Report = dict[str, Any]
Rows = dict[str, str]

QUANTILES = {"min": 0.0, "5%": 0.05, "median": 0.5, "95%": 0.95, "max": 1.0}
LENSES_SHOWN = SIZES_SHOWN = 6


@click.command("inspect")
@click.argument("path", metavar="DATA|MODEL", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with every name in full.")
@spz_axes_option
def command(path: Path, as_json: bool, spz_axes: "SpzAxes | None") -> None:
    """Show what is in a capture or a model, what was skipped, and why.

    DATA is a capture's folder, a folder of photos or a video. MODEL is a run folder or a model file.
    """
    if is_model(path):
        (report, warnings), tabulate = model_report(path, spz_axes), model_rows
    else:
        from nsss.poses.source import is_bare

        describe, tabulate = (bare_report, bare_rows) if is_bare(path) else (capture_report, capture_rows)
        report, warnings = describe(path)
    if as_json:
        click.echo(json.dumps(report, allow_nan=False))
    else:
        show(tabulate(report), warnings)


def is_model(path: Path) -> bool:
    """A run that has not finished counts too, so that the message is about its missing model."""
    from nsss.capture.disk import Disk
    from nsss.capture.mistaken import trainer_of
    from nsss.files.finding import MODEL_NAME, names_a_model, other_trainers_model
    from nsss.poses.source import is_bare

    if not path.is_dir():
        return names_a_model(path)
    if any(
        (path / name).exists() for name in ("images", "sparse", "transforms.json", "transforms_train.json")
    ):
        return False
    if any((path / name).is_file() for name in (MODEL_NAME, "config.toml")):
        return True
    # Scanning apps leave a point_cloud.ply beside their photos, and some trainers leave renders.
    return bool(other_trainers_model(path)) and (
        bool(trainer_of(path)) or not (any(Disk().photos_under(path)) or is_bare(path))
    )


def show(rows: Rows, warnings: list[str]) -> None:
    from nsss.capture import printable

    width = max(map(len, rows))
    for label, value in rows.items():
        click.echo(f"{click.style(label.ljust(width), bold=True)}  {printable(value)}")
    for warning in warnings:
        click.echo(f"{click.style('Warning:', fg='yellow')} {printable(warning)}", err=True)


def capture_report(path: Path) -> tuple[Report, list[str]]:
    from nsss.capture import read_capture

    capture = read_capture(path)
    lenses = Counter(view.lens for view in capture.views)
    report = {
        "kind": "capture",
        "path": str(capture.root),
        "format": capture.format,
        "source": str(capture.source),
        "photo_folder": str(capture.photo_folder),
        "photos_on_disk": capture.photos_on_disk,
        "listed_photos": capture.listed_photos,
        "views": len(capture.views),
        "train": len(capture.train),
        "test": len(capture.test),
        "test_names": [view.name for view in capture.test],
        "masks": sum(view.mask_file is not None for view in capture.views),
        "lenses": [
            {**asdict(lens), "undistorted": not lens.is_pinhole, "views": views}
            for lens, views in lenses.most_common()
        ],
        "points": len(capture.points),
        "warnings": [asdict(warning) for warning in capture.warnings],
    }
    return report, [str(warning) for warning in capture.warnings]


def capture_rows(report: Report) -> Rows:
    views, lenses = report["views"], report["lenses"]
    spare = views - report["train"] - report["test"]
    rows = {
        "Capture": report["path"],
        "Poses": f"{report['listed_photos']:,} in {report['source']} ({report['format']})",
        "Photos": f"{views:,} of {report['photos_on_disk']:,} photos in {report['photo_folder']} have poses",
        "Split": f"{report['train']:,} to train on, {report['test']:,} held out"
        + (f", {spare:,} in neither list" if spare else ""),
        "Masks": f"{report['masks']:,}",
        "Points": f"{report['points']:,}",
    }
    for number, lens in enumerate(lenses[:LENSES_SHOWN], start=1):
        distortion = f", distortion {numbers(lens['distortion'])}" if lens["distortion"] else ""
        rows[f"Lens {number}"] = (
            f"{lens['model']} {lens['width']}×{lens['height']}, focal {numbers([lens['fx'], lens['fy']])}, "
            f"centre {numbers([lens['cx'], lens['cy']])}{distortion}: {lens['views']:,} photos"
            + (", undistorted on load" if lens["undistorted"] else "")
        )
    if others := lenses[LENSES_SHOWN:]:
        rows["Lenses"] = f"{len(others):,} more ({', '.join(sorted({lens['model'] for lens in others}))})"
    return rows


def bare_report(path: Path) -> tuple[Report, list[str]]:
    from nsss.poses.source import find_source

    source = find_source(path)
    warnings = list(source.warnings)
    if (database := source.root / "database.db").is_file():
        warnings.append(f"{database} holds COLMAP's matches but no poses, and is not used")
    report = {
        "kind": "video" if source.videos else "photos",
        "path": str(source.root),
        "photo_folder": str(source.folder),
        "photos": len(source.photos),
        "photo_names": [source.name_of(photo) for photo in source.photos],
        "sizes": photo_sizes(source.photos, warnings),
        "masks": len(source.masks),
        "videos": [{"name": source.name_of(video), **video_facts(video)} for video in source.videos],
        "warnings": [{"kind": "bare-files", "message": warning, "names": []} for warning in warnings],
    }
    return report, warnings


def photo_sizes(photos: list[Path], warnings: list[str]) -> list[dict[str, int]]:
    """How many photos are stored at each size. Those that cannot be read are added to the warnings."""
    from nsss.capture import pictures
    from nsss.errors import NsssError
    from nsss.poses.heif import is_heic

    sizes: Counter[tuple[int, int]] = Counter()
    for photo in filterfalse(is_heic, photos):  # those would have to be decoded
        try:
            with pictures.opened(photo) as image:
                sizes[image.size] += 1
        except NsssError as error:
            warnings.append(f"will skip {error}")
    return [{"width": size[0], "height": size[1], "photos": count} for size, count in sizes.most_common()]


def video_facts(path: Path) -> dict[str, int]:
    from nsss.poses.footage import Video

    video = Video(path)
    with closing(video.frames()) as frames:
        if (first := next(frames, None)) is None:
            raise video.unreadable()
        height, width, _ = video.upright(first).shape
    return {"width": width, "height": height, "frames": video.length}


def bare_rows(report: Report) -> Rows:
    rows = {"Source": report["path"], "Poses": "none: `nsss fit` and `nsss poses` find them"}
    if report["photos"]:
        sizes = [f"{size['photos']:,} of {size['width']}×{size['height']}" for size in report["sizes"]]
        rows["Photos"] = f"{report['photos']:,} in {report['photo_folder']}"
        if sizes:
            rows["Sizes"] = ", ".join(sizes[:SIZES_SHOWN]) + " and others" * (len(sizes) > SIZES_SHOWN)
        rows["Masks"] = f"{report['masks']:,}"
    for number, video in enumerate(report["videos"], start=1):
        length = f", {video['frames']:,} frames" if video["frames"] else ""
        rows[f"Video {number}"] = f"{video['name']}, {video['width']}×{video['height']}{length}"
    return rows


def model_report(path: Path, spz_axes: "SpzAxes | None") -> tuple[Report, list[str]]:
    import numpy as np

    from nsss.files.model_file import read_model_file
    from nsss.optim.sghmc import DEAD_OPACITY

    def quantiles(values: np.ndarray) -> dict[str, float]:
        return dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values())).tolist(), strict=True))

    file = read_model_file(path, spz_axes)
    model = file.parameters
    report = {
        "kind": "model",
        "path": str(file.path),
        "layout": file.layout,
        "axes_assumed": file.has_assumed_axes,
        "components": len(model),
        "sh_degree": model.sh_degree,
        "origin": file.origin.tolist(),
        "settings": asdict(file.settings),
        "warnings": [{"kind": "model-file", "message": warning, "names": []} for warning in file.warnings],
    } | dict.fromkeys(["scoop_share", "dead_share", "opacity", "nu", "bounds"])
    if len(model):
        opacities = model.opacities
        low, high = file.origin + model.means.min(axis=0), file.origin + model.means.max(axis=0)
        report |= {
            "scoop_share": float(np.mean(opacities < 0)),
            "dead_share": float(np.mean(abs(opacities) < DEAD_OPACITY)),
            "opacity": quantiles(opacities),
            "nu": quantiles(model.nus) if file.settings.kernel != "gaussian" else None,
            "bounds": {"min": low.tolist(), "max": high.tolist()},
        }
    return report, list(file.warnings)


def model_rows(report: Report) -> Rows:
    rows = {
        "Model": report["path"],
        "Layout": report["layout"],
        "Components": f"{report['components']:,}",
        "SH degree": str(report["sh_degree"]),
    }
    if report["axes_assumed"]:
        rows["Axes"] = "assumed to be rub. If the model is upside down, give --spz-axes rdf"
    if report["components"]:
        rows["Scoops"], rows["Dead"] = f"{report['scoop_share']:.1%}", f"{report['dead_share']:.1%}"
        for label, quantiles in (("Opacity", report["opacity"]), ("ν", report["nu"])):
            if quantiles:
                rows[label] = ", ".join(f"{name} {value:.5g}" for name, value in quantiles.items())
        rows["Bounds"] = " to ".join(numbers(corner, digits=9) for corner in report["bounds"].values())
    rows["Origin"] = numbers(report["origin"], digits=12)
    rows["Rendering"] = ", ".join(f"{key} {value}".lower() for key, value in report["settings"].items())
    return rows


def numbers(values: list[float], digits: int = 6) -> str:
    return "(" + ", ".join(f"{value:.{digits}g}" for value in values) + ")"
