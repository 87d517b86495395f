"""Training with a viewer attached."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import pytest

from nsss.channels import Painter
from nsss.runs.signals import Stopped
from nsss.viewer import live
from nsss.viewer.live import LiveView
from nsss.viewer.server import listen, serving, url_of
from nsss.viewer.viewer import Viewer
from nsss.viewer.world import BrowserWorld
from tests.train.runs import as_bytes, fit
from tests.viewer.page import Page
from tests.viewer.test_viewer import SIZE, first_camera


@pytest.fixture
def session(floor):
    with listen("127.0.0.1", 0) as listener, serving(listener) as server:
        viewer = Viewer(server, BrowserWorld.of_capture(floor), "cpu", "floor")
        yield LiveView(server, viewer), viewer, url_of(listener)


def paused_page(url):
    page = Page(url, SIZE)
    page.set("Pause", True)
    page.until(lambda: any(m["updates"].get("label") == "Resume" for m in page.received("GuiUpdateMessage")))
    return page


def test_with_nobody_there_the_model_is_never_copied(session, floor):
    watch, copy = session[0], Mock()
    fit(floor, lambda progress: watch(replace(progress, model=copy)), steps=10)
    assert not copy.called


def test_watching_and_pausing_change_no_byte(session, floor, monkeypatch):
    watch, _, url = session
    monkeypatch.setattr(live, "REFRESH_SECONDS", 0)
    monkeypatch.setattr(live, "MAX_SHARE", 1e9)  # a frame after every step
    steps, threads = [], set()

    def on_step(progress):
        steps.append(progress.step)
        watch(replace(progress, model=lambda: threads.add(threading.get_ident()) or progress.model()))

    def look_around(page):
        try:
            page.until(lambda: page.frames)
            page.set("Show", "Depth")
            page.until(lambda: len(page.frames) > 1)
            page.set("Show", "Colour")
            return list(steps)
        finally:
            page.set("Pause", True)

    with paused_page(url) as page, ThreadPoolExecutor() as pool:
        steps_while_paused = pool.submit(look_around, page)
        model = fit(floor, on_step)
        assert steps_while_paused.result() == [1]
        page.shows(Painter(model)(first_camera(BrowserWorld.of_capture(floor))))
    assert threads == {threading.get_ident()}
    assert as_bytes(model) == as_bytes(fit(floor))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_paused_run_with_a_checkpoint(session, floor, tmp_path, monkeypatch, number):
    watch, viewer, url = session
    monkeypatch.setattr(viewer, "wait", lambda: signal.raise_signal(number))
    with paused_page(url), pytest.raises(Stopped, match="after step 2,") as caught:
        fit(floor, watch, output=tmp_path / "run")
    assert caught.value.signal_number == number and (tmp_path / "run/checkpoint.npz").exists()


def test_a_viewer_without_memory_does_not_end_the_run(session, floor, caplog):
    watch, _, url = session
    with paused_page(url):
        model = fit(floor, lambda progress: watch(replace(progress, model=Mock(side_effect=MemoryError))))
    assert caplog.text.count("training goes on") == 1
    assert as_bytes(model) == as_bytes(fit(floor))
