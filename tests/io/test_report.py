import base64
import io
from dataclasses import replace
from html.parser import HTMLParser
from importlib.metadata import version

import numpy as np
import pytest
from PIL import Image, ImageColor

from napari_mosaic.analysis.colors import UNLIT_COLOR
from napari_mosaic.io import report
from napari_mosaic.io.reading import read
from napari_mosaic.io.report import write_report
from napari_mosaic.io.report_pictures import Scale, picture
from napari_mosaic.io.writing import write
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.tiling import square_tiling
from napari_mosaic.pipeline import restore
from napari_mosaic.restoration import FLAGS
from napari_mosaic.simulation.scenes import sample_scene
from napari_mosaic.simulation.simulator import simulate


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.elements if tag == name]


def pixels(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))))


def marked(url):
    return (pixels(url) == ImageColor.getrgb(UNLIT_COLOR)).all(-1)


@pytest.fixture(scope="module")
def run():
    """A scan of the left half of a field, with one shot excluded."""
    scene = sample_scene(shape=(60, 130))
    acquisition = simulate(scene, square_tiling((60, 60), 5), 7, 0.03, 0.3, seed=0)
    return acquisition, restore(acquisition, "tv", exclude=(7,))


def test_the_page_shows_the_restoration_and_needs_no_other_file(run, tmp_path):
    acquisition, result = run
    write_report(tmp_path / "run.html", *run)
    page = Page(tmp_path / "run.html")
    estimate, coverage, *close_ups = (image["src"] for image in page.all("img"))

    assert not result.lit.all()
    np.testing.assert_array_equal(marked(estimate), ~result.lit)
    assert np.corrcoef(pixels(estimate)[result.lit, 0], result.image[result.lit])[0, 1] > 0.99
    assert pixels(coverage).shape[:2] == acquisition.shape
    assert len(close_ups) == 3 * np.count_nonzero(result.columns["flag"])
    drawn = sorted((float(ring["cy"]), float(ring["cx"])) for ring in page.all("circle"))
    np.testing.assert_allclose(drawn, sorted(map(tuple, result.fitted.centers.round(1))), atol=0.1)
    assert {"id": "shot-7"} in page.all("tr")
    for text in (FLAGS["excluded"], version("napari-mosaic"), *result.calibration.findings):
        assert text in page.text
    for _, attributes in page.elements:
        assert attributes.get("src", "data:").startswith("data:")
        assert attributes.get("href", "#").startswith("#")


def test_users_text_stays_text(run, tmp_path):
    acquisition, result = run
    text = '<script>alert("é")<br> & {{ 7 * 7 }}'
    acquisition = replace(
        acquisition, source=text + "\udcff", notes=(text,), pixel_size=(1, 2), pixel_unit=text
    )
    result = replace(result, calibration=replace(result.calibration, findings=(text,)))
    write_report(tmp_path / "run.html", acquisition, result)
    page = Page(tmp_path / "run.html")
    assert not page.all("script") + page.all("br")
    assert page.text.count(text) == 6


def test_a_long_run_keeps_its_worst_shots_and_says_so(run, tmp_path, monkeypatch):
    acquisition, result = run
    monkeypatch.setattr(report, "MAX_RINGS", 10)
    monkeypatch.setattr(report, "MAX_LISTED", 2)
    flags = np.where(np.arange(25) < 3, "outlier", "")
    chi2 = np.r_[5, np.nan, 9, np.ones(22)]
    result = replace(result, columns=result.columns | {"flag": flags, "chi2": chi2})
    write_report(tmp_path / "run.html", acquisition, result)
    page = Page(tmp_path / "run.html")
    assert len(page.all("circle")) == 10
    assert [row["id"] for row in page.all("tr") if row] == ["shot-2", "shot-0"]
    assert "10 worst of 25" in page.text
    assert "2 worst of 3" in page.text


def test_one_unlit_pixel_survives_reduction():
    unlit = np.zeros((31, 100), bool)
    unlit[30, 57] = True
    url = picture(np.zeros(unlit.shape), Scale("gray", 0, 0), unlit, side=10)
    assert np.argwhere(marked(url)).tolist() == [[3, 5]]


def test_refusals_leave_files_as_they_were(run, tmp_path):
    acquisition, result = run
    stack, link, page = tmp_path / "run.tif", tmp_path / "link.html", tmp_path / "old.html"
    write(stack, acquisition)
    link.hardlink_to(stack)
    page.write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    other = simulate(np.ones((20, 20)), seed=0)
    for path, source, cause in [
        (link, read(stack), "is an input"),
        (tmp_path / "run.csv", read(stack), "is an input"),
        (stack, acquisition, "must end in .html"),
        (page, other, "another acquisition"),
        (tmp_path / "missing" / "run.html", acquisition, "missing"),
    ]:
        with pytest.raises(MosaicError, match=cause):
            write_report(path, source, result)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
