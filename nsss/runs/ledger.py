"""The digests of the files that a run wrote, which tell them from a user's."""

import hashlib
import itertools
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nsss.files.atomic import put_in_place, replacing


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.left_alone: list[Path] = []  # the user's, which the run can do without writing

    def lists(self, file: Path) -> bool:
        """Not so in a run of 0.2.0, or in a copy made without hidden files."""
        return file.name in self._digests()

    def vouches_for(self, file: Path) -> bool:
        return file.is_file() and _digest(file) in self._digests().get(file.name, [])

    def is_free(self, file: Path) -> bool:
        """Whether writing there would lose nothing of the user's."""
        return not os.path.lexists(file) or self.vouches_for(file)

    def enter(self, file: Path, draft: Path | None = None) -> None:
        """Take the file as the run's own, or else the draft that is about to replace it."""
        digests = self._digests()
        # A kill before the draft is renamed leaves the earlier one.
        standing = [_digest(file)] if self.vouches_for(file) else []
        digests[file.name] = [*standing, _digest(draft or file)]
        with replacing(self.path) as ledger:
            ledger.write(json.dumps(digests, indent=1).encode())

    @contextmanager
    def writing(self, file: Path) -> Iterator[Path]:
        """Where to write what then becomes `file`, unless that is left alone."""
        draft = file.with_name(f".next.{file.name}")
        try:
            yield draft
            if file in self.left_alone:
                draft.unlink()
                return
            self.enter(file, draft)
        except BaseException as error:
            draft.unlink(missing_ok=True)
            if isinstance(error, OSError):
                error.filename = str(file)
            raise
        self.set_aside(file)
        put_in_place(draft, file)

    def set_aside(self, file: Path) -> None:
        """Give the file another name if it is not as the run wrote it."""
        if not self.is_free(file):
            names = (file.with_stem(f"{file.stem}.kept-{number}") for number in itertools.count(1))
            kept = file.rename(next(name for name in names if not os.path.lexists(name)))
            logging.getLogger(__name__).warning("%s may hold changes of yours, so it is now %s.", file, kept)

    def _digests(self) -> dict[str, list[str]]:
        with suppress(OSError, ValueError, TypeError, AttributeError, RecursionError):
            return {name: list(each) for name, each in json.loads(self.path.read_bytes()).items()}
        return {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
