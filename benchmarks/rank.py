"""`nsss`, on a rank that notes what it sent and the memory that it held."""

import json
import os
import tracemalloc
from pathlib import Path

from nsss.cli.main import main
from nsss.ranks.passes import ExchangedPasses
from nsss.stages.backend import MOMENT_FLOATS, SPLAT_FLOATS
from nsss.train.trainer import Trainer

NOTES = "NSSS_BENCHMARK_NOTES"  # a folder. Tracing memory slows a run, so it is only timed without this


def noting(step, folder):
    sent = []

    def noted_step(trainer):
        step(trainer)
        rank, passes = trainer.team.rank, trainer.passes
        if isinstance(passes, ExchangedPasses):
            splats, moments = (sum(rows) - rows[rank] for rows in (passes._sent, passes._received))
            sent.append(4 * (splats * SPLAT_FLOATS + moments * MOMENT_FLOATS))
        if trainer.state.step == trainer.config.steps:
            photos = sum(photo.texels.nbytes for photo in trainer.views._photos.values())
            notes = {
                "components": trainer.components,
                "tables": sum(table.nbytes for table in trainer.state.tables),
                "arrays": tracemalloc.get_traced_memory()[0] - photos,
                "sent": sent[-len(sent) // 4 :],
            }
            (folder / f"{rank}.json").write_text(json.dumps(notes))

    return noted_step


def traced(prepare):
    def traced_prepare(*arguments):
        tracemalloc.start()
        return prepare(*arguments)

    return traced_prepare


if __name__ == "__main__":
    if NOTES in os.environ:
        from nsss.runs import fit

        Trainer.step, fit.prepare = noting(Trainer.step, Path(os.environ[NOTES])), traced(fit.prepare)
    main()
