"""What a tab is sent, through a real server."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from nsss.channels import Painter
from nsss.viewer import viewer as viewer_module
from nsss.viewer.comparison import SURROUND
from nsss.viewer.server import listen, serving, url_of
from nsss.viewer.viewer import Viewer
from nsss.viewer.world import ELEVATION, BrowserWorld
from tests.scenes import random_model, subset, tilted_camera
from tests.test_channels import moved
from tests.viewer.page import Page
from tests.viewer.test_world import eye_at

SIZE = 192, 144
JPEG = 3  # levels that it changes a picture by, on average


@contextmanager
def opened(model, world, device="cpu", size=SIZE):
    with listen("127.0.0.1", 0) as listener, serving(listener) as server:
        viewer = Viewer(server, world, device, "title")
        viewer.show(model)
        with Page(url_of(listener), size, viewer.draw) as page:
            yield page, viewer


def first_camera(world, size=SIZE):
    return world.camera_of(eye_at(world.pose_of(world.home), *size))


def blobs(camera):
    return random_model(camera.resized(48, 36), 40, sizes=(3, 6))


def test_it_shows_the_renderers_picture_on_either_device(device):
    model = blobs(tilted_camera())
    world = BrowserWorld.of_model(model)
    with opened(model, world, device, (96, 72)) as (page, _):
        expected = Painter(model)(first_camera(world, (96, 72)))
        assert expected.std() > 20
        page.shows(expected)
        assert not page.received("ThemeConfigurationMessage")[-1]["show_share_button"]


def test_each_channel_and_the_scoops_switch(toy):
    world = BrowserWorld.of_capture(toy)
    model, camera = blobs(world.home), first_camera(world)
    with opened(model, world) as (page, viewer):
        for label, channel in [("Depth", "depth"), ("Tails (ν)", "nu"), ("Scoops alone", "scoops")]:
            page.set("Show", label)
            page.shows(Painter(model, channel)(camera))
        page.set("Show", "Colour")
        page.set("Scoops", False)
        uncarved = Painter(subset(model, model.raw_opacities > 0))(camera)
        assert np.abs(uncarved.astype(int) - Painter(model)(camera)).mean() > 6
        page.shows(uncarved)
        assert len(viewer._painters) == 1


def test_small_frames_of_the_latest_camera_while_moving_and_a_full_one_at_rest(toy, monkeypatch):
    world = BrowserWorld.of_capture(toy)
    model, size = blobs(world.home), (960, 720)
    with opened(model, world, size=size) as (page, viewer):
        page.until(lambda: page.frames)
        monkeypatch.setattr(viewer_module, "REST_SECONDS", 1e3)
        page.idle = lambda: None
        for _ in range(20):
            page.orbit(0.02)
        (screen,) = viewer._screens.values()
        page.until(lambda: screen.tab.wish.eye.position == tuple(page.camera["position"]))
        camera, page.idle = world.camera_of(screen.tab.wish.eye), viewer.draw
        page.shows(Painter(model)(camera.shrunk(555)), within=JPEG)
        monkeypatch.setattr(viewer_module, "REST_SECONDS", 0)
        page.shows(Painter(model)(camera), within=JPEG)
        viewer.draw()
        page.listen(0.1)
        assert len(page.frames) == 3


def test_a_photo_is_compared_through_its_own_camera_until_the_camera_leaves(toy):
    world = BrowserWorld.of_capture(toy)
    model, view = blobs(toy.views[0].camera), toy.views[0]
    photo, render = view.photo().over(), Painter(model)(view.camera)

    def shows(picture):
        page.shows(np.pad(picture, ((0, 0), (12, 12), (0, 0)), constant_values=SURROUND), within=0)

    with opened(model, world, size=(200, 100)) as (page, _):
        page.until(lambda: page.frames)
        page.set("Photo", f"{view.name} (held out)")
        shows(np.hstack([photo[:, :24], np.full((36, 1, 3), 255), render[:, 25:]]))
        page.move()  # the browser's echo of the jump
        page.set("Divider", 100)
        shows(photo)
        page.set("Difference", True)
        shows(np.minimum(4 * np.abs(photo.astype(int) - render), 255))
        page.orbit(0.1)
        page.until(lambda: page.picture.shape == (100, 200, 3))


def test_a_photo_that_has_gone_is_reported_whatever_its_name(toy, tmp_path):
    view = toy.views[0]
    gone = replace(view, name="\udcff.jpg", file=replace(view.file, path=tmp_path / "\udcff.jpg"))
    world = BrowserWorld.of_capture(replace(toy, views=[gone, *toy.views[1:]]))
    with opened(blobs(view.camera), world) as (page, _):
        page.set("Photo", r"\udcff.jpg (held out)")
        page.until(lambda: page.received("NotificationShowMessage"))
        assert ".jpg: cannot be read" in page.received("NotificationShowMessage")[0]["props"]["body"]


@pytest.mark.parametrize(("scale", "origin"), [(1e-3, (0, 0, 0)), (1e3, (0, 0, 0)), (1, (5e5, 4e6, 90))])
def test_a_bare_model_looks_the_same_at_any_size_and_place(scale, origin):
    model = blobs(tilted_camera())
    other = replace(moved(model, tilted_camera(), scale, origin)[0], settings=model.settings)
    with opened(other, BrowserWorld.of_model(other)) as (page, _):
        page.shows(Painter(model)(first_camera(BrowserWorld.of_model(model))))


def test_a_bare_model_can_be_stood_on_another_axis():
    model = blobs(tilted_camera())
    world = BrowserWorld.of_model(model)
    with opened(model, world) as (page, viewer):
        page.set("Up", "+z")
        page.until(lambda: page.received("SetCameraUpDirectionMessage"))
        page.move()
        (screen,) = viewer._screens.values()
        heights = pytest.approx(np.array([0, -1, -ELEVATION]) / np.hypot(1, ELEVATION), abs=1e-6)
        page.until(lambda: world.camera_of(screen.tab.wish.eye).rotation[:, 2] == heights)
