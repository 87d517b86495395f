"""Before a run resumes: which of its files has the user changed?"""

import logging
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from nsss.errors import NsssError
from nsss.model import load
from nsss.runs.config_file import is_as_written
from nsss.runs.corrections_file import corrections_of, read_corrections
from nsss.runs.run_folder import RunFolder
from nsss.train.trainer import Trainer


def files_to_leave_alone(folder: RunFolder, trainer: Trainer) -> list[Path]:
    """A run that has yet to finish cannot do without its results, so an edit to one of them refuses it."""
    ledger, is_finished = folder.ledger, trainer.state.step == trainer.config.steps
    if not ledger.lists(folder.config) and is_as_written(folder.config, trainer.config):
        ledger.enter(folder.config)
    # A run of 0.2.0 has no ledger. Its results are its own if they hold what its checkpoint does.
    has_unlisted_model = folder.model.exists() and not ledger.lists(folder.model)
    recognised = _matching_checkpoint(folder, trainer) if has_unlisted_model else []
    for path in () if is_finished else recognised:
        ledger.enter(path)
    changed = [path for path in (folder.config, *folder.results) if not ledger.is_free(path)]
    left_alone = [path for path in changed if is_finished or path == folder.config]
    for path in changed:
        if path in left_alone:
            if ledger.lists(path) or (path == folder.model and path not in recognised):
                logging.getLogger(__name__).warning(
                    "%s has changed since the run wrote it. The change is kept, and not scored.", path
                )
        # An unlisted file that is older may be that of an earlier stop. It is set aside when its turn comes.
        elif ledger.lists(path) or path.lstat().st_mtime_ns > folder.checkpoint.stat().st_mtime_ns:
            raise NsssError(
                f"{path} has changed since the run wrote it, and --resume would replace it. "
                "Rename or move it first."
            )
    return left_alone


def _matching_checkpoint(folder: RunFolder, trainer: Trainer) -> list[Path]:
    matching = []
    with suppress(NsssError):
        found, own = load(folder.model), trainer.model().on_host()
        if found.settings == own.settings and _are_close(found.arrays().values(), own.arrays().values()):
            matching.append(folder.model)
    with suppress(NsssError):
        both = read_corrections(folder.corrections), corrections_of(trainer)
        saved, learned = ([a for each in photos.values() for a in vars(each).values()] for photos in both)
        if saved and _are_close(saved, learned):
            matching.append(folder.corrections)
    return matching


def _are_close(these: Collection[np.ndarray], those: Collection[np.ndarray]) -> bool:
    """Another device may have rounded them otherwise."""
    pairs = zip(these, those, strict=True)
    return len(these) == len(those) and all(a.shape == b.shape and np.allclose(a, b) for a, b in pairs)
