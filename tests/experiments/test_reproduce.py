import numpy as np
import pandas as pd
import pytest
from PIL import Image

from napari_mosaic.experiments import published
from napari_mosaic.experiments.catalogue import EXPERIMENTS
from napari_mosaic.experiments.reproduce import reproduce
from napari_mosaic.experiments.study import Scale, decibels
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.simulation.scenes import sample_scene

SMALL = Scale(side=48, domes_per_side=4, runs=2)
ODD_NAME = "=a&b $_$"


def save(path, name="camera"):
    Image.fromarray(np.uint8(255 * sample_scene(name, (70, 90)))).convert("RGB").save(path)


def test_every_experiment_runs_on_a_users_folder(tmp_path):
    scenes, out, calls = tmp_path / "scenes", tmp_path / "new" / "out", []
    scenes.mkdir()
    save(scenes / f"{ODD_NAME}.JPG")
    for junk in ("notes.txt", "._hidden.png"):
        (scenes / junk).write_text("no image")
    written = reproduce([], scenes, out, lambda *call: calls.append(call), SMALL)

    assert written[0].name == "index.html"
    assert set(written) == set(out.iterdir())
    assert {path.stem for path in written[1:]} == set(EXPERIMENTS)
    assert [name for name, done, total in calls if done == total] == list(EXPERIMENTS)
    page = written[0].read_text("utf-8")
    assert all(path.name in page for path in written[1:])
    assert "a&amp;b" in page
    assert "a&b" not in page

    tables = {path.stem: pd.read_csv(path) for path in written if path.suffix == ".csv"}
    assert not tables["2012-fig2"]["scene"].str.startswith("=").any()
    assert 0 < tables["2012-fig2"]["PSNR (dB)"].argmax() < 4
    assert tables["2012-fig3"]["PSNR (dB)"].is_monotonic_increasing
    convergence = tables["2012-fig4"].iloc[0]
    assert convergence["last (px)"] < convergence["first ‖θ - θ*‖ (px)"]
    accuracy = tables["2012-tables4-5"]
    assert accuracy["PSNR, golden section (dB)"].is_monotonic_decreasing
    assert (accuracy["PSNR, golden section (dB)"] > accuracy["PSNR, Table 4's β (dB)"] - 0.05).all()
    assert tables["2014-fig3"]["F - F* at ε = 0.0001"].max() < 0.01
    assert tables["2014-table1"]["its standard deviation (dB)"].min() > 0


def test_one_experiment_runs_on_the_sample_scenes(tmp_path):
    written = reproduce(["2014-fig1"], None, tmp_path, scale=SMALL)
    assert [path.name for path in written] == ["index.html", "2014-fig1.png"]


def test_published_means_are_those_of_the_seven_pictures():
    mse = np.array([row for name, row in published.MSE_2012.items() if name != "factory"])
    means = np.vectorize(decibels)(mse).mean(0)
    np.testing.assert_allclose(means, [29.33, 25.62, 22.83, 20.27], atol=0.006)


def test_bad_requests_are_refused_before_anything_is_written(tmp_path):
    out = tmp_path / "out"
    with pytest.raises(MosaicError, match="2012-fig2"):
        reproduce(["2012-fig9"], None, out)
    with pytest.raises(MosaicError, match="no image"):
        reproduce([], tmp_path, out)
    with pytest.raises(MosaicError, match="absent"):
        reproduce([], tmp_path / "absent", out)
    (tmp_path / "broken.png").write_text("no image")
    with pytest.raises(MosaicError, match=r"broken\.png"):
        reproduce([], tmp_path, out)
    with pytest.raises(MosaicError, match="among the scenes"):
        reproduce([], tmp_path, tmp_path)
    assert not out.exists()
