"""`nsss inspect`: what nsss makes of a capture or a model."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

Report = dict[str, Any]
Rows = dict[str, str]

QUANTILES = {"min": 0.0, "5%": 0.05, "median": 0.5, "95%": 0.95, "max": 1.0}
LENSES_SHOWN = 6


@click.command("inspect")
@click.argument("path", metavar="DATA|MODEL", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with every name in full.")
def command(path: Path, as_json: bool) -> None:
    """Show what is in a capture or a model, what was skipped, and why.

    DATA is a capture's folder. MODEL is a run folder or a model file.
    """
    describe, tabulate = (model_report, model_rows) if is_model(path) else (capture_report, capture_rows)
    report, warnings = describe(path)
    if as_json:
        click.echo(json.dumps(report, allow_nan=False))
    else:
        show(tabulate(report), warnings)


def is_model(path: Path) -> bool:
    """A run that has not finished counts too, so that the message is about its missing model."""
    from nsss.files.model_file import MODEL_NAME, names_a_model

    if not path.is_dir():
        return names_a_model(path)
    holds_capture = any((path / name).exists() for name in ("images", "sparse", "transforms.json"))
    return not holds_capture and any((path / name).is_file() for name in (MODEL_NAME, "config.toml"))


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


def model_report(path: Path) -> tuple[Report, list[str]]:
    import numpy as np

    from nsss.files.model_file import read_model_file
    from nsss.optim.sghmc import DEAD_OPACITY

    def quantiles(values: np.ndarray) -> dict[str, float]:
        return dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values())).tolist(), strict=True))

    file = read_model_file(path)
    model = file.parameters
    report = {
        "kind": "model",
        "path": str(file.path),
        "layout": file.layout,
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
            "nu": quantiles(model.nus) if file.settings.kernel == "student" else None,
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
