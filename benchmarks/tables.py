"""Figures, gathered into Markdown tables."""

import json
import math
from pathlib import Path

SUMMARY = "Summary"
NOT_MEASURED = "not measured"  # how NaN reads, which is what every emulated time is


class Tables:
    """With a `journal`, each cell is also written there at once, so that a run that is cut short keeps it."""

    def __init__(self, journal: Path | None = None):
        self.rows: dict[str, dict[tuple, dict[str, str]]] = {}
        self._journal = journal

    def add(self, title, key, cells):
        """Fill cells of the row that the `key` cells name. The title's further lines go below the table."""
        self.rows.setdefault(title, {}).setdefault(tuple(key.values()), dict(key)).update(cells)
        if self._journal:
            with self._journal.open("a") as file:
                print(json.dumps([title, key, cells]), file=file)

    def summarise(self, figure, value):
        self.add(SUMMARY, {"figure": figure}, {"value": value})

    def replay(self, journal):
        for line in journal.read_text().splitlines():
            self.add(*json.loads(line))

    def markdown(self):
        titles = sorted(self.rows, key=lambda title: title == SUMMARY)
        return "\n\n".join(_table(title, list(self.rows[title].values())) for title in titles)


def _table(title, rows):
    heading, _, note = title.partition("\n")
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in rows)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"### {heading}\n\n{table}\n\n{note}".strip()


def figure(number, unit=""):
    """To three digits, or whole if it has more."""
    if math.isnan(number):
        return NOT_MEASURED
    decimals = min(max(2 - math.floor(math.log10(abs(number))), 0), 3) if number else 0
    return f"{number:,.{decimals}f}{unit}"


def duration(seconds):
    return figure(seconds, " s") if seconds >= 1 else figure(1e3 * seconds, " ms")


def percentage(share):
    return NOT_MEASURED if math.isnan(share) else f"{share:.1%}"
