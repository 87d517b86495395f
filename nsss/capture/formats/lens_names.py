"""The keys and words with which programs name a lens in a transforms.json."""

import re
from collections.abc import Iterator
from typing import Any

PERSPECTIVE_MODELS = {"SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV"}
FISHEYE_MODELS = {
    *("OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE"),
    *("SIMPLE_FISHEYE", "FISHEYE", "THIN_PRISM_FISHEYE"),
}
# Other programs' words for COLMAP's models.
SYNONYMS = {
    **dict.fromkeys(["PERSPECTIVE", "PERSP", "RECTILINEAR", "FRAME", "NONE", "OPENCV_PINHOLE"], "OPENCV"),
    **dict.fromkeys(["BROWN", "BROWN_CONRADY", "PLUMB_BOB", "RADTAN", "RADIAL_TANGENTIAL"], "OPENCV"),
    "RATIONAL_POLYNOMIAL": "FULL_OPENCV",
    **dict.fromkeys(["EQUIDISTANT", "KANNALA_BRANDT", "KANNALA_BRANDT4", "KB4", "FISHEYE_OPENCV"], "FISHEYE"),
    **dict.fromkeys(["LATLONG", "SPHERICAL", "PANO", "PANORAMA", "PANORAMIC", "ERP"], "EQUIRECTANGULAR"),
}
LENS_KEY = re.compile(r"(camera|projection|distortion)_?(model|type|mode)(_?name)?|projection")
# These may as well name a phone or a scene, so they count only with a word that some program has for a lens.
VAGUE_KEY = re.compile(r"(lens_?)?(model|type|mode)(_?name)?|camera|lens|distortion")
UNUSUAL_LENS = re.compile(
    r"FISH_?EYE|EQUI(RECT|DIST|SOLID|ANG)|CYLINDRICAL|ORTHOGRAPHIC|OMNIDIR|STEREOGRAPHIC|CUBEMAP|VR180"
    r"|^(FOV|E?UCM|MEI|DS|DOUBLE_SPHERE|F_?THETA|(SIMPLE_)?DIVISION|ORTHO|OMNI|360)$"
)


def named_models(keys: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each key of one JSON object that names a lens, and that lens, in COLMAP's word where it has one."""
    for key, value in keys.items():
        if value == 1 and not LENS_KEY.fullmatch(key.lower()):  # a flag
            model = _model(key.lower().removeprefix("is_"))
            if model in FISHEYE_MODELS | {"EQUIRECTANGULAR", "ORTHOGRAPHIC"}:
                yield key, model
        elif key == "ftheta_p0" and value is not None:
            yield key, "F-THETA"
        elif LENS_KEY.fullmatch(key.lower()) and value and not isinstance(value, list | dict):
            yield key, _model(str(value))
        elif VAGUE_KEY.fullmatch(key.lower()) and isinstance(value, str):
            model = _model(value)
            if model in PERSPECTIVE_MODELS or UNUSUAL_LENS.search(model):
                yield key, model


def _model(word: str) -> str:
    name = re.sub("[ -]", "_", word.strip().upper().rpartition(".")[2])  # CameraType.FISHEYE too
    return SYNONYMS.get(name, name)
