"""The .spz container: a header and six streams of bytes, in one gzip (versions 1 to 3) or each in zstd."""

import gzip
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from nsss.errors import NsssError
from nsss.files.atomic import replacing
from nsss.files.ply import Malformed
from nsss.limits import MAX_COMPONENTS
from nsss.parameters import MAX_SH_DEGREE

MAGIC, GZIP_MAGIC, NEWEST_VERSION = b"NGSP", b"\x1f\x8b", 4
HEADER = struct.Struct("<4sIIBBBx")
CONTENTS_OFFSET, CONTENTS_ROW_BYTES = struct.Struct("<I12x"), 16  # version 4's table of contents
EXTENSION = struct.Struct("<II")  # its kind and its length
ANTIALIASED, HAS_EXTENSIONS = 1, 2
AXES_EXTENSION, RIGHT_UP_BACK, RIGHT_DOWN_FORWARD = 0xADBE0003, 4, 6
MAX_RATIO = 200  # real files unpack to a few times their size
SPARE_BYTES = 1 << 20


class Header(NamedTuple):
    version: int
    gaussians: int
    sh_degree: int
    fractional_bits: int
    flags: int = 0

    @property
    def antialiased(self) -> bool:
        return bool(self.flags & ANTIALIASED)

    @property
    def widths(self) -> list[int]:
        """Each stream's bytes per Gaussian."""
        harmonics = 3 * ((self.sh_degree + 1) ** 2 - 1)
        return [6 if self.version == 1 else 9, 1, 3, 3, 3 if self.version < 3 else 4, harmonics]


class Streams(NamedTuple):
    """uint8 arrays with a row for each Gaussian, in the file's order."""

    positions: np.ndarray
    opacities: np.ndarray
    colours: np.ndarray
    scales: np.ndarray
    rotations: np.ndarray
    harmonics: np.ndarray


class Packed(NamedTuple):
    header: Header
    streams: Streams
    axes: int  # RIGHT_UP_BACK, RIGHT_DOWN_FORWARD, or 0 if the file does not say


def write_packed(path: str | os.PathLike[str], header: Header, streams: Streams) -> None:
    # The bytes are close to noise, so a search for repeats would only take time.
    packer = zlib.compressobj(wbits=16 + zlib.MAX_WBITS, memLevel=9, strategy=zlib.Z_HUFFMAN_ONLY)
    with replacing(path) as file:
        file.write(packer.compress(HEADER.pack(MAGIC, *header)))
        for stream in streams:
            file.write(packer.compress(stream.ravel().data))
        file.write(packer.flush())


def read_packed(path: Path) -> Packed:
    try:
        with path.open("rb") as file:
            is_gzip = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
            file.seek(0)
            header, chunks, extensions = (_read_gzip if is_gzip else _read_zstd)(path, file)
        if [len(chunk) for chunk in chunks] != [header.gaussians * width for width in header.widths]:
            raise Malformed(
                f"is cut short: its header counts {header.gaussians:,} Gaussians, but it holds fewer"
            )
        axes = _axes(extensions) if header.flags & HAS_EXTENSIONS else 0
    except Malformed as error:
        raise NsssError(f"{path} {error}. Copy or export it again.") from None
    except (EOFError, gzip.BadGzipFile, struct.error, zlib.error):
        raise NsssError(f"{path} is cut short or damaged. Copy or export it again.") from None
    if axes not in (0, RIGHT_UP_BACK, RIGHT_DOWN_FORWARD):
        raise NsssError(
            f"{path} has axes of its own (SPZ_ADOBE_coordinate_system {axes}), which nsss does not open. "
            "Export it with the format's usual axes."
        )
    arrays = (
        np.frombuffer(chunk, np.uint8).reshape(header.gaussians, width)
        for chunk, width in zip(chunks, header.widths, strict=True)
    )
    return Packed(header, Streams(*arrays), axes)


def _checked_header(path: Path, data: bytes) -> Header:
    if not data.startswith(MAGIC):
        raise Malformed('is no SPZ file: it does not start with "NGSP"')
    header = Header(*HEADER.unpack(data)[1:])
    if not 1 <= header.version <= NEWEST_VERSION:
        raise NsssError(
            f"{path} has SPZ version {header.version}, and nsss reads 1 to {NEWEST_VERSION}. "
            "Export it as one of those, or as a PLY file."
        )
    if header.sh_degree > MAX_SH_DEGREE:
        raise NsssError(
            f"{path} has harmonics of degree {header.sh_degree}. "
            f"Export it with degree {MAX_SH_DEGREE} or less."
        )
    if header.gaussians > MAX_COMPONENTS:
        raise NsssError(
            f"{path} counts {header.gaussians:,} Gaussians, and the limit is {MAX_COMPONENTS:,}. "
            "Thin it out, or copy it again if it is damaged."
        )
    if header.gaussians * sum(header.widths) > MAX_RATIO * path.stat().st_size + SPARE_BYTES:
        raise Malformed(f"is far too small for the {header.gaussians:,} Gaussians that its header counts")
    return header


def _read_gzip(path: Path, file: BinaryIO) -> tuple[Header, list[bytes], bytes]:
    with gzip.open(file) as unpacked:
        header = _checked_header(path, unpacked.read(HEADER.size))
        chunks = [unpacked.read(header.gaussians * width) for width in header.widths]
        rest = unpacked.read(SPARE_BYTES)  # reaching the end also tests the checksum
    if rest and not header.flags & HAS_EXTENSIONS:
        raise _overlong(header)
    return header, chunks, rest


def _read_zstd(path: Path, file: BinaryIO) -> tuple[Header, list[bytes], bytes]:
    import zstandard  # few commands need it

    header = _checked_header(path, file.read(HEADER.size))
    rest = memoryview(file.read())
    start = CONTENTS_OFFSET.unpack_from(rest)[0] - HEADER.size
    extensions = bytes(rest[CONTENTS_OFFSET.size : start])
    sizes = [header.gaussians * width for width in header.widths]
    listed = [size for size in sizes if size]  # only the last stream can be empty, and is then left out
    lengths = struct.unpack_from("<" + "Q8x" * len(listed), rest, start)
    stop, chunks = start + CONTENTS_ROW_BYTES * len(listed), [b""] * len(sizes)
    for index, (size, length) in enumerate(zip(listed, lengths, strict=True)):
        start, stop = stop, stop + length
        try:
            chunks[index] = zstandard.ZstdDecompressor().stream_reader(rest[start:stop]).read(size + 1)
        except zstandard.ZstdError:
            raise Malformed("is damaged") from None
    if stop < len(rest) or any(len(chunk) > size for chunk, size in zip(chunks, sizes, strict=True)):
        raise _overlong(header)
    return header, chunks, extensions


def _overlong(header: Header) -> Malformed:
    return Malformed(f"holds more data than the {header.gaussians:,} Gaussians that its header counts")


def _axes(extensions: bytes) -> int:
    payload = dict(_records(extensions)).get(AXES_EXTENSION, b"")
    return int.from_bytes(payload[:4], "little")


def _records(extensions: bytes) -> Iterator[tuple[int, bytes]]:
    stop = 0
    while stop < min(len(extensions), SPARE_BYTES):
        kind, length = EXTENSION.unpack_from(extensions, stop)
        start, stop = stop + EXTENSION.size, stop + EXTENSION.size + length
        yield kind, extensions[start:stop]
