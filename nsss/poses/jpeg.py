"""Take the metadata out of a JPEG file, and leave its pixels as they are."""

import re

MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # what is left out has no length, or is no marker
END, COMMENT, APPLICATION = 0xD9, 0xFE, range(0xE0, 0xF0)
START_OF_SCAN = 0xDA
ABOUT_COLOUR = (b"JFIF\0", b"ICC_PROFILE\0", b"Adobe")


def without_metadata(data: bytes) -> bytes:
    """Drops EXIF, XMP and comments, and the clips that phones append, with GPS tags of their own."""
    kept, position = [data[:2]], 2
    in_scan = False
    while found := MARKER.search(data, position):
        start = found.start()
        if in_scan:
            kept.append(data[position:start])
        kind = data[start + 1]
        if kind == END:
            break
        position = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        is_metadata = kind == COMMENT or kind in APPLICATION
        if not is_metadata or data.startswith(ABOUT_COLOUR, start + 4):
            kept.append(data[start:position])
        in_scan = kind == START_OF_SCAN
    else:
        kept.append(data[position:])
    return b"".join([*kept, bytes([0xFF, END])])
