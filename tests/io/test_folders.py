import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_mosaic import MosaicError, read
from napari_mosaic.io.reading import input_files
from napari_mosaic.io.sources import group_paths, is_data_file


def test_frames_are_in_natural_order(tmp_path):
    for number in range(1, 13):
        tifffile.imwrite(tmp_path / f"{number}.tif", np.full((4, 5), number, np.uint8))
    for source in (tmp_path, sorted(map(str, tmp_path.iterdir()))):
        assert read(source).shots[:, 0, 0].tolist() == list(range(1, 13))


def test_hidden_files_are_passed_over_in_silence(folder, frames):
    for name in ("Thumbs.db", ".DS_Store", "._shot1.tif", "~$shots.csv"):
        (folder / name).write_bytes(b"\0\5\26\7")
    for source in (folder, list(folder.iterdir())):
        np.testing.assert_array_equal(read(source).shots, frames)
        assert read(source).notes == ()


def test_an_instruments_other_files_are_skipped_with_a_note(folder, frames):
    (folder / "log.csv").write_text("time,temperature\n1,20.5\n")
    (folder / "settings.xml").write_text("<settings/>")
    for source in (folder, list(folder.iterdir())):
        acquisition = read(source)
        np.testing.assert_array_equal(acquisition.shots, frames)
        log, settings = acquisition.notes
        assert log.startswith("Skipped log.csv: no column") and "settings.xml: not a" in settings


def test_a_folders_only_table_is_its_shot_table_unless_it_is_a_log(folder):
    (folder / "stage.csv").write_text("x,y\n" + "1,2\n" * 40)
    (folder / "bare.csv").write_text("1,2\n3,4\n")
    assert read(folder).centers is None and "40 rows for 5 frames" in read(folder).notes[1]
    (folder / "T07 log.csv").write_text("x,y\n" + "3,4\n" * 5)
    assert read(folder).centers[0].tolist() == [4, 3]
    shutil.copy(folder / "T07 log.csv", folder / "plan.csv")
    with pytest.raises(MosaicError, match=r"plan\.csv, T07 log\.csv could each be"):
        read(folder)
    assert read(folder, table=folder / "plan.csv").centers is not None


def test_previews_and_strays_are_no_shots(folder, frames):
    tifffile.imwrite(folder / "overview.tif", frames[0])
    tifffile.imwrite(folder / "psf2.tif", frames[0, :3, :3])
    np.save(folder / "times.npy", np.arange(5))
    for name in ("shot1.png", "shot2.jpg", "setup.bmp"):
        Image.new("L", (12, 10)).save(folder / name)
    acquisition = read(folder)
    np.testing.assert_array_equal(acquisition.shots, frames)
    assert "overview.tif, psf2.tif, setup.bmp, shot1.png" in acquisition.notes[0]
    assert acquisition.shot_names == tuple(f"shot{k}.tif" for k in range(1, 6))


@pytest.mark.parametrize("odd", [np.zeros((9, 12), "u2"), np.zeros((10, 12), "u1"), None])
@pytest.mark.parametrize("name", ["shot1.tif", "shot4.tif"])
def test_an_odd_or_damaged_frame_is_named(folder, odd, name):
    if odd is None:
        (folder / name).write_bytes((folder / name).read_bytes()[:300])
    else:
        tifffile.imwrite(folder / name, odd)
    with pytest.raises(MosaicError, match=f"{name}: "):
        read(folder)


def test_a_damaged_stack_is_not_passed_over_for_its_preview(run):
    run.write_bytes(run.read_bytes()[:500])
    Image.new("L", (12, 10)).save(run.with_name("preview.png"))
    with pytest.raises(MosaicError, match=r"run\.tif.*truncated"):
        read(run.parent)


def test_dark_and_flat_frames_are_no_shots(folder, frames):
    for name, level in (("dark_1", 99), ("dark_2", 101), ("FlatField", 98 + frames[0])):
        tifffile.imwrite(folder / f"{name}.tif", np.full((10, 12), level, np.uint16))
    acquisition = read(folder)
    np.testing.assert_array_equal(acquisition.shots, frames)
    assert (acquisition.dark == 100).all()
    np.testing.assert_array_equal(acquisition.flat, frames[0] - 2.0)
    assert set(input_files(acquisition)) == set(folder.iterdir())


def test_unsigned_counts_below_the_dark_frame_do_not_wrap(tmp_path):
    for name, level in (("shot", 98), ("dark", 100)):
        tifffile.imwrite(tmp_path / f"{name}.tif", np.full((4, 5), level, np.uint16))
    acquisition = read(tmp_path)
    assert (acquisition.frame(0) - acquisition.dark == -2).all()


def test_shots_of_a_dark_room_stay_shots(folder, frames):
    for path in list(folder.iterdir()):
        path.rename(folder / f"dark_room_{path.name}")
    tifffile.imwrite(folder / "dark.tif", frames[0])
    acquisition = read(folder)
    np.testing.assert_array_equal(acquisition.shots, frames)
    np.testing.assert_array_equal(acquisition.dark, frames[0])


def test_a_stack_and_its_table_are_found_from_either(run, frames):
    table = run.with_suffix(".csv")
    for source in (run, table, [table, run], run.parent):
        acquisition = read(source)
        np.testing.assert_array_equal(acquisition.shots, frames)
        assert acquisition.centers[2].tolist() == [2.5, 4] and acquisition.radius == 3
        assert input_files(acquisition) == (run, table) and acquisition.source == str(run)


def test_a_table_of_any_name_can_be_given(run):
    plan = run.with_suffix(".csv").rename(run.with_name("plan.csv"))
    assert read(run).radius is None
    assert read([run, plan]).radius == 3


def test_a_folders_table_serves_whatever_it_fits(folder):
    (folder / "Shots.CSV").write_text("energy\n1\n2\n3\n4\n5\n")
    files = sorted(folder.glob("*.tif"))
    for source in (folder, folder / "Shots.CSV", files):
        assert read(source).energies.tolist() == [1, 2, 3, 4, 5]
    assert read(files[:3]).energies is None and read(files[0]).energies is None
    files.pop().unlink()
    for source in (folder, files):
        with pytest.raises(MosaicError, match=r"5 rows.*4 frames"):
            read(source)


def test_a_table_that_names_files_orders_them(folder, frames):
    (folder / "late").mkdir()
    (folder / "shot2.tif").rename(folder / "late/shot2.tif")
    names = ["shot5.tif", "SHOT1.TIF", "/old/shot3", r"D:\bench\shot4.tif", r"late\shot2.tif"]
    rows = "".join(f"{name},{k + 1}\n" for k, name in enumerate(names))
    (folder / "shots.csv").write_text("file,energy\n" + rows)
    np.testing.assert_array_equal(read(folder).shots, frames[[4, 0, 2, 3, 1]])
    assert read([folder / "shot1.tif", folder / "shot5.tif"]).energies.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../run.tif", "outside"),
        (r"..\run.tif", "outside"),
        ("{run}", "outside"),
        ("shot9.tif", "missing: shot9.tif"),
        ("shot1.tif", "twice"),
    ],
)
def test_a_table_cannot_name_just_any_file(folder, run, name, cause):
    (folder / "shots.csv").write_text(f"file\nshot1.tif\nshot2.tif\n{name.format(run=run)}\n")
    with pytest.raises(MosaicError, match=cause):
        read(folder)


@pytest.mark.parametrize("name", ["shot6.tif", "shots.csv", "dark.tif"])
def test_a_link_out_of_the_folder_is_refused(folder, run, name):
    (folder / name).symlink_to(run.with_suffix((folder / name).suffix))
    with pytest.raises(MosaicError, match=f"{name}.*outside"):
        read(folder)


def test_separate_runs_in_a_folder_are_not_mixed(run):
    for suffix in (".tif", ".csv"):
        shutil.copy(run.with_suffix(suffix), run.with_name(f"run2{suffix}"))
    with pytest.raises(MosaicError, match="one at a time"):
        read(run.parent)


def test_what_is_no_acquisition_is_refused_with_the_cause(tmp_path):
    (tmp_path / "notes.txt").write_text("sunny")
    (tmp_path / "log.csv").write_text("time,temperature\n1,2\n")
    for source, cause in (
        (tmp_path, "no frames"),
        (tmp_path / "absent.tif", "no such file"),
        (tmp_path / "absent", "no such file"),
        (tmp_path / "absent.mosaic", "no such file"),
        (tmp_path / "notes.txt", "type of file"),
        (tmp_path / "log.csv", "not a shot table"),
        ([], "No file"),
    ):
        with pytest.raises(MosaicError, match=cause):
            read(source)


def test_dropped_files_are_grouped_into_acquisitions(run, folder):
    other, table = shutil.copy(run, run.with_name("run2.tif")), run.with_suffix(".csv")
    singles = sorted(folder.iterdir())
    groups = group_paths([other, *singles, table, run, run.with_name("a.mosaic")])
    expected = [[run.with_name("a.mosaic")], singles, [run, table], [other]]
    assert sorted(groups) == sorted(expected)


def test_only_shots_are_data_files(folder):
    names = ("shot1.tif", "dark.tif", ".shot2.tif", "shots.csv")
    assert [is_data_file(folder / name) for name in names] == [True, False, False, False]


def test_a_table_in_a_windows_code_page_finds_its_files(folder, frames):
    for number in (1, 2):
        (folder / f"shot{number}.tif").rename(folder / f"été{number}.tif")
    text = "file;x (°);y (°);Energy (µJ)\nété2.tif;1;2;1\xa0200,5\nété1.tif;3;4;900\n"
    (folder / "shots.csv").write_bytes(text.encode("cp1252"))
    acquisition = read(folder)
    np.testing.assert_array_equal(acquisition.shots, frames[[1, 0]])
    assert acquisition.commands.tolist() == [[2, 1], [4, 3]]
    assert acquisition.energies.tolist() == [1200.5, 900]


def test_a_run_that_is_split_over_files_is_one(tmp_path, frames):
    files = [tmp_path / name for name in ("run.tif", "run_X2.tif", "run_X3.tif")]
    for number, path in enumerate(files):
        tifffile.imwrite(path, frames + number)
    (tmp_path / "run.csv").write_text("energy\n" + "1\n" * 15)
    np.testing.assert_array_equal(read(tmp_path).shots[::5], frames[0] + np.c_[:3][..., None])
    assert len(read(tmp_path).energies) == 15 and group_paths(files) == [files]
    (tmp_path / "run.csv").unlink()
    assert "run_X2.tif: the stack goes on" in read(files[0]).notes[0]
    for ending in (" ({})", "-part{}"):
        for number in (1, 2):
            files[number] = files[number].rename(tmp_path / f"run{ending.format(number + 1)}.tif")
        assert read(tmp_path).shot_names[::5] == tuple(path.name for path in files)


def test_a_gap_in_the_numbering_is_mentioned(folder):
    (folder / "shot3.tif").unlink()
    assert "skips 3" in read(folder).notes[0]


def test_a_table_that_is_dropped_with_a_folder_is_that_folders(folder):
    for table in (folder.with_name("log.csv"), folder / "log.csv"):
        table.write_text("energy\n1\n2\n3\n4\n5\n")
        [group] = group_paths([table, folder])
        assert read(group).energies[4] == 5
