import itertools

import numpy as np
import pandas as pd
import pytest

from napari_mosaic import MosaicError, read, write
from napari_mosaic.io.table_fields import table_headers, with_table
from napari_mosaic.io.tables.shot_table import read_table


@pytest.fixture
def table(tmp_path):
    def parse(text, encoding="utf-8"):
        (tmp_path / "shots.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "shots.csv")

    return parse


DIALECTS = [(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), ("|", "."), (", ", ".")]
TITLES = ["", "Mesure à 20 °C, énergie 5 µJ\n\n", "sep=;\n", "# Energy\nradius,16\nx y scan\n"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_table_reads_the_same_however_it_was_saved(table, encoding):
    rows = [["13.722", "128", "64.800"], ["42.167", "99.056", "64.800"]]
    for (separator, mark), end, title in itertools.product(DIALECTS, ["\n", "\r\n", "\r"], TITLES):
        lines = [["Row", "COL", "1/e² diameter"], *rows]
        text = title + "".join(separator.join(line).replace(".", mark) + "\n" for line in lines)
        fields = table(text.replace("\n", end), encoding).fields
        assert fields["centers"].tolist() == [[13.722, 128], [42.167, 99.056]], text
        assert fields["radius"].tolist() == [16.2, 16.2], text


@pytest.mark.parametrize(
    "text",
    [
        "y,x\n1.5,20\n3,40",
        "Spot centre X [px],Spot centre Y [px]\n20,1.5\n40,3\n",
        "# row col\n1.5e0  20\n3 40\n",
        '"","centerRow","center_col"\n"a","1,5",20\n"b",3,40\n',
        "row;col;\npx;px;\n1,5;20;\n;;\n3;40;\n;;\n",
        "position,\nrow,col\n1.5 px,20 px\n3 px,40 px\nExported by the bench\n",
        "shot,row,col\n2,3,40\n1,1.5,20\nTotal,4.5,60\n",
        'A 12" lens\n"x\n(px)","y\n(px)"\n20,1.5\n40,3\n',
        "row,col,mode\n1.5,20,mean\n3,40,mean\n",
        "row,col,x,y\n0,0,20,1.5\n1,1,40,3\n",
        'row,col,note,x_error,radius\n1.5,20,"two\nlines",7,\n3,40,,7,\n',
    ],
)
def test_layouts_and_names_of_positions(table, text):
    assert {k: v.tolist() for k, v in table(text).fields.items()} == {
        "centers": [[1.5, 20], [3, 40]]
    }


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[(name, 10) for name in ("radius", "Radius (px)", "sigma", "beam_radius_px")],
        *[(name, 23.548) for name in ("fwhm", "FWHM [px]", "width (FWHM)", "spot_fwhm")],
        *[(name, 20) for name in ("1/e2 radius", "radius (1/e²)", "radius_1e2", "e2_radius")],
        *[(name, 20) for name in ("Radius 1/e^2 [px]", "w_1_e2", "radius (1/e², px)")],
        *[(name, 40) for name in ("1/e² diameter", "diameter_1e2", "D4σ", "diam_e2")],
        ("1/e radius", 14.142),
    ],
)
def test_every_width_becomes_the_standard_deviation(table, name, value):
    assert table(f"x;y;{name}\n1;2;{value:.4f}\n").fields["radius"] == pytest.approx([10], 1e-4)


@pytest.mark.parametrize("name", ["width", "diameter", "waist", "w", "spot size", "1/e2"])
def test_a_width_that_does_not_say_how_it_is_measured_is_refused(table, name):
    with pytest.raises(MosaicError, match=r"radius.*fwhm.*1/e2 radius.*1/e2 diameter"):
        table(f"x,y,{name}\n1,2,30\n")


@pytest.mark.parametrize(
    "text",
    [
        "x (V),y (V)\n-1,0.5",
        "galvo_x,galvo_y\n-1,0.5",
        "X_mrad,Y_mrad\n-1,0.5",
        "x [ticks],y [ticks]\n-1,0.5",
        "x,y\nV,V\n-1,0.5",
        "x,y\n−1 V,0.5 V",
    ],
)
def test_positions_in_other_units_are_commands(table, text):
    assert {k: v.tolist() for k, v in table(text).fields.items()} == {"commands": [[0.5, -1]]}


def test_a_width_in_other_units_is_dropped_with_a_note(table):
    found = table("x,y,radius (mrad)\n1,2,0.54\n")
    assert "radius" not in found.fields and "radius (mrad)" in found.notes[0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,02", "0,98"], [1.02, 0.98]),
        (["1,020", "1,130"], [1.02, 1.13]),
        (["1.234,5", "1.100", "987"], [1234.5, 1100, 987]),
        (["1,234.5", "1,100", "987"], [1234.5, 1100, 987]),
        (["1 234,5", "1'100", "1,5E+03"], [1234.5, 1100, 1500]),
    ],
)
def test_decimal_marks_and_grouped_digits(table, cells, values):
    assert table("Energy (µJ)\n" + "\n".join(cells)).fields["energies"].tolist() == values


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("energy\n987\n1,234\n", "line 3.*thousand"),
        ("row,col\n1,2\n3,\n", "line 3, column 'col'.*empty"),
        ("row,col\n1,2\n3,#DIV/0!\n", "line 3.*#DIV/0!.*not a number"),
        ("row,col\n1,2\nnan,4\n", "line 3.*not a number"),
        ("row,col\n1,5,2,5\n", "line 2 has 4 cells"),
        ("x,y\n1 V,2 V\n3 mV,4 V\n", "line 3.*not in V"),
        ("radius\n3\n-3\n", "line 3.*negative"),
        ("radius,fwhm\n10,10\n", "disagree"),
        ("top,energy\n1,2\n", "top and left"),
        ("row,col\n", "no rows"),
        ("1,2,3\n4,5,6\n", "no header"),
    ],
)
def test_a_bad_table_is_refused_with_the_place_and_cause(table, text, cause):
    with pytest.raises(MosaicError, match=rf"shots\.csv: .*{cause}"):
        table(text)


def test_a_table_of_the_wrong_length_is_refused(run):
    run.with_suffix(".csv").write_text("row,col\n1,2\n3,4\n")
    with pytest.raises(MosaicError, match=r"run\.csv: .*2 rows.*run\.tif has 5 frames"):
        read(run)


def test_a_log_with_the_runs_name_is_skipped(run):
    run.with_suffix(".csv").write_text("frame,time,temperature\n1,0.1,20\n")
    assert read(run).notes[0].startswith("Skipped run.csv: no column")


def test_origins_make_thumbnails(run):
    rows = "".join(f"{k},{2 * k},12,10\n" for k in range(5))
    run.with_suffix(".csv").write_text("top,left,width,height\n" + rows)
    acquisition = read(run)
    assert acquisition.shape == (14, 20)
    np.testing.assert_array_equal(acquisition.origins[-1], [4, 8])


@pytest.mark.parametrize(
    "text",
    [
        "time\n0.001\n0.002",
        "x,y,Time (ms)\n1,2,1\n3,4,2",
        "shot;t [µs]\n0;1000,0\n1;2000,0",
        "energy,time\n,ms\n1,1\n1,2",
        "energy,time\n1,1000 us\n1,2000 us",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_times_are_in_seconds(table, text, encoding):
    assert table(text, encoding).fields["times"] == pytest.approx([0.001, 0.002])


@pytest.mark.parametrize("times", [("12:00:01", "12:00:02"), ("7", "7")])
def test_a_clock_that_does_not_time_each_shot_is_left_out_with_a_note(table, times):
    found = table("energy,time\n1,{}\n2,{}\n".format(*times))
    assert list(found.fields) == ["energies"] and "'time'" in found.notes[0]


def test_times_and_the_scanners_unit_are_exported_again(run):
    rows = "".join(f"{k},{k},{2 * k}\n" for k in range(5))
    run.with_suffix(".csv").write_text("time (ms),galvo x (mrad),galvo y (mrad)\n" + rows)
    write(run.with_name("copy.tif"), read(run))
    again = read(run.with_name("copy.tif"))
    assert (again.times[4], again.command_unit, *again.commands[4]) == (0.004, "mrad", 8, 4)


def test_of_planned_and_measured_values_the_plan_and_the_meter_are_taken(table):
    header = "actual x,actual y,target x,target y,set energy,measured energy\n"
    fields = table(header + "1.5,2.5,1,2,10,8\n").fields
    assert (fields["centers"].tolist(), fields["energies"].tolist()) == ([[2, 1]], [8])


def test_a_workbook_is_read_from_the_sheet_that_holds_the_table(run):
    run.with_suffix(".csv").unlink()
    rows = [
        ["Trial 7", "", ""],
        [""] * 3,
        ["row", "col", "Energy (µJ)"],
        *([k, 1.234, "1,5"] for k in range(5)),
    ]
    with pd.ExcelWriter(run.with_suffix(".xlsx")) as book:
        pd.DataFrame([["Weather", "fog"]]).to_excel(book, sheet_name="notes")
        pd.DataFrame(rows).to_excel(book, sheet_name="shots", header=False, index=False)
    acquisition = read(run)
    assert (*acquisition.centers[4], acquisition.energies[0]) == (4, 1.234, 1.5)
    with pd.ExcelWriter(run.with_suffix(".xlsx"), mode="a") as book:
        pd.DataFrame(rows[:-1]).to_excel(book, sheet_name="again", header=False, index=False)
    with pytest.raises(MosaicError, match="sheets shots, again"):
        read(run)


def test_unknown_headers_can_be_listed_and_mapped(folder):
    path, columns = folder.parent / "log.csv", {"Pan": "col", "Tilt": "row", "Width": ""}
    rows = "".join(f"shot{k}.tif;{k},5;1;9\n" for k in range(5, 0, -1))
    path.write_text("Trial 7\nfile;Pan;Tilt;Width\n" + rows)
    assert table_headers(path) == {"file": "file", "Pan": "", "Tilt": "", "Width": "width"}
    assert read(folder, table=path, columns=columns).shot_names[0] == "shot5.tif"
    assert with_table(read(folder), path, columns).centers[0].tolist() == [1, 1.5]
    angles = columns | {"Pan": "scanner x (mrad)", "Tilt": "scanner y (mrad)"}
    assert with_table(read(folder), path, angles).command_unit == "mrad"
    for wrong, cause in (
        ({"Pan": "left-right"}, "choose row"),
        ({"Pam": "col"}, "no column 'Pam'"),
    ):
        with pytest.raises(MosaicError, match=cause):
            read(folder, table=path, columns=wrong)


def test_a_table_far_longer_than_the_stack_is_refused_unread(run):
    run.with_suffix(".csv").write_text("row,col\n" + "1,not a number\n" * 100_000)
    with pytest.raises(MosaicError, match="100,000 rows pass the limit"):
        read(run)


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        ("x,y", [(20 * k, 20 * k) for k in range(5)], "thumbnails"),
        ("top,left", [(k, k) for k in range(11)] + [(3, 7000)], "thumbnail 11 .* left 7000"),
    ],
)
def test_positions_that_cannot_be_meant_are_refused(tmp_path, header, rows, cause):
    np.save(tmp_path / "run.npy", np.zeros((len(rows), 10, 12)))
    np.savetxt(tmp_path / "run.csv", rows, "%d", ",", header=header)
    with pytest.raises(MosaicError, match=cause):
        read(tmp_path / "run.npy")
