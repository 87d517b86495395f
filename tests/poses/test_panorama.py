import logging
import struct

import numpy as np
import pytest
from PIL import Image

from nsss.errors import NsssError
from nsss.poses.source import find_source
from tests.poses.scenes import corridor, texture, write_video
from tests.poses.test_photos import copied, save, tags, touch

SIZE = 512, 256
Y, X = np.indices(SIZE[::-1]) + 0.5


def equirectangular(number, size=SIZE):
    yaw, pitch = X / SIZE[0] * 2 * np.pi + 1.2, (Y / SIZE[1] - 0.5) * np.pi
    rays = np.stack([np.cos(pitch) * np.sin(yaw), np.sin(pitch), np.cos(pitch) * np.cos(yaw)], axis=-1)
    return np.asarray(Image.fromarray(corridor(np.array([0, 0, number]), rays)).resize(size))


def shown_within(number, inside, backdrop=0):
    return np.where(inside[..., None], texture(number, SIZE), np.atleast_3d(backdrop)).astype(np.uint8)


PANORAMAS = {
    "whole": equirectangular,
    "stretched": lambda n: equirectangular(n, (512, 288)),
    "band": lambda n: equirectangular(n)[64:192],
    "two eyes": lambda n: np.vstack([equirectangular(n)] * 2),
    "two fisheyes": lambda n: shown_within(n, np.hypot(X % 256 - 128, Y - 128) < 128),
}
ORDINARY = {
    "wide": lambda n: texture(n, SIZE),
    "on black": lambda n: shown_within(n, np.hypot(X - 256, Y - 128) < 120),
    "on a table": lambda n: shown_within(n, abs(X - 256) < 200, 230 - 80 * (Y > 150) - abs(X - 256) / 5),
    "pillarboxed": lambda n: shown_within(n, abs(X - 256) < 250),
    "undistorted": lambda n: shown_within(n, np.hypot((X - 256) / 270, (Y - 128) / 200) < 1),
}


def write(folder, picture, kind, **options):
    pictures = [picture(number) for number in range(4)]
    for number, pixels in enumerate(pictures if kind != "mp4" else []):
        save(folder / f"{number}.{kind}", pixels, **options)
    return write_video(folder / "a.mp4", pictures) if kind == "mp4" else folder


@pytest.mark.parametrize("kind", ["jpg", "mp4"])
@pytest.mark.parametrize("name", PANORAMAS)
def test_untagged_panoramas_are_refused(tmp_path, name, kind):
    with pytest.raises(NsssError, match=rf"\.{kind}: is a panorama.*perspective views"):
        find_source(write(tmp_path, PANORAMAS[name], kind))


@pytest.mark.parametrize("kind", ["jpg", "mp4"])
@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_pictures_of_that_shape_are_not(tmp_path, name, kind):
    assert find_source(write(tmp_path, ORDINARY[name], kind)).warnings == []


@pytest.mark.parametrize("kind", ["jpg", "webp", "heic"])
@pytest.mark.parametrize(
    "options",
    [
        {"xmp": b'<rdf:Description GPano:ProjectionType="equirectangular"/>'},
        {"xmp": b"<GPano:ProjectionType>cylindrical</GPano:ProjectionType>"},
        {"exif": tags(CustomRendered=6)},
    ],
)
def test_a_photos_tag_is_enough(tmp_path, kind, options):
    with pytest.raises(NsssError, match="is a panorama"):
        find_source(write(tmp_path, lambda n: texture(n, (96, 64)), kind, **options))


def test_a_videos_tag_is_enough(tmp_path):
    """Google's Spherical Video box goes at the end of the track."""
    path = write(tmp_path, texture, "mp4")
    fields = {
        "Spherical": "true",
        "Stitched": "true",
        "StitchingSoftware": "a",
        "ProjectionType": "equirectangular",
    }
    text = "".join(f"<GSpherical:{key}>{value}</GSpherical:{key}>" for key, value in fields.items())
    box = b"uuid" + bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + text.encode()
    data = bytearray(path.read_bytes())
    for name in b"moov", b"trak":
        start = data.rindex(name) - 4
        (size,) = struct.unpack_from(">I", data, start)
        struct.pack_into(">I", data, start, size + 4 + len(box))
    data[start + size : start + size] = struct.pack(">I", 4 + len(box)) + box
    path.write_bytes(data)
    with pytest.raises(NsssError, match="is a panorama"):
        find_source(path)


def test_a_360_cameras_own_files_are_named(tmp_path):
    for path in touch(tmp_path, "a.insv"), tmp_path / "a.insv":
        with pytest.raises(NsssError, match=r"a\.insv: is a panorama"):
            find_source(path)


def test_an_odd_panorama_among_photos_is_skipped(tmp_path, caplog):
    save(write(tmp_path / "in", texture, "jpg") / "2.jpg", equirectangular(0))
    with caplog.at_level(logging.WARNING):
        stills, skipped = copied(tmp_path)
    assert len(stills) == 3 and skipped == ["2.jpg"] and "2.jpg: is a panorama" in caplog.text
