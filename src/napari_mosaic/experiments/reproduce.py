"""Run the papers' experiments on a folder of images, and write their tables and figures."""

from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2
import numpy as np

from napari_mosaic.experiments import optimisers, paper_2012, paper_2014
from napari_mosaic.experiments.catalogue import EXPERIMENTS
from napari_mosaic.experiments.study import Outcome, Scale, Study
from napari_mosaic.io.atomic import atomic_write
from napari_mosaic.io.errors import file_error, reading
from napari_mosaic.io.exports import write_csv
from napari_mosaic.io.guard import unnamed
from napari_mosaic.io.names import natural_key
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.simulation.scenes import SCENES, fit_to, read_scene, sample_scene

_RUNNERS: dict[str, Callable[[Study], Outcome]] = {
    "2012-tables1-2": paper_2012.turbulence,
    "2012-fig2": paper_2012.effect_of_beta,
    "2012-fig3": paper_2012.effect_of_radius,
    "2012-fig4": paper_2012.convergence,
    "2012-tables4-5": paper_2012.accuracy,
    "2012-figs5-8": paper_2012.restorations,
    "2014-fig1": paper_2014.acquisition_process,
    "2014-fig2": paper_2014.tilings,
    "2014-fig3": optimisers.race,
    "2014-table1": paper_2014.accuracy,
    "2014-fig4": paper_2014.restorations,
}
_IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".webp")
_FULL_SIZE = Scale()


def reproduce(
    names: Sequence[str],
    scenes_dir: Path | str | None,
    out: Path | str,
    progress: Callable[[str, int, int], None] | None = None,
    scale: Scale = _FULL_SIZE,
) -> list[Path]:
    """Write each named experiment into `out` as NAME.csv and NAME.png, with a page that shows them.

    Parameters
    ----------
    names
        Keys of `EXPERIMENTS`, or a paper's year for all of its own. None at all runs everything.
    scenes_dir
        A folder of images, each cropped and resampled to the papers' field. By default, the free
        ones that come with scikit-image.
    progress
        Called with (experiment, steps done, steps in all).

    Returns
    -------
    list of Path
        The files written, index.html first.
    """
    chosen, out = _choose([names] if isinstance(names, str) else names), Path(out)
    if scenes_dir is not None and out.resolve() == Path(scenes_dir).resolve():
        raise file_error(out, "the figures would land among the scenes: choose another folder")
    scenes = _load_scenes(scenes_dir, (scale.side, scale.side))
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise file_error(out, f"cannot be made into a folder: {error.strerror}") from error

    def report(done: int, total: int) -> None:
        if progress:
            progress(name, done, total)

    study, outcomes, written = Study(scenes, scale, report), {}, [out / "index.html"]
    for name in chosen:
        report(0, 1)
        outcomes[name] = _RUNNERS[name](study)
        written += _write_outcome(out, name, outcomes[name])
        # The page is kept current, so that an interrupted run leaves what it finished.
        _write_index(written[0], study, outcomes)
        report(1, 1)
    return written


def _choose(names: Sequence[str]) -> list[str]:
    chosen = set() if names else set(EXPERIMENTS)
    for name in names:
        matches = {key for key in EXPERIMENTS if name in (key, key.partition("-")[0])}
        if not matches:
            raise MosaicError(f"Unknown experiment {name!r}: choose {', '.join(EXPERIMENTS)}")
        chosen |= matches
    return [name for name in EXPERIMENTS if name in chosen]


def _load_scenes(folder: Path | str | None, shape: tuple[int, int]) -> dict[str, np.ndarray]:
    if folder is None:
        return {name: sample_scene(name, shape) for name in SCENES}
    folder = Path(folder)
    with reading(folder):
        paths = [
            path
            for path in sorted(folder.iterdir(), key=natural_key)
            if path.suffix.lower() in _IMAGE_SUFFIXES and not path.name.startswith(".")
        ]
    if not paths:
        raise file_error(folder, f"the folder holds no image ({', '.join(_IMAGE_SUFFIXES)})")
    scenes: dict[str, np.ndarray] = {}
    for path in paths:
        scene = fit_to(read_scene(path), shape)
        if not scene.any():
            raise file_error(path, "the image is black, so no shot of it would show anything")
        scenes[path.name if path.stem in scenes else path.stem] = scene
    return scenes


def _write_outcome(out: Path, name: str, outcome: Outcome) -> list[Path]:
    written = []
    if outcome.table is not None:
        written.append(out / f"{name}.csv")
        columns = {str(key): np.asarray(each) for key, each in outcome.table.items()}
        with unnamed(written[-1]):
            write_csv(written[-1], columns)
    if outcome.figure is not None:
        written.append(out / f"{name}.png")
        with unnamed(written[-1]), atomic_write(written[-1]) as temporary:
            outcome.figure.savefig(temporary, format="png", dpi=110)
    return written


def _write_index(path: Path, study: Study, outcomes: dict[str, Outcome]) -> None:
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    page = pages.get_template("index.html.jinja").render(
        study=study, outcomes=outcomes, titles=EXPERIMENTS, number="{:.4g}".format
    )
    with unnamed(path), atomic_write(path) as temporary:
        temporary.write_text(page, "utf-8", "replace")
