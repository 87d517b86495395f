"""`nsss view` and `nsss fit --view`, once in a real browser."""

import io
import re
import shutil
import signal
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import nsss
from nsss import extras
from nsss.channels import Painter
from nsss.viewer.server import listen
from nsss.viewer.world import BrowserWorld
from tests.cli.commands import QUICK, refusal, start, succeed
from tests.scenes import random_model, subset, tilted_camera
from tests.train.runs import write_floor
from tests.viewer.page import Page
from tests.viewer.test_viewer import SIZE, first_camera

NAME = "b<i>{1+1}*b*&amp;.png"
MODEL = random_model(tilted_camera(), sizes=(3, 6))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("view")
    data = write_floor(folder / "floor")
    poses = data / "sparse/0/images.txt"
    (data / "images/b.png").rename(data / "images" / NAME)
    poses.write_text(poses.read_text().replace("b.png", NAME))
    succeed("fit", data, "-o", folder / "run", *QUICK)
    return folder / "run"


@contextmanager
def viewing(*arguments):
    with start("view", *arguments, "--port", 0, "--device", "cpu") as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline().decode())[0]
        finally:
            process.send_signal(signal.SIGINT)
            output, errors = process.communicate()
    assert process.returncode == 0 and not output and b"Traceback" not in errors


@pytest.mark.parametrize(("name", "format"), [("a.ply", "3dgs"), ("a.spz", "spz"), ("a.splat", "splat")])
def test_a_gaussian_file_opens_without_a_capture(tmp_path, name, format):
    MODEL.save(path := tmp_path / name, format)
    model = nsss.load(path)
    with viewing(path) as url, Page(url, SIZE) as page:
        page.shows(Painter(model)(first_camera(BrowserWorld.of_model(model))))


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")
def test_in_a_browser(run):
    capture, model, size = nsss.read_capture(run.parent / "floor"), nsss.load(run), (800, 480)
    world, left = BrowserWorld.of_capture(capture), np.s_[10:470, 90:390]  # clear of the panel

    def error(expected):
        # viser's notice about software WebGL covers more or less of the picture, by the installed fonts.
        shot = page.screenshot(style="[role=alert] { visibility: hidden !important }")
        screen = np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"))
        return np.abs(screen[left].astype(int) - expected[left]).mean()

    def shows(expected):
        assert any(error(expected) < 4 or page.wait_for_timeout(300) for _ in range(100))

    with viewing(run) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        page, requests = browser.new_page(viewport={"width": size[0], "height": size[1]}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        shows(Painter(model)(first_camera(world, size)))

        page.get_by_label("Show", exact=True).first.click()
        page.get_by_role("option", name="Depth").click()
        shows(Painter(model, "depth")(first_camera(world, size)))

        page.get_by_label("Photo", exact=True).first.click()
        assert page.get_by_role("option").nth(1).inner_text() == NAME
        page.get_by_role("option").first.click()
        photo = Image.fromarray(capture.views[0].photo().over()).resize((640, 480), Image.Resampling.BILINEAR)
        shows(visited := np.pad(photo, ((0, 0), (80, 80), (0, 0))))

        page.mouse.move(200, 300)
        page.mouse.down()
        page.mouse.move(240, 280, steps=2)
        page.mouse.up()
        assert any(error(visited) > 20 or page.wait_for_timeout(300) for _ in range(100))
        assert all(address.startswith((url, "blob:", "data:")) for address in requests)


def test_fit_with_a_viewer_writes_the_same_model(run, tmp_path):
    result = succeed("fit", run.parent / "floor", "-o", tmp_path / "run", *QUICK, "--view", "--port", 0)
    assert "Viewer   http://127.0.0.1:" in result.stderr and "viser" not in result.output
    assert (tmp_path / "run/model.ply").read_bytes() == (run / "model.ply").read_bytes()


def test_a_port_in_use_is_refused_before_any_work(run, tmp_path):
    with listen("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        for line in [("view", run), ("fit", run.parent / "floor", "-o", tmp_path / "run", "--view")]:
            assert f"Port {port} on 127.0.0.1 is in use" in refusal(*line, "--port", port)
    assert not (tmp_path / "run").exists()


def test_an_empty_model_and_a_wrong_capture_are_refused(run, tmp_path):
    subset(MODEL, slice(0)).save(path := tmp_path / "empty.ply")
    assert "no components" in refusal("view", path, "--port", 0)
    assert "nowhere" in refusal("view", run, "--data", tmp_path / "nowhere", "--port", 0)


def test_the_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(extras.MODULES, "viewer", ["no_such_module"])
    assert 'pip install ".[viewer]"' in refusal("view", run)
