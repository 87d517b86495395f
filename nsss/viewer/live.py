"""Watch a model while it trains.

Frames are drawn between two steps, on the training thread and from a copy of the model. So they change no
result, count as no training time, and never compete with a step for the cores.
"""

import logging
import signal
import time
from typing import Any

import viser

from nsss.runs.signals import deferred_signals
from nsss.train.trainer import Progress
from nsss.viewer.viewer import Viewer

REFRESH_SECONDS = 0.5  # between two copies of the model, at least
MAX_SHARE = 0.1  # of the run's time, for copying and drawing while the camera rests

logger = logging.getLogger(__name__)


class LiveView:
    """The trainer's `on_step`."""

    def __init__(self, server: viser.ViserServer, viewer: Viewer) -> None:
        self._viewer = viewer
        self._paused = self._broken = False
        self._next_refresh = 0.0
        self._status = server.gui.add_markdown("Loading the photos…", order=-2)
        button = server.gui.add_button("Pause", order=-1)

        @button.on_click
        async def _(_: Any) -> None:
            self._paused = not self._paused
            button.label = "Resume" if self._paused else "Pause"

    def __call__(self, progress: Progress) -> None:
        if self._broken:
            return
        try:
            if self._viewer.watched or self._paused:
                self._attend(progress)
            else:
                self._viewer.forget()
                self._next_refresh = 0.0
        except Exception as error:  # such as no memory for the copy: the run matters more than the view
            self._broken = True
            self._viewer.forget()
            self._status.content = "The viewer has stopped, and training goes on."
            logger.warning("The viewer has stopped, and training goes on: %r", error)

    def _attend(self, progress: Progress) -> None:
        """Draw, and go on drawing while the run is paused or a camera moves."""
        viewer, paused, last = self._viewer, self._paused, progress.step == progress.steps
        with deferred_signals() as signals:  # the trainer's own list of them is out of reach
            if paused or last or time.monotonic() >= self._next_refresh:
                self._refresh(progress)
            if paused and not last:
                logger.info("Paused after step %s, from the viewer.", f"{progress.step:,}")
            viewer.draw()
            while not (signals or last) and self._paused == paused and (paused or viewer.moving):
                viewer.wait()
                viewer.draw()
        for number in signals:
            signal.raise_signal(number)

    def _refresh(self, progress: Progress) -> None:
        started = time.monotonic()
        self._status.content = (
            f"Step {progress.step:,} of {progress.steps:,}, loss {progress.loss:.4f}  \n"
            f"{progress.components:,} components"
        )
        self._viewer.show(progress.model())
        self._viewer.draw()
        now = time.monotonic()
        self._next_refresh = now + max(REFRESH_SECONDS, (now - started) / MAX_SHARE)
