import struct
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from nsss.errors import NsssError
from nsss.files.ply import read_ply, write_ply
from tests.files.damage import damaged

pytestmark = pytest.mark.filterwarnings("error")

ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]

# An element is its header lines, and its rows as (struct format, values).
VERTICES = (
    ["element vertex 2", "property uchar red", "property double x", "property float32 y", "property int16 z"],
    [("Bdfh", (255, 4500000.125, -0.5, -7)), ("Bdfh", (3, 1e-3, 2.0, 300))],
)
VERTICES_WITH_LISTS = (
    [*VERTICES[0][:3], "property list uint8 uint32 views", *VERTICES[0][3:]],
    [("BdB2Ifh", (255, 4500000.125, 2, 8, 9, -0.5, -7)), ("BdBfh", (3, 1e-3, 0, 2.0, 300))],
)
FACES = (
    ["element face 2", "property list ushort int vertex_indices", "property uchar flags"],
    [("H3iB", (3, 0, 1, 0, 10)), ("H4iB", (4, 0, 1, 0, 1, 13))],
)
CAMERA = (["element camera 1", "property float focal"], [("f", (500.0,))])
NO_FACES = (["element face 0", "property list uchar int vertex_indices"], [])
EXPECTED = [(255, 4500000.125, -0.5, -7), (3, 1e-3, 2.0, 300)]


def ply_bytes(encoding, *elements, newline="\n"):
    lines = ["ply", f"format {encoding} 1.0", "comment made  by hand", "obj_info unused"]
    lines += [*(line for header, _ in elements for line in header), "end_header"]
    rows = [row for _, rows in elements for row in rows]
    if encoding == "ascii":
        lines, rows = lines + [" ".join(map(str, values)) for _, values in rows], []
    order = ">" if "big" in encoding else "<"
    body = b"".join(struct.pack(order + codes, *values) for codes, values in rows)
    return "".join(line + newline for line in lines).encode() + body


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("ply") / "cloud.ply"

    def read(data):
        path.write_bytes(data)
        return read_ply(path)

    return read


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "elements",
    [[VERTICES], [VERTICES, FACES], [FACES, CAMERA, VERTICES], [VERTICES_WITH_LISTS, NO_FACES]],
    ids=["alone", "faces after", "others before", "lists within"],
)
def test_every_form_gives_the_same_vertices(read, encoding, newline, elements):
    ply = read(ply_bytes(encoding, *elements, newline=newline))
    assert ply.vertices.dtype == np.dtype([("red", "u1"), ("x", "f8"), ("y", "f4"), ("z", "i2")])
    assert ply.vertices.tolist() == EXPECTED
    assert ply.comments == ("made  by hand",)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_no_vertices(read, encoding):
    assert read(ply_bytes(encoding, (["element vertex 0", "property float x"], []))).vertices.shape == (0,)


def test_text_as_editors_and_scripts_leave_it(read):
    data = ply_bytes("ascii", VERTICES).replace(b"255 ", b"\n255.0\t").rstrip()
    assert read(b"\xef\xbb\xbf" + data).vertices.tolist() == EXPECTED


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"ply\n", b"plx\n", "does not start"),
        (b"format ascii 1.0\n", b"", 'no "format"'),
        (b"vertex 2", b"vertex -2", "line 5"),
        (b"vertex 2", b"vertex 3", "counts 3 of 'vertex', but it holds 2"),
        (b"vertex 2", b"vertex 1", "more data than the 1 vertices"),
        (b"vertex 2", b"point 2", '0 "vertex" elements'),
        (b"double x", b"quad x", "'property quad x' on line 7"),
        (b"double x", b"double y", "twice"),
        (b"property int16 z\n", b"", "expected 3 numbers in a row, found 4"),
        (b" 300", b"", "columns changed from 4 to 3"),
        (b"-0.5", b"-0,5", "-0,5"),
        (b"255", b"256", "'red' is declared as uint8, but holds 256"),
        (b"255", b"0.5", "'red' is declared as uint8, but holds 0.5"),
    ],
)
def test_faults_are_named(read, old, new, message):
    with pytest.raises(NsssError, match=rf"cloud\.ply.*{message}"):
        read(ply_bytes("ascii", VERTICES).replace(old, new))


def test_a_list_of_negative_length_is_refused(read):
    with pytest.raises(NsssError, match="no whole number"):
        read(ply_bytes("ascii", VERTICES_WITH_LISTS).replace(b"0.001 0 ", b"0.001 -1 "))


def test_a_long_name_does_not_flood_the_message(read):
    data = ply_bytes("binary_big_endian", FACES, VERTICES).replace(b"face 2", b"9" * 5000 + b" 1000")
    with pytest.raises(NsssError, match="cut short") as caught:
        read(data)
    assert "9" * 100 not in str(caught.value)


def test_binary_data_that_does_not_end_with_its_vertices_is_refused(read):
    data = ply_bytes("binary_little_endian", VERTICES)
    assert read(data + b"\r\n").vertices.tolist() == EXPECTED
    with pytest.raises(NsssError, match="more data"):
        read(data.replace(b"double x", b"float x"))


@pytest.mark.parametrize("vertices", [VERTICES, VERTICES_WITH_LISTS])
def test_a_binary_file_cut_anywhere_is_refused(read, vertices):
    data = ply_bytes("binary_big_endian", FACES, vertices)
    for length in range(len(data)):
        with pytest.raises(NsssError):
            read(data[:length])


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("element", [b"vertex", b"face"])
@pytest.mark.parametrize("count", [b" 400000000", b" 999999999999999999"])
def test_a_huge_count_allocates_nothing(read, encoding, element, count):
    data = ply_bytes(encoding, FACES, VERTICES).replace(element + b" 2", element + count)
    tracemalloc.start()
    try:
        with pytest.raises(NsssError, match=r"cut short|limit"):
            read(data)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


COLUMNS = st.lists(
    st.sampled_from(["i1", "u1", ">i2", "u2", "i4", "u4", "f4", ">f4", "f8"]), min_size=1, max_size=6
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    COLUMNS.flatmap(
        lambda codes: arrays([(f"c{i}", code) for i, code in enumerate(codes)], st.integers(0, 5))
    )
)
def test_what_is_written_reads_back(tmp_path_factory, vertices):
    path = tmp_path_factory.getbasetemp() / "written.ply"
    write_ply(path, vertices[::-1], ["ν = 3"])
    ply = read_ply(path)
    assert ply.vertices.tobytes() == vertices[::-1].astype(vertices.dtype.newbyteorder("=")).tobytes()
    assert ply.comments == ("ν = 3",)


WHOLE_FILES = [
    ply_bytes(encoding, *elements)
    for encoding in ENCODINGS
    for elements in ([VERTICES], [FACES, VERTICES_WITH_LISTS, CAMERA])
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(WHOLE_FILES).flatmap(damaged))
def test_a_damaged_file_reads_or_is_refused(read, data):
    with suppress(NsssError):
        vertices = read(data).vertices
        assert vertices.ndim == 1
        assert len(vertices) <= len(data)
