"""`nsss eval`: how close a model's renders are to the photos."""

import json
from pathlib import Path
from typing import Any

import click

from .views import capture_of, view_options, views_of


@click.command("eval")
@view_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with each view's scores.")
def command(
    model: Path, data: Path | None, split: str | None, max_size: int | None, device: str, as_json: bool
) -> None:
    """Score a model against photos: PSNR and SSIM.

    MODEL is a run folder or a model file.
    """
    from nsss.evaluate.scores import score
    from nsss.model import load

    mixture = load(model)
    split, views = views_of(capture_of(model, data, max_size), split)
    report = score(mixture, views, device).as_json(split=split)
    click.echo(report if as_json else summary(json.loads(report)))


def summary(report: dict[str, Any]) -> str:
    """One line from what `eval --json` prints, or from a run's metrics.json."""
    kind = {"test": "held-out ", "train": "training ", "all": ""}[report["split"]]
    return (
        f"PSNR {report['psnr']:.2f} dB, SSIM {report['ssim']:.4f} on {len(report['views']):,} {kind}views, "
        f"with {report['components']:,} components"
    )
