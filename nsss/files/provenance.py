"""What a model was trained on, in at most 4.3 kB of header comments that name no photo and no place.

A photo is known by marks: 32-bit hashes of its pose, its bytes and its name (`evaluate/split.py`).
"""

import base64
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

# With the cameras and the columns, these keep a header within the 10 kB that some viewers read.
FILTER_BYTES = 1280
MOST_HELD_OUT_MARKS = 512
LINE_LENGTH = 900  # some readers keep a line in 1,024 bytes
PROBES = 4
COUNTS = struct.Struct("<QQII?")
START = ["nsss", "provenance"]


@dataclass(frozen=True)
class Provenance:
    steps: int  # of the last run
    earlier_steps: int  # of the runs that it started from, as far as they are known
    photos: int  # that the last run trained on
    holdout: int  # its setting
    unknown_start: bool  # it began from a model with no provenance, which may have seen any photo
    # A Bloom filter of every training photo's marks: it may claim a mark falsely, but never misses one.
    trained: int = field(repr=False)
    held_out: tuple[int, ...] = field(repr=False)  # marks of photos that no run trained on

    def may_have_trained_on(self, mark: int) -> bool:
        bits = bloom_filter([mark])
        return self.trained & bits == bits

    def as_text(self) -> str:
        counts = COUNTS.pack(self.steps, self.earlier_steps, self.photos, self.holdout, self.unknown_start)
        marks = struct.pack(f"<{len(self.held_out)}I", *self.held_out)
        return base64.b85encode(counts + self.trained.to_bytes(FILTER_BYTES) + marks).decode()

    @classmethod
    def of_text(cls, text: str) -> "Provenance":
        """Raises ValueError for a damaged one."""
        try:
            data = base64.b85decode(text)
            steps, earlier_steps, photos, holdout, unknown_start = COUNTS.unpack_from(data)
            (trained,) = struct.unpack_from(f"{FILTER_BYTES}s", data, COUNTS.size)
            marks = tuple(mark for (mark,) in struct.iter_unpack("<I", data[COUNTS.size + FILTER_BYTES :]))
        except (ValueError, struct.error):
            raise ValueError("its record of the training photos cannot be read") from None
        return cls(steps, earlier_steps, photos, holdout, unknown_start, int.from_bytes(trained), marks)


def bloom_filter(marks: Iterable[int]) -> int:
    size = 8 * FILTER_BYTES
    places = {(mark + probe * (mark // size | 1)) % size for mark in marks for probe in range(PROBES)}
    return sum(1 << place for place in places)


def provenance_comments(provenance: Provenance | None) -> list[str]:
    text = provenance.as_text() if provenance else ""
    return [" ".join([*START, text[at : at + LINE_LENGTH]]) for at in range(0, len(text), LINE_LENGTH)]


def provenance_in(comments: Sequence[str]) -> Provenance | None:
    """Raises ValueError for a damaged one."""
    text = "".join(words[-1] for words in map(str.split, comments) if words[:2] == START)
    return Provenance.of_text(text) if text else None
