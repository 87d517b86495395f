"""`nsss eval`: how close a model's renders are to the photos."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .comparing import compared, entry_of, tables, views_in_words
from .views import open_model, view_options, views_of

if TYPE_CHECKING:
    from nsss.files.spz import SpzAxes


@click.command("eval")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True, type=click.Path(path_type=Path))
@view_options
@click.option("--lpips", is_flag=True, help="Add LPIPS-VGG. Its weights, 553 MB, are fetched on first use.")
@click.option(
    "--lpips-range",
    type=click.Choice(["standard", "paper"]),
    help="LPIPS's input: standard is [-1, 1], the default; paper is [0, 1], as in the SSS paper.",
)
@click.option(
    "--lpips-weights",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Read LPIPS's weights from this folder, and use no network.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with each view's scores.")
def command(
    models: tuple[Path, ...],
    data: Path | None,
    split: str | None,
    max_size: int | None,
    device: str,
    spz_axes: "SpzAxes | None",
    as_json: bool,
    **lpips: Any,
) -> None:
    """Score a model against photos: PSNR, SSIM and LPIPS.

    MODEL is a run folder or a model file. Several are compared in a table.
    """
    from nsss.evaluate.scores import score
    from nsss.files.finding import find_model

    entries = []
    for path in models:
        find_model(path)  # a slip in the last name shows before the first is scored
    for path in models:
        opened = open_model(
            path, data, max_size, device, spz_axes, needs_capture=True, needs_split=split != "all"
        )
        assert opened.capture
        chosen, views = views_of(opened.capture, split)
        facts = {"split": chosen, "split_assumed": opened.capture.assumed and chosen != "all"}
        facts |= {"other_scene": True} if opened.other_scene else {}
        report = json.loads(score(opened.model, views, device, **lpips).as_json(**facts))
        if len(models) == 1:
            click.echo(json.dumps(report, indent=2) if as_json else summary(report))
            return
        entries.append(entry_of(path, opened, views, report))
    comparison = compared(entries)
    click.echo(json.dumps(comparison, indent=2) if as_json else tables(comparison))


def summary(report: dict[str, Any]) -> str:
    """One line from what `eval --json` prints, or from a run's metrics.json."""
    scores = f"PSNR {report['psnr']:.2f} dB, SSIM {report['ssim']:.4f}"
    if "lpips" in report:
        scores += f", LPIPS {report['lpips']:.4f} (VGG, input in {report['lpips_range']})"
    return f"{scores} on {views_in_words(report)}, with {report['components']:,} components"
