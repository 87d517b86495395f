"""A run's report.html, read as a browser would."""

import base64
import io
import json
import os
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import nsss
from nsss.channels import to_8_bit
from nsss.evaluate.gallery import ERROR_COLOURS, MAX_SIDE, MAX_VIEWS, Gallery
from nsss.evaluate.report import MAX_LISTED_VIEWS, Run, report_page
from nsss.evaluate.scores import Scores, ViewScore
from nsss.photo import Photo
from nsss.runs.log import read_log
from tests.train.runs import as_bytes, contents, fit, no_space, stop


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.texts = source, [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    @property
    def text(self):
        return " ".join("".join(self.texts).split())

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]

    def pictures(self):
        files = (io.BytesIO(base64.b64decode(image["src"].partition(",")[2])) for image in self.all("img"))
        return [np.asarray(Image.open(file)).astype(int) for file in files]


def page_of(folder):
    return Page((folder / "report.html").read_text(encoding="utf-8"))


def page_about(floor, views, name="scene"):
    model, gallery, grey = fit(floor, steps=1), Gallery(), np.full((4, 4, 3), 128, np.uint8)
    for view in views:
        gallery.offer(view, grey, Photo.of(grey))
    run = Run(name, 1, 1.0, True, {"coarse_stop": 0}, {"loss": [], "test_psnr": [], "components": []})
    return Page(report_page(run, model, Scores(20, 0.5, len(model), views), gallery))


def test_it_shows_the_scores_curves_pictures_histograms_and_settings(floor, tmp_path):
    stop(floor, tmp_path, 30, seed=7)
    assert not (tmp_path / "report.html").exists()
    model = fit(floor, output=tmp_path, resume=True)
    page, metrics = page_of(tmp_path), json.loads((tmp_path / "metrics.json").read_text())
    assert f"PSNR{metrics['psnr']:.2f} dB SSIM{metrics['ssim']:.4f} Components{len(model)}" in page.text
    assert "1 held-out view." in page.text and "seed7 " in page.text and "scooptrue" in page.text

    loss, psnr, components = (line["points"].split() for line in page.all("polyline"))
    assert (len(loss), len(psnr), len(components)) == (5, 3, 5)  # steps 1, 20, 31, 40 and 60
    counts = list(map(int, re.findall(r"<title>(\d+)<", page.source)))
    assert sum(counts[:40]) == sum(counts[40:]) == len(model)
    assert sum(counts[40:60]) == np.count_nonzero(model.opacities < 0)

    (photo, render, _), (view,) = page.pictures(), floor.test
    assert np.abs(photo - view.photo().over()).mean() < 4
    assert np.abs(render - to_8_bit(nsss.render(model, view.camera))).mean() < 4
    assert not np.array_equal(photo, render)


def test_it_loads_nothing_runs_nothing_and_names_no_place(floor, tmp_path):
    fit(floor, steps=1).save(tmp_path / "start.ply")
    fit(floor, output=tmp_path / "run", init=tmp_path / "start.ply", steps=1)
    page = page_of(tmp_path / "run")
    links = [
        value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")
    ]
    assert len(links) == 4 and all(link.startswith("data:") for link in links)
    assert not page.all("script") and "url(" not in page.source
    assert floor.root.name in page.text
    assert floor.root.parent.name not in page.text and tmp_path.name not in page.text


def test_without_held_out_views_or_tails_it_says_so(floor, tmp_path, device):
    fit(floor, output=tmp_path, holdout=0, kernel="gaussian", steps=1, components=16, device=device)
    page = page_of(tmp_path)
    assert all(words in page.text for words in ["3 training views", "No view was held out", "has no ν"])
    assert len(page.all("img")) == 9


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("</title><script>alert(1)</script>.png", None),
        ("\"'><img src=x onerror=alert(1)>&amp;{{ 1 }}.png", None),
        ("left/庭 é.png", None),
        ("caf\udce9\n\u202e.png", r"caf\udce9\n\u202e.png"),
        ("../../home/ada/a.png", "…/a.png"),
        ("D:/Users/ada/a.png", "…/a.png"),
    ],
)
def test_names_appear_as_text(floor, name, shown):
    page = page_about(floor, [ViewScore(name, 20, 0.5)], name)
    assert page.texts.count(shown or name) == 3  # the heading, the caption and the table
    assert (len(page.all("img")), page.all("script")) == (3, [])


def test_of_thousands_of_views_the_worst_come_first_and_the_page_stays_small(floor):
    ranks = np.random.default_rng(0).permutation(3000).tolist()
    page = page_about(floor, [ViewScore(f"{rank}.png", 10 + rank / 100, 0.5) for rank in ranks])
    shown = [text for text in page.texts if text.endswith(".png")]
    assert shown == [f"{rank}.png" for rank in [*range(MAX_VIEWS), *range(MAX_LISTED_VIEWS)]]


def test_large_pictures_shrink_fine_errors_survive_and_masked_pixels_are_black():
    colour, mask = np.full((4, 2 * MAX_SIDE, 3), 128, np.uint8), np.ones((4, 2 * MAX_SIDE), bool)
    render, gallery = colour.copy(), Gallery()
    render[::2], render[1::2], mask[:, :2] = 128 + 32, 128 - 32, False
    gallery.offer(ViewScore("", 0, 0), render, Photo.of(colour, mask=mask))
    photo, drawn, error = (np.asarray(picture.convert("RGB")) for picture in gallery.exhibits[0][1:])
    assert photo.shape == (2, MAX_SIDE, 3) and np.array_equal(photo, drawn) and not drawn[:, 0].any()
    assert (error[:, 1:] == ERROR_COLOURS[2]).all() and (error[:, 0] == ERROR_COLOURS[0]).all()


def test_it_is_written_before_the_run_counts_as_finished(floor, tmp_path, monkeypatch):
    listings = []
    monkeypatch.setattr(os, "fsync", lambda _: listings.append(set(contents(tmp_path))))
    fit(floor, output=tmp_path, steps=1)
    assert listings[-1] & {"report.html", "metrics.json"} == {"report.html"}


@pytest.mark.parametrize("fault", [no_space, lambda *_: [][0]])
def test_a_report_that_fails_costs_a_warning_and_resume_writes_it(floor, tmp_path, caplog, fault):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nsss.runs.scorer.report_page", fault)
        model = fit(floor, output=tmp_path, steps=2)
    assert "report.html was not written" in caplog.text
    assert (tmp_path / "metrics.json").exists() and not list(tmp_path.glob("*report*"))
    assert as_bytes(fit(floor, output=tmp_path, steps=2, resume=True)) == as_bytes(model)
    assert page_of(tmp_path).all("img")


def test_a_log_that_is_damaged_or_gone_gives_what_it_has(tmp_path):
    log = tmp_path / "log.csv"
    assert read_log(log, ["loss"]) == {"loss": []}
    log.write_bytes(b"\xef\xbb\xbfstep,loss,test_psnr\r\n1,0.5,\r\n2,nan,20\r\n\xff,1,1\r\n4")
    assert read_log(log, ["loss", "test_psnr", "other"]) == {
        "loss": [(1, 0.5)],
        "test_psnr": [(2, 20)],
        "other": [],
    }
