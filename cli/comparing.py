"""`nsss eval RUN RUN...`: several models' scores, with only those of the same pictures side by side."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .views import Opened

if TYPE_CHECKING:
    from nsss.capture import View

Report = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    report: Report  # what `eval --json` prints for it alone, and what its run recorded
    settings: dict[str, Any]  # empty for a model without a run
    pictures: frozenset[tuple[object, ...]]  # equal for two models only if their scores compare


def entry_of(path: Path, opened: Opened, views: list["View"], report: Report) -> Entry:
    from nsss.evaluate.scores import scorable
    from nsss.runs.opening import metrics_of, run_of

    run, background = run_of(path), tuple(opened.model.settings.background)
    metrics = metrics_of(path)
    recorded = {
        key: metrics[key] if isinstance(metrics.get(key), kind) else None
        for key, kind in (("nsss_version", str), ("train_seconds", float))
    }
    # By their pixels, before any run's exposure is undone: names and places say nothing of what was scored.
    pictures = frozenset(
        (report["split"], hashlib.sha256(photo.texels.data).digest(), photo.has_alpha and background)
        for _, photo in scorable([replace(view, gain=None) for view in views])
    )
    return Entry({"model": str(path)} | report | recorded, run.config.given() if run else {}, pictures)


def compared(entries: list[Entry]) -> Report:
    """What --json prints. Scores compare within a `group`."""
    groups = list(dict.fromkeys(entry.pictures for entry in entries))
    known = [entry.settings for entry in entries if entry.settings]
    names = dict.fromkeys(name for settings in known for name in settings)
    differing = [name for name in names if any(each.get(name) != known[0].get(name) for each in known)]
    runs = [
        entry.report
        | {
            "group": groups.index(entry.pictures) + 1,
            "settings": {name: entry.settings.get(name) for name in differing},
        }
        for entry in entries
    ]
    return {"comparable": len(groups) == 1, "runs": runs}


def tables(comparison: Report) -> str:
    """A table for each group, with a column for each model."""
    groups: dict[int, list[Report]] = {}
    for run in comparison["runs"]:
        groups.setdefault(run["group"], []).append(run)
    texts = [_table(runs) for runs in groups.values()]
    if not comparison["comparable"]:
        texts.append(
            "These tables do not compare: their photos, sizes, masks, backgrounds or splits differ. "
            "Give all models the same --data and --max-size, and train them with the same --holdout."
        )
    return "\n\n".join(texts)


def views_in_words(report: Report) -> str:
    count = f"{len(report['views']):,}"
    kind = {"test": "held-out ", "train": "training ", "all": ""}[report["split"]]
    if report.get("other_scene"):
        return f"{count} views that the model does not resemble"
    return f"{count} {kind}views" + (" (the split is assumed)" if report.get("split_assumed") else "")


def _table(runs: list[Report]) -> str:
    from nsss.capture import printable

    shown = {
        "": ("model", ""),
        "PSNR, dB": ("psnr", ".2f"),
        "SSIM": ("ssim", ".4f"),
        "LPIPS": ("lpips", ".4f"),
        "components": ("components", ","),
        "training, s": ("train_seconds", ",.1f"),
        "nsss": ("nsss_version", ""),
    }
    rows = [
        [label, *("-" if run.get(key) is None else format(run[key], style) for run in runs)]
        for label, (key, style) in shown.items()
        if any(key in run for run in runs)
    ]
    rows.append(["scored on", *map(views_in_words, runs)])
    for name in runs[0]["settings"]:
        values = [_setting(run["settings"][name]) for run in runs]
        if len(set(values)) > 1 or name in ("holdout", "max_size", "background"):  # these part the tables
            rows.append([name, *values])
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _setting(value: object) -> str:
    return "-" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
