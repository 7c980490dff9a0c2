"""What a restoration leaves on the computer, and what it needs of it."""

import os
import subprocess
import sys

import numba.core.caching

from napari_mosaic.model.compiled import is_cached, kernel


def test_a_restoration_leaves_nothing_in_a_fresh_home(simulate, tmp_path):
    simulate("run.tif")
    home = tmp_path / "home"
    home.mkdir()
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("XDG_", "ORT_", "CI"))
    }
    places = dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA", "TMPDIR", "TEMP"), str(home))
    command = "-m napari_mosaic restore run.tif -o image.tif --method learned"
    subprocess.run([sys.executable, *command.split()], env=kept | places, check=True)
    assert {path.suffix for path in home.rglob("*") if path.is_file()} <= {".nbi", ".nbc"}


def test_kernels_run_where_no_cache_can_be_written(monkeypatch):
    def read_only(locator):
        raise PermissionError

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", read_only)
    double = kernel(lambda value: 2 * value)
    assert not is_cached(double) and double(2) == 4 and is_cached(double)
