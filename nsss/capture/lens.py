"""A camera's intrinsics, in any of COLMAP's lens models."""

from dataclasses import dataclass

from nsss.camera import Camera
from nsss.capture.wording import excerpt, refusal
from nsss.limits import MAX_COORDINATE

Size = tuple[int, int]  # width, height

# Each model's parameters. A model's position is its id in cameras.bin.
COLMAP_MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "FOV": "fx fy cx cy omega",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1",
    "RAD_TAN_THIN_PRISM_FISHEYE": "fx fy cx cy k0 k1 k2 k3 k4 k5 p0 p1 s0 s1 s2 s3",
    "SIMPLE_DIVISION": "f cx cy k",
    "DIVISION": "fx fy cx cy k",
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fx fy cx cy",
    "EUCM": "fx fy cx cy alpha beta",
    "EQUIRECTANGULAR": "w h",
}
# nerfstudio's OPENCV with k4 as a fourth radial term (k1 k2 k3 k4 p1 p2), which COLMAP has no model for.
OPENCV_K4 = "OPENCV_K4"
PANORAMA_CURE = "Cut the panoramas into perspective views, and compute poses for those."


@dataclass(frozen=True)
class Lens:
    model: str
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()  # the model's parameters after cx and cy

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def is_pinhole(self) -> bool:
        """A fisheye bends straight lines even when all its coefficients are zero."""
        return "FISHEYE" not in self.model and not any(self.distortion)

    @property
    def pinhole(self) -> Camera:
        """The camera that undistorted photos belong to: the same size, focal lengths and principal point."""
        return Camera(self.width, self.height, self.fx, self.fy, self.cx, self.cy)

    def resized(self, size: Size) -> "Lens":
        scaled = self.pinhole.resized(*size)
        return Lens(self.model, *size, scaled.fx, scaled.fy, scaled.cx, scaled.cy, self.distortion)

    def checked(self, place: object) -> "Lens":
        """The same lens, once its numbers are known to make sense."""
        numbers = (*self.size, self.fx, self.fy, self.cx, self.cy, *self.distortion)
        if not all(abs(number) <= MAX_COORDINATE for number in numbers):
            raise refusal(place, f"expected finite intrinsics, found {excerpt(numbers)}. Correct the camera.")
        if min(self.size) < 1 or min(self.fx, self.fy) < 1 / MAX_COORDINATE:
            raise refusal(
                place,
                f"expected a positive size and focal length, found {self.width:g}×{self.height:g} pixels, "
                f"fx {self.fx:g} and fy {self.fy:g}. Correct the camera.",
            )
        return self


def colmap_lens(place: object, model: str, size: Size, parameters: list[float]) -> Lens:
    """The lens of one entry in cameras.txt or cameras.bin."""
    if model not in COLMAP_MODELS:
        known = ", ".join(COLMAP_MODELS)
        raise refusal(place, f"unknown camera model {excerpt(model)}. Use one of {known}.")
    if model == "EQUIRECTANGULAR":
        raise refusal(place, f"nsss cannot train on EQUIRECTANGULAR photos. {PANORAMA_CURE}")
    names = COLMAP_MODELS[model].split()
    if len(parameters) != len(names):
        raise refusal(
            place,
            f"expected {len(names)} parameters for {model} ({', '.join(names)}), found {len(parameters)}. "
            "Correct the model's name or its parameters.",
        )
    fx, fy, cx, cy, *distortion = [parameters[0], *parameters] if names[0] == "f" else parameters
    return Lens(model, *size, fx, fy, cx, cy, tuple(distortion)).checked(place)


def same_shape(one: Size, other: Size) -> bool:
    """Whether one size is the other scaled, give or take a pixel of rounding on each side of the smaller."""
    return abs(one[0] * other[1] - one[1] * other[0]) <= max(sum(one), sum(other))


def spelled(size: Size) -> str:
    return f"{size[0]}×{size[1]}"
