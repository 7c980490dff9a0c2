import base64
import io
import re
from dataclasses import replace
from html.parser import HTMLParser
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageColor
from scipy.ndimage import find_objects, label

from napari_mosaic.analysis.colors import UNLIT_COLOR
from napari_mosaic.analysis.coverage import restored_coverage
from napari_mosaic.analysis.units import pixel_sizes
from napari_mosaic.io import report
from napari_mosaic.io.measurement_table import write_measurements
from napari_mosaic.io.mosaic_file import read_mosaic
from napari_mosaic.io.picture_file import write_picture
from napari_mosaic.io.reading import read
from napari_mosaic.io.report import write_report
from napari_mosaic.io.report_pictures import Scale, picture, scale_bar
from napari_mosaic.io.writing import write
from napari_mosaic.model.bench import Laser
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.marks import Mark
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
    url = picture(np.zeros(unlit.shape), Scale("gray", 0, 0), {UNLIT_COLOR: unlit}, side=10)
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


def test_doubts_come_first_and_shots_go_by_their_files(run, tmp_path):
    acquisition, result = run
    named = replace(acquisition, shot_names=[f"T07_{k + 1:04}.tif" for k in range(25)])
    write_report(tmp_path / "run.html", named, result := replace(result, doubts=()))
    text = Page(tmp_path / "run.html").text
    assert "no reason for doubt" in text and "7 (T07_0008.tif)" in text
    assert "Cn² needs your optics" in text

    optics = {"pixel_angle": 4e-5, "distance": 900, "wavelength": 1e-6, "divergence": 6e-4}
    doubt = "The <rows> are banded."
    write_report(tmp_path / "run.html", replace(named, **optics), replace(result, doubts=(doubt,)))
    text = Page(tmp_path / "run.html").text
    assert text.index(doubt) < text.index("shots used") and "no reason for doubt" not in text
    assert "Cn² ≤ (" in text and "40 µrad, or 0.036 m" in text


def test_coverage_is_the_light_and_metered_jitter_is_jitter(tmp_path):
    scene = np.where(np.arange(96) < 48, 0.1, 0.9) * np.ones((96, 1))
    laser = Laser(jitter=0.1, metered=True, speckle=0.2, grain=1)
    acquisition = simulate(scene, radius=8, sigma=0.01, seed=0, laser=laser)
    result, domes = restore(acquisition, "tv"), acquisition.truth.domes
    light = np.sqrt(sum(domes.light(k, (0, 0), scene.shape) ** 2 for k in range(len(domes))))
    np.testing.assert_allclose(restored_coverage(result, acquisition), light, atol=0.15)
    write_report(tmp_path / "run.html", acquisition, result)
    jitter = re.search(r"jitter([\d.]+) % \(metered\)", Page(tmp_path / "run.html").text)
    assert float(jitter[1]) == pytest.approx(100 * domes.gains.std(), rel=0.15)


def test_a_picture_keeps_its_pixels_and_its_scale_bar_is_true(run, tmp_path):
    acquisition, result = run
    odd = replace(acquisition, pixel_angle=1e-4, title="$\\unknown$ 試験 " * 30)
    image = np.zeros_like(result.image)
    image[5:15, 10:30] = 0.4
    plain = replace(result, image=image, lit=np.ones_like(result.lit), doubts=("A $doubt$.",))
    write_picture(tmp_path / "run.png", odd, plain, Scale("gray", 0, 1))
    drawn = np.asarray(Image.open(tmp_path / "run.png"))[..., 0]
    frame = max(find_objects(label(drawn < 128)[0]), key=lambda box: drawn[box].size)
    field = drawn[frame]
    zoom = field.shape[1] / 130
    assert zoom == field.shape[0] / 60 and (field[: int(30 * zoom)] == 102).sum() == 200 * zoom**2
    assert scale_bar(130, pixel_sizes(odd, result)[-1]) == (pytest.approx(20 / 130), "2 mrad")
    assert (field == 255).sum(1).max() == pytest.approx(20 * zoom, abs=2)


def test_marks_and_optics_are_saved_and_names_are_no_formulas(run, tmp_path):
    acquisition, result = run
    marks = (Mark("=1+1", "profile", "path", [(5, 5), (5, 35), (45, 35)], 3),)
    write(tmp_path / "run.mosaic", replace(acquisition, marks=marks, pixel_angle=1e-5), result)
    saved, result, _ = read_mosaic(tmp_path / "run.mosaic")
    assert saved.marks == marks
    write_measurements(tmp_path / "m.csv", saved, result)
    table = pd.read_csv(tmp_path / "m.csv")
    assert set(table.mark) == {"'=1+1"} and (table.quantity == "counts").sum() == 71
    lengths = table[table.quantity == "length"]
    assert dict(zip(lengths.unit, lengths.value, strict=True)) == pytest.approx(
        {"px": 70, "µrad": 700}
    )
