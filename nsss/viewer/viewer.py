"""Draw what each tab wishes to see. Nothing is queued: a frame always answers the latest wish."""

import threading
import time
from dataclasses import dataclass, field, replace

import numpy as np
import viser

from nsss.channels import Channel, Painter
from nsss.errors import NsssError
from nsss.model import Mixture
from nsss.runs.signals import deferred_signals
from nsss.viewer import comparison
from nsss.viewer.pacing import MOST_PIXELS, Pacer, within
from nsss.viewer.tab import PhotoOverlay, Tab, Wish, sendable
from nsss.viewer.world import BrowserWorld

REST_SECONDS = 0.2  # without a move, after which the camera counts as resting
MOVING_QUALITY, RESTING_QUALITY = 75, 95  # JPEG's
LOSSLESS_PIXELS = 250_000  # a resting frame this small is soon encoded, and may be shown magnified


@dataclass
class _Screen:
    """What the drawing thread remembers of a tab."""

    tab: Tab
    shown: Wish | None = None
    finished: bool = False  # it has the full frame of that wish, and of the present model
    depth_range: tuple[float, float] | None = None
    pacer: Pacer = field(default_factory=Pacer)


class Viewer:
    """It has no thread of its own: whoever has the model calls `draw`, again and again."""

    def __init__(self, server: viser.ViserServer, world: BrowserWorld, device: str, title: str) -> None:
        self._world, self._device = world, device
        self._model: Mixture | None = None
        self._painters: dict[tuple[Channel, bool], Painter] = {}
        self._screens: dict[int, _Screen] = {}
        self._changed = threading.Event()

        server.gui.set_panel_label(sendable(title))
        server.scene.configure_default_lights(enabled=False)
        server.scene.configure_environment_map(None)
        start = server.initial_camera
        start.position, start.look_at, start.fov = world.pose_of(world.home)

        @server.on_client_connect
        async def _(client: viser.ClientHandle) -> None:
            self._screens[client.client_id] = _Screen(Tab(client, world, self._changed.set))

        @server.on_client_disconnect
        async def _(client: viser.ClientHandle) -> None:
            self._screens.pop(client.client_id, None)

    @property
    def watched(self) -> bool:
        return bool(self._screens)

    @property
    def moving(self) -> bool:
        return any(_is_moving(screen.tab) for screen in list(self._screens.values()))

    def show(self, model: Mixture) -> None:
        self._model = self._world.fitted(model)
        self._painters.clear()
        for screen in list(self._screens.values()):
            screen.finished = False

    def forget(self) -> None:
        """Give back the model's memory. `show` must come before the next `draw`."""
        self._model, self._painters = None, {}

    def warm_up(self) -> None:
        """Load the kernels while the user is still opening the page."""
        self._painter("rgb", True)(self._world.home.shrunk(32))

    def run(self) -> None:
        """Until Ctrl-C, or another signal to end."""
        with deferred_signals() as signals:
            while not signals:
                self.draw()
                self.wait()

    def wait(self) -> None:
        """Until a wish changes, or a camera may have come to rest."""
        self._changed.wait(REST_SECONDS / 4)

    def draw(self) -> None:
        """At most one frame for each tab."""
        self._changed.clear()
        for screen in list(self._screens.values()):
            wish, moving = screen.tab.wish, _is_moving(screen.tab)
            if wish and (wish != screen.shown or not (screen.finished or moving)):
                self._send(screen, wish, quick=moving and not wish.overlay)

    def _send(self, screen: _Screen, wish: Wish, quick: bool) -> None:
        painter, client = self._painter(wish.channel, wish.scoops), screen.tab.client
        painter.depth_range = screen.depth_range if wish.channel == "depth" else None
        started = time.perf_counter()
        if wish.overlay:
            picture = self._compared(painter, wish.overlay, wish, client)
        else:
            allowed = screen.pacer.pixels if quick else MOST_PIXELS
            picture = painter(within(self._world.camera_of(wish.eye), allowed))
        pixels = picture.size // 3
        screen.shown, screen.finished, screen.depth_range = wish, not quick, painter.depth_range
        if client.client_id in self._screens:
            lossless = not quick and pixels <= LOSSLESS_PIXELS
            quality = MOVING_QUALITY if quick else RESTING_QUALITY
            client.scene.set_background_image(picture, "png" if lossless else "jpeg", jpeg_quality=quality)
            screen.tab.show_legend(wish.channel, screen.depth_range)
            client.flush()
        if quick:
            screen.pacer.note(pixels, time.perf_counter() - started)

    def _compared(
        self, painter: Painter, asked: PhotoOverlay, wish: Wish, client: viser.ClientHandle
    ) -> np.ndarray:
        assert self._model is not None
        size = wish.eye.width, wish.eye.height
        try:
            view, photo, mask = comparison.photo_in(asked.view, *size, self._model.settings.background)
        except (NsssError, OSError) as error:
            client.add_notification("The photo cannot be shown", sendable(str(error)), auto_close_seconds=5)
            return comparison.surrounded(painter(asked.view.camera.shrunk(max(size))), *size)
        render = painter(view.camera)
        if asked.difference and wish.channel == "rgb":
            return comparison.surrounded(comparison.difference(photo, render, mask), *size)
        return comparison.surrounded(comparison.divided(photo, render, asked.share), *size)

    def _painter(self, channel: Channel, scoops: bool) -> Painter:
        """Each holds a copy of the model, so only those in use are kept."""
        if (channel, scoops) not in self._painters:
            wishes = [screen.tab.wish for screen in list(self._screens.values())]
            wanted = {(wish.channel, wish.scoops) for wish in wishes if wish}
            self._painters = {key: painter for key, painter in self._painters.items() if key in wanted}
            model = self._model
            assert model is not None
            if not scoops:
                model = replace(model, raw_opacities=model.raw_opacities.clip(0, None))
            self._painters[channel, scoops] = Painter(model, channel, self._device)
        return self._painters[channel, scoops]


def _is_moving(tab: Tab) -> bool:
    return time.monotonic() - tab.moved_at < REST_SECONDS
