"""`nsss`, on a rank that notes what it sent and the memory that it held."""

import json
import os
import tracemalloc
from pathlib import Path

from nsss.cli.main import main
from nsss.ranks.exchange import Exchange
from nsss.train.trainer import Trainer

NOTES = "NSSS_BENCHMARK_NOTES"  # a folder. Tracing memory slows a run, so it is only timed without this


def noting(step, folder):
    sent = []

    def noted_step(trainer):
        progress, rank, exchange = step(trainer), trainer.state.team.rank, trainer.backend
        if isinstance(exchange, Exchange):
            splats, sums = (sum(rows) - rows[rank] for rows in (exchange.sent, exchange.received))
            sent.append(4 * (splats * exchange._incoming.shape[1] + sums * exchange._shard.sums.shape[1]))
        if trainer.state.step == trainer.config.steps:
            photos = sum(photo.texels.nbytes for photo in trainer.views.photos.values())
            notes = {
                "components": progress.components,
                "tables": sum(table.nbytes for table in trainer.state.tables),
                "arrays": tracemalloc.get_traced_memory()[0] - photos,
                "sent": sent[-len(sent) // 4 :],
            }
            (folder / f"{rank}.json").write_text(json.dumps(notes))
        return progress

    return noted_step


def traced(prepare):
    def traced_prepare(*arguments, **options):
        tracemalloc.start()
        return prepare(*arguments, **options)

    return traced_prepare


if __name__ == "__main__":
    if NOTES in os.environ:
        from nsss.runs import fit

        Trainer.step, fit._trainer = noting(Trainer.step, Path(os.environ[NOTES])), traced(fit._trainer)
    main()
