"""One browser tab: its controls, and the picture that they and its camera ask for.

Callbacks are coroutines, which viser runs one at a time on its own thread. All that they hand to the drawing
thread is a new `Wish`.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import viser

from nsss.capture import View
from nsss.channels import STOPS, Channel
from nsss.viewer.world import BrowserWorld, Eye, Pose, beside

CHANNELS: dict[str, Channel] = {
    "Colour": "rgb",
    "Depth": "depth",
    "Alpha": "alpha",
    "Tails (ν)": "nu",
    "Scoops alone": "scoops",
}
LEGENDS = {"alpha": ("0", "0.5", "1"), "nu": ("ν = 1", "4", "Gaussian"), "scoops": ("0", "0.25", "1")}
AXES = {
    "−y": (0, -1, 0),
    "+y": (0, 1, 0),
    "+z": (0, 0, 1),
    "−z": (0, 0, -1),
    "+x": (1, 0, 0),
    "−x": (-1, 0, 0),
}
STEPS = {"Previous": -1, "Go to": 0, "Next": 1}
STILL_THERE = 2e-3  # in the browser's units


class PhotoOverlay(NamedTuple):
    view: View
    share: float  # of the width, that the photo takes
    difference: bool


class Wish(NamedTuple):
    eye: Eye
    channel: Channel
    scoops: bool
    overlay: PhotoOverlay | None  # while the camera stands at a photo


def sendable(text: str) -> str:
    """A file's name need not be valid UTF-8, and a message must."""
    return text.encode(errors="backslashreplace").decode()


class Tab:
    def __init__(
        self, client: viser.ClientHandle, world: BrowserWorld, on_change: Callable[[], None]
    ) -> None:
        self.client, self._world, self._on_change = client, world, on_change
        self.wish: Wish | None = None
        self.moved_at = -np.inf
        self._visit: tuple[View, Pose] | None = None

        gui = client.gui
        self._channel = gui.add_dropdown("Show", list(CHANNELS))
        self._legend = gui.add_html("")
        self._scoops = gui.add_checkbox("Scoops", True, hint="Turn them off to see what they carve away.")
        if world.views:
            self._add_photo_controls()
        else:
            self._up = gui.add_dropdown("Up", ["Automatic", *AXES], hint="If the model lies on its side.")
            self._up.on_update(self._stand_up)
        for source in (client.camera, self._channel, self._scoops):
            source.on_update(self._changed)
        self._read()

    def show_legend(self, channel: Channel, depth_range: tuple[float, float] | None) -> None:
        labels = [f"{depth:.3g}" for depth in depth_range] if depth_range else LEGENDS.get(channel, ())
        stops = ",".join(f"#{stop}" for stop in STOPS.get(channel, ()))
        self._legend.content = (
            ""
            if not labels
            else (
                f'<div style="margin:0 .7em;height:.6em;background:linear-gradient(90deg,{stops})"></div>'
                '<div style="margin:0 1em .6em;font-size:.7em;display:flex;justify-content:space-between">'
                f"{''.join(f'<span>{label}</span>' for label in labels)}</div>"
            )
        )

    def _add_photo_controls(self) -> None:
        """Names go only into a drop-down list, which shows text as it is."""
        gui, world = self.client.gui, self._world
        label = " (assumed held out)" if world.split_assumed else " (held out)"
        names = [sendable(view.name) + label * (view in world.held_out) for view in world.views]
        home = [view.camera for view in world.views].index(world.home)
        with gui.add_folder("Photos"):
            self._photo = gui.add_dropdown("Photo", names, initial_value=names[home])
            steps = gui.add_button_group("Visit", list(STEPS))
            self._share = gui.add_slider("Divider", 0, 100, 1, 50, hint="The photo is on its left.")
            self._difference = gui.add_checkbox("Difference", False, hint="Photo against render, times 4.")
        for control in (self._photo, self._share, self._difference):
            control.on_update(self._go_to_photo)

        @steps.on_click
        async def _(_: Any) -> None:
            name = names[(names.index(self._photo.value) + STEPS[steps.value]) % len(names)]
            self._photo.value = name  # type: ignore[misc]  # viser's setter is there, but hidden from mypy
            await self._go_to_photo(None)

    async def _go_to_photo(self, _: Any) -> None:
        view, camera = self._world.views[self._photo.options.index(self._photo.value)], self.client.camera
        pose = self._world.pose_of(view.camera, max(camera.image_width, 1) / max(camera.image_height, 1))
        with self.client.atomic():
            camera.position, camera.look_at, camera.fov = pose
        self._visit = view, pose
        self._read()

    async def _stand_up(self, _: Any) -> None:
        """Look from the side at the same point, since the new axis may be the line of sight."""
        camera, framing = self.client.camera, self._world.framing
        up = np.array(AXES.get(self._up.value, framing.up), float)
        target, distance = camera.look_at, np.linalg.norm(camera.position - camera.look_at)
        with self.client.atomic():
            camera.position = target + distance * framing.level @ beside(up)
            camera.look_at, camera.up_direction = target, framing.level @ up
        self._read()

    async def _changed(self, _: Any) -> None:
        self._read()

    def _read(self) -> None:
        camera, overlay = self.client.camera, None
        eye = Eye(
            tuple(camera.position), tuple(camera.wxyz), camera.fov, camera.image_width, camera.image_height
        )
        if not eye.is_sound:
            return
        if self._visit and np.allclose(self._visit[1][:2], (camera.position, camera.look_at), 0, STILL_THERE):
            overlay = PhotoOverlay(self._visit[0], self._share.value / 100, self._difference.value)
            eye = eye._replace(position=(), wxyz=(), fov=0.0)  # the photo's own camera takes over
        elif self.wish and eye != self.wish.eye:
            self.moved_at = time.monotonic()
        self.wish = Wish(eye, CHANNELS[self._channel.value], self._scoops.value, overlay)
        self._on_change()
