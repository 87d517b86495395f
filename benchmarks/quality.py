"""The paper's experiments, at a size that fits a CPU or, with --full, at the paper's size."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
from matplotlib.figure import Figure

import nsss
from benchmarks.disturbing import with_gains, with_shaken_poses
from benchmarks.tables import Tables, percentage
from nsss.optim.sghmc import DEAD_OPACITY

SMALL = nsss.Config(steps=2000, components=30_000, max_size=400)
FULL = nsss.Config(steps=30_000, components=1_000_000, max_size=1600)
BUDGET_SHARES = (0.25, 0.5, 1, 1.5, 2)

# The best of a search on the baseline itself, which docs/quality.md describes.
POSITIVE = nsss.Config(scoop=False, churn=0.02)
GAUSSIAN = replace(POSITIVE, kernel="gaussian")
BASELINE, SSS = "Gaussians, Adam", "all of SSS"
ABLATION = {
    BASELINE: replace(GAUSSIAN, sampler="adam"),
    "t, Adam": replace(POSITIVE, sampler="adam"),
    "Gaussians, SGHMC": GAUSSIAN,
    "t, SGHMC": POSITIVE,
    SSS: nsss.Config(),
}
CORRECTIONS = {
    "neither": {},
    "exposure": {"exposure": True},
    "poses": {"refine_poses": True},
    "both": {"exposure": True, "refine_poses": True},
}


class Run(NamedTuple):
    model: nsss.Mixture
    psnr: float
    ssim: float
    seconds: float


read_capture = cache(nsss.read_capture)


@cache
def run(path: Path, config: nsss.Config) -> Run:
    """Experiments share runs."""
    capture, seconds = read_capture(path), []
    model = nsss.fit(capture, config, lambda progress: seconds.append(progress.seconds))
    scores = nsss.score(model, capture.shrunk(config.max_size).test)
    click.echo(f"{path.name}: {scores.psnr:.2f} dB in {seconds[-1]:.0f} s with {config.given()}", err=True)
    return Run(model, scores.psnr, scores.ssim, seconds[-1])


def compare(title, variants, paths, size, tables):
    for name, variant in variants.items():
        runs = [run(path, variant.over(size)) for path in paths]
        cells = {path.name: f"{each.psnr:.2f}" for path, each in zip(paths, runs, strict=True)}
        cells["mean"] = f"{fmean(each.psnr for each in runs):.2f}"
        cells["SSIM"] = f"{fmean(each.ssim for each in runs):.3f}"
        cells["seconds"] = f"{fmean(each.seconds for each in runs):.1f}"
        dead = (float((abs(each.model.opacities) < DEAD_OPACITY).mean()) for each in runs)
        tables.add(title, {"": name}, cells | {"dead, at most": percentage(max(dead))})


def recipes(paths, size, tables, plot):
    compare(
        "Recipes", {"default": nsss.Config(), "`paper`": nsss.Config(preset="paper")}, paths, size, tables
    )


def ablation(paths, size, tables, plot):
    compare("Ablation", ABLATION, paths, size, tables)


def sweep(paths, size, tables, plot):
    budgets = [round(share * size.components) for share in BUDGET_SHARES]
    figure = Figure(figsize=(5.5, 3.5), layout="constrained")
    axes = figure.subplots()
    for name in (BASELINE, SSS):
        configs = [ABLATION[name].over(replace(size, components=budget)) for budget in budgets]
        psnrs = [fmean(run(path, config).psnr for path in paths) for config in configs]
        tables.add(
            "Budget sweep", {"": name}, {f"{n:,}": f"{p:.2f}" for n, p in zip(budgets, psnrs, strict=True)}
        )
        axes.plot(budgets, psnrs, "o-", label=name)
    axes.set(xscale="log", xlabel="components", ylabel="held-out PSNR (dB)")
    axes.set_title(", ".join(path.name for path in paths))
    axes.set_xticks(budgets, [f"{budget:,}" for budget in budgets])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(plot, dpi=120)


def zoom(paths, size, tables, plot):
    """Only captures whose photos are twice as large as the training size can show this."""
    filters = {"default": nsss.Config(), "no blur": nsss.Config(blur=0, compensate=False)}
    for path in paths:
        capture = read_capture(path)
        if max(capture.test[0].camera.width, capture.test[0].camera.height) < 2 * size.max_size:
            continue
        for name, variant in filters.items():
            model = run(path, variant.over(size)).model
            sides = size.max_size // 2, size.max_size, 2 * size.max_size
            cells = {
                f"{side} px": f"{nsss.score(model, capture.shrunk(side).test).psnr:.2f}" for side in sides
            }
            tables.add("Other sizes", {"capture": path.name, "filter": name}, cells)


def corrections(paths, size, tables, plot):
    variants = {name: nsss.Config(**switches) for name, switches in CORRECTIONS.items() if name != "both"}
    compare("Corrections on the captures as they are", variants, paths, size, tables)


def disturbances(paths, size, tables, plot):
    """On the first capture."""
    capture, clean = read_capture(paths[0]), run(paths[0], size).psnr
    with TemporaryDirectory() as folder:
        exposed = with_gains(capture, Path(folder))
        cases = {"exposure": exposed, "poses": with_shaken_poses(capture), "both": with_shaken_poses(exposed)}
        for name, disturbed in cases.items():
            plain, corrected = (
                nsss.score(nsss.fit(disturbed, config), capture.shrunk(size.max_size).test).psnr
                for config in (size, replace(size, **CORRECTIONS[name]))
            )
            cells = {"clean": f"{clean:.2f}", "uncorrected": f"{plain:.2f}", "corrected": f"{corrected:.2f}"}
            cells["won back"] = percentage((corrected - plain) / (clean - plain))
            tables.add(f"Disturbed photos of {paths[0].name}", {"disturbed": name}, cells)


EXPERIMENTS = {each.__name__: each for each in (recipes, ablation, sweep, zoom, corrections, disturbances)}


@click.command(help=__doc__)
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="DATA..."
)
@click.option("--only", multiple=True, type=click.Choice(list(EXPERIMENTS)), help="Repeatable.")
@click.option("--full", is_flag=True, help="30,000 steps, a million components and 1,600 px, for a GPU.")
@click.option("--steps", type=int, help="In place of 2,000 or 30,000.")
@click.option("--plot", type=click.Path(path_type=Path), default="sweep.png", show_default=True)
def main(paths, only, full, steps, plot):
    tables, size = Tables(), nsss.Config(steps=steps).over(FULL if full else SMALL)
    for name in only or EXPERIMENTS:
        EXPERIMENTS[name](paths, size, tables, plot)
    click.echo(tables.markdown())


if __name__ == "__main__":
    main()
