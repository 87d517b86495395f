"""The PLY container: a header, and the `vertex` element as one NumPy structured array."""

import os
import struct
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, TypeAlias

import numpy as np

from nsss.errors import NsssError
from nsss.files.atomic import replacing
from nsss.limits import MAX_POINTS

ByteOrder: TypeAlias = Literal["=", "<", ">"]

MAX_HEADER_BYTES = 1 << 20
BYTE_ORDERS: dict[str, ByteOrder] = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}

# PLY's names for its types, and the codes that NumPy and `struct` share for them.
CLASSIC_TYPES = {
    "char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I",
    "float": "f", "double": "d",
}  # fmt: skip
SIZED_TYPES = {
    "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "int64": "q",
    "uint64": "Q", "float16": "e", "float32": "f", "float64": "d",
}  # fmt: skip
TYPES = CLASSIC_TYPES | SIZED_TYPES


@dataclass(frozen=True, eq=False)
class Ply:
    vertices: np.ndarray  # structured, in native byte order; list properties are left out
    comments: tuple[str, ...] = ()


class Property(NamedTuple):
    name: str
    code: str
    length_code: str | None = None  # a list's length comes before its items


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def columns(self) -> np.dtype:
        """A row without its lists."""
        return np.dtype([(name, code) for name, code, length_code in self.properties if not length_code])

    @property
    def has_lists(self) -> bool:
        return any(length_code for _, _, length_code in self.properties)


@dataclass(frozen=True)
class Header:
    encoding: str
    elements: list[Element]
    comments: tuple[str, ...]

    @property
    def vertex(self) -> Element:
        return next(element for element in self.elements if element.name == "vertex")


class Malformed(Exception):
    """What is wrong with a file, in words that follow its name."""


def read_ply(path: str | os.PathLike[str], max_vertices: int = MAX_POINTS) -> Ply:
    """The vertices and comments of a text or binary PLY file. Other elements are passed over."""
    with Path(path).open("rb") as file:
        try:
            header = _read_header(file)
            if header.vertex.count > max_vertices:
                raise NsssError(
                    f"{path} counts {header.vertex.count:,} vertices, and the limit is {max_vertices:,}. "
                    "Thin it out, or copy it again if it is damaged."
                )
            read_body = _read_text if header.encoding == "ascii" else _read_binary
            return Ply(read_body(file, header), header.comments)
        except Malformed as error:
            raise NsssError(f"{path} {error}. Copy or export it again, as a PLY file.") from None


def write_ply(path: str | os.PathLike[str], vertices: np.ndarray, comments: Sequence[str] = ()) -> None:
    """Save a structured array as a little-endian binary PLY file."""
    type_names = {
        np.dtype(code).newbyteorder("<"): name for name, code in (SIZED_TYPES | CLASSIC_TYPES).items()
    }
    columns = [(name, vertices.dtype[name].newbyteorder("<")) for name in vertices.dtype.names or ()]
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        *(f"comment {comment}" for comment in comments),
        f"element vertex {len(vertices)}",
        *(f"property {type_names[dtype]} {name}" for name, dtype in columns),
        "end_header\n",
    ]
    with replacing(path) as file:
        file.write("\n".join(lines).encode())
        file.write(np.ascontiguousarray(vertices, columns).view(np.uint8).data)


def _header_lines(file: BinaryIO) -> Iterator[str]:
    if file.readline(16).decode("utf-8-sig", "replace").strip() != "ply":
        raise Malformed('does not start with the line "ply"')
    while line := file.readline(max(0, MAX_HEADER_BYTES - file.tell())):
        if line.strip() == b"end_header":
            return
        yield line.decode("utf-8", "replace").strip()
    raise Malformed('has no "end_header" line')


def _read_header(file: BinaryIO) -> Header:
    encoding = None
    elements: list[Element] = []
    comments = []
    for number, line in enumerate(_header_lines(file), start=2):
        match line.split():
            case [] | ["obj_info", *_]:
                pass
            case ["comment", *_]:
                comments.append(line.removeprefix("comment").strip())
            case ["format", name, _] if name in BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if count.isdecimal() and len(count) < 19:
                elements.append(Element(name[:60], int(count)))
            case ["property", kind, name] if elements and kind in TYPES:
                elements[-1].properties.append(Property(name, TYPES[kind]))
            case ["property", "list", length, kind, name] if elements and length in TYPES and kind in TYPES:
                elements[-1].properties.append(Property(name, TYPES[kind], TYPES[length]))
            case _:
                raise Malformed(f"has {line[:60]!r} on line {number}, which is no valid PLY header line")
    if encoding is None:
        raise Malformed('has no "format" line')
    if (found := sum(element.name == "vertex" for element in elements)) != 1:
        raise Malformed(f'has {found} "vertex" elements, where one was expected')
    for element in elements:
        if len({name for name, _, _ in element.properties}) < len(element.properties):
            raise Malformed(f"names a property of {element.name!r} twice")
    header = Header(encoding, elements, tuple(comments))
    if not header.vertex.columns.names:
        raise Malformed("has vertices without properties")
    return header


def _split_at_vertices(header: Header) -> tuple[list[Element], bool]:
    """The elements stored before the vertices, and whether the file should end with the vertices."""
    stored = [e for e in header.elements if e is header.vertex or (e.count and e.properties)]
    return stored[: stored.index(header.vertex)], stored[-1] is header.vertex


def _cut_short(element: Element, found: int) -> Malformed:
    return Malformed(
        f"is cut short: its header counts {element.count:,} of {element.name!r}, but it holds {found:,}"
    )


def _overlong(vertex: Element) -> Malformed:
    return Malformed(f"holds more data than the {vertex.count:,} vertices that its header describes")


def _read_binary(file: BinaryIO, header: Header) -> np.ndarray:
    order = BYTE_ORDERS[header.encoding]
    before, is_last = _split_at_vertices(header)
    for element in before:
        _binary_rows(file, element, order)
    vertices = _binary_rows(file, header.vertex, order)
    if is_last and file.read(4).strip(b"\r\n"):
        raise _overlong(header.vertex)
    return vertices.astype(header.vertex.columns, copy=False)


def _binary_rows(file: BinaryIO, element: Element, order: ByteOrder) -> np.ndarray:
    columns = element.columns.newbyteorder(order)
    size = os.fstat(file.fileno()).st_size
    if not element.has_lists:
        if (found := (size - file.tell()) // columns.itemsize) < element.count:
            raise _cut_short(element, found)
        return np.fromfile(file, columns, element.count)

    # Rows with lists differ in length, so the only way to the next row is through this one.
    kept = bytearray()
    for row in range(element.count):
        for _, code, length_code in element.properties:
            number = struct.Struct(order + (length_code or code))
            if len(data := file.read(number.size)) < number.size:
                raise _cut_short(element, row)
            if not length_code:
                kept += data
            elif (
                0 <= (length := number.unpack(data)[0] * struct.calcsize(order + code)) <= size - file.tell()
            ):
                file.seek(int(length), os.SEEK_CUR)
            else:
                raise _cut_short(element, row)
    return np.ndarray(element.count, columns, kept)


def _read_text(file: BinaryIO, header: Header) -> np.ndarray:
    vertex = header.vertex
    before, is_last = _split_at_vertices(header)
    lines = (line for line in file if not line.isspace())
    start = min(sum(element.count for element in before), sys.maxsize - vertex.count)
    rows = list(islice(lines, start, start + vertex.count))
    if len(rows) < vertex.count:
        raise _cut_short(vertex, len(rows))
    if is_last and next(lines, None):
        raise _overlong(vertex)
    if not rows:
        return np.empty(0, vertex.columns)
    try:
        if vertex.has_lists:
            rows = [_without_lists(row, vertex) for row in rows]
        return _typed(np.loadtxt(rows, comments=None, ndmin=2, encoding="latin-1"), vertex.columns)
    except ValueError as error:
        cause = str(error).partition("; use `usecols`")[0].rstrip(".")
        raise Malformed(f"has a vertex that does not fit its header: {cause}") from None


def _without_lists(row: bytes, element: Element) -> bytes:
    words, kept, at = row.split(), [], 0
    for _, _, length_code in element.properties:
        if at >= len(words):
            raise ValueError("a row ends early")
        if length_code:
            if not words[at].isdigit():
                raise ValueError("a list's length is no whole number")
            at += int(words[at])
        else:
            kept.append(words[at])
        at += 1
    if at != len(words):
        raise ValueError(f"expected {at} numbers in a row, found {len(words)}")
    return b" ".join(kept)


def _typed(table: np.ndarray, columns: np.dtype) -> np.ndarray:
    """Text is parsed as float64 first, since some programs write the integer 255 as "255.0"."""
    names = columns.names or ()
    if table.shape[1] != len(names):
        raise ValueError(f"expected {len(names)} numbers in a row, found {table.shape[1]}")
    vertices = np.empty(len(table), columns)
    for name, values in zip(names, table.T, strict=True):
        with np.errstate(over="ignore", invalid="ignore"):
            vertices[name] = values
        if columns[name].kind != "f" and (wrong := vertices[name] != values).any():
            raise ValueError(f"{name!r} is declared as {columns[name]}, but holds {values[wrong][0]:g}")
    return vertices
