"""Ways to corrupt a file, for tests that every input ends in a result or a clear error."""

import re

from hypothesis import strategies as st

WORDS = [
    *b"0 1 -1 3 255 256 1.5 1e39 1e999 nan -inf 49999999 999999999999999999 \xc2\xb2 \xff \x00 # 1_0".split(),
    *b"ply format ascii binary_big_endian binary_little_endian element vertex face property list".split(),
    *b"char uchar int uint64 float16 float double comment nsss origin end_header degree log_nu".split(),
    b"",
    b"\n",
    b"\r",
    b"\x1c",
    b"\xa0",
    b"9" * 5000,
]


@st.composite
def damaged(draw, original):
    """The bytes of a file after a few cuts, swapped words, lost or repeated lines and overwritten bytes."""
    data = original
    for _ in range(draw(st.integers(1, 3))):
        kind = draw(st.sampled_from(["cut", "word", "word", "line", "bytes"]))
        pattern = {"word": rb"\S+", "line": rb"[^\n]*\n"}.get(kind, rb"(?s).{1,4}")
        spans = [match.span() for match in re.finditer(pattern, data)] or [(0, 0)]
        start, stop = spans[draw(st.integers(0, 2**16)) * 7919 % len(spans)]
        if kind == "cut":
            data = data[:start]
            continue
        replacements = {
            "word": st.sampled_from(WORDS),
            "line": st.sampled_from([b"", data[start:stop] * 2]),
            "bytes": st.binary(min_size=4, max_size=4) | st.just(b"\xff" * 4),
        }
        data = data[:start] + draw(replacements[kind]) + data[stop:]
    return data
