"""How large a frame can be while the camera moves."""

import math

from nsss.camera import Camera

FRAME_SECONDS = 1 / 30
FEWEST_PIXELS = 256 * 144  # fewer would save no time, which by then goes to the components
MOST_PIXELS = 3840 * 2160


def within(camera: Camera, pixels: float) -> Camera:
    """The same view with about that many pixels, or with its own if they are fewer."""
    share = math.sqrt(pixels / (camera.width * camera.height))
    return camera.shrunk(math.ceil(share * max(camera.width, camera.height)))


class Pacer:
    """Steers the number of pixels so that a frame takes FRAME_SECONDS."""

    def __init__(self) -> None:
        self.pixels = 640.0 * 360

    def note(self, pixels: int, seconds: float) -> None:
        # It shrinks at once and grows gently, since a stutter shows more than a soft frame does.
        factor = min(max(FRAME_SECONDS / seconds, 0.5), 1.15)
        self.pixels = min(max(pixels * factor, FEWEST_PIXELS), MOST_PIXELS)
