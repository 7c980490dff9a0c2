"""The experiments of "Improved image restoration for mosaic active imaging" (2014).

Its Fig. 3 is in `optimisers`.
"""

from itertools import product

import numpy as np
import pandas as pd

from napari_mosaic.experiments import published
from napari_mosaic.experiments.figures import domes_panel, picture_sheet, shots_panel
from napari_mosaic.experiments.study import Outcome, Study, with_mean
from napari_mosaic.model.settings import Settings
from napari_mosaic.model.tiling import TILINGS
from napari_mosaic.pipeline import restore
from napari_mosaic.tuning import best_beta

METHOD = "paper-2014"
# §3.2 pins small domes and all but removes the noise, so that only the tiling acts.
_TINY, _FIG_2_RADIUS, _FIG_2_BETA = 1e-5, 5, 3e4 * published.BETA_FACTOR


def acquisition_process(study: Study) -> Outcome:
    (name,) = study.pick("factory")
    run = study.shoot(name)
    brightest = run.frame(run.shots.sum((1, 2)).argmax())
    panels = [(name, study.scenes[name]), ("one shot", brightest), shots_panel(run)]
    return Outcome("The standard setting.", figure=picture_sheet([panels]))


def tilings(study: Study) -> Outcome:
    (shown,) = study.pick("barbara", skip=1)
    rows: dict[str, dict[str, object]] = {name: {"scene": name} for name in study.scenes}
    sheet = []
    for tiling, name in study.steps(product(TILINGS, study.scenes)):
        run = study.shoot(name, tiling, 0, _FIG_2_RADIUS, _TINY, _TINY, _TINY)
        image = restore(run, METHOD, _FIG_2_BETA).image
        inside = study.psnr(name, image, borders=False)
        rows[name][f"{tiling} (dB)"] = study.psnr(name, image)
        rows[name][f"{tiling}, no borders (dB)"] = inside
        if name == shown:
            domes = domes_panel(run, f"{tiling}: {len(run)} domes")
            sheet.append([domes, shots_panel(run), (f"{inside:.1f} dB without borders", image)])
    return Outcome(
        f"w = {_FIG_2_RADIUS}, σ = σ_c = σ_w = {_TINY:g} and β = {_FIG_2_BETA:g}. The borders are "
        "the pixels within half a dome spacing of the edge.",
        with_mean(pd.DataFrame(rows.values())),
        picture_sheet(sheet),
    )


def accuracy(study: Study) -> Outcome:
    runs = range(study.scale.runs)
    scores: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for name, tiling, run in study.steps(product(study.scenes, TILINGS, runs)):
        image = study.once(_estimate, name, tiling, run)
        score = study.psnr(name, image), study.psnr(name, image, borders=False)
        scores.setdefault((name, tiling), []).append(score)
    rows = []
    for name in study.scenes:
        hexagonal, square = np.array(scores[name, "hexagonal"]), np.array(scores[name, "square"])
        gain = (hexagonal - square).mean(0)
        printed = published.PSNR_2014.get(name, (np.nan, np.nan))
        rows.append(
            {
                "scene": name,
                "β": study.once(_beta, name, "hexagonal"),
                "PSNR (dB)": hexagonal[:, 0].mean(),
                "its standard deviation (dB)": hexagonal[:, 0].std(ddof=1),
                "gain over square (dB)": gain[0],
                "PSNR, no borders (dB)": hexagonal[:, 1].mean(),
                "gain, no borders (dB)": gain[1],
                "PSNR, published (dB)": printed[0],
                "gain, published (dB)": printed[1],
            }
        )
    return Outcome(
        f"{METHOD} on a hexagonal tiling, {len(runs)} runs a scene, with β by golden section on "
        "the first. The gain is over the same method on a square tiling, with its own best β.",
        with_mean(pd.DataFrame(rows)),
    )


def restorations(study: Study) -> Outcome:
    shown = study.pick("barbara", "factory", skip=2)
    best: dict[str, tuple[float, int]] = {}
    for name, run in study.steps(product(shown, range(study.scale.runs))):
        score = study.psnr(name, study.once(_estimate, name, "hexagonal", run)), run
        best[name] = max(best.get(name, score), score)
    sheet = [
        [
            shots_panel(study.shoot(name, "hexagonal", run)),
            (f"estimate: {psnr:.1f} dB", study.once(_estimate, name, "hexagonal", run)),
            (name, study.scenes[name]),
        ]
        for name, (psnr, run) in best.items()
    ]
    return Outcome("Of Table 1's runs, the one with the least error.", figure=picture_sheet(sheet))


def _beta(study: Study, name: str, tiling: str) -> float:
    return best_beta(study.shoot(name, tiling), Settings(METHOD)).beta


def _estimate(study: Study, name: str, tiling: str, run: int) -> np.ndarray:
    return restore(study.shoot(name, tiling, run), METHOD, study.once(_beta, name, tiling)).image
