"""The experiments of "Bayesian image restoration for mosaic active imaging" (2012)."""

from itertools import product

import numpy as np
import pandas as pd

from napari_mosaic.experiments import published
from napari_mosaic.experiments.figures import (
    domes_panel,
    picture_sheet,
    plain,
    plot_grid,
    shots_panel,
)
from napari_mosaic.experiments.published import BETA_FACTOR, NOISE_LEVELS
from napari_mosaic.experiments.study import Outcome, Study, decibels, with_mean
from napari_mosaic.model.settings import Settings
from napari_mosaic.model.turbulence import PRESETS, Optics, dome_statistics, fried_length
from napari_mosaic.pipeline import restore
from napari_mosaic.restoration import Restoration
from napari_mosaic.tuning import best_beta, wavelet_sigma

METHOD = "paper-2012"
# §5.3 pins the domes, so that only the image step acts.
_PINNED = 1e-4
_FIG_2_RADIUS, _FIG_2_BETAS = 30, (1, 5, 15, 50, 150)
_FIG_3_RADII, _FIG_3_BETA = (6, 9, 12, 20), 3.0 * BETA_FACTOR
_SHOWN = (("baboon", "lena"), ("barbara", "factory"), ("cameraman", "boat"), ("peppers", "man"))
_ERROR_GAIN = 4
_LEGEND_ENTRIES = 10


def turbulence(study: Study) -> Outcome:
    optics, rows = Optics(), []
    for level, preset in PRESETS.items():
        found = dome_statistics(optics, preset.cn2)
        rows.append(
            {
                "turbulence": level,
                "Cn² (m^-2/3)": preset.cn2,
                "r0 (m)": fried_length(optics, preset.cn2),
                "w (px)": found.radius,
                "σ_c (px)": found.sigma_c,
                "σ_c, published (px)": preset.sigma_c,
                "σ_w (px)": found.sigma_w,
                "σ_w, published (px)": preset.sigma_w,
            }
        )
    return Outcome(
        "1.55 µm, a 1/e² half-angle of 1.08 mrad, 1000 m, 8.5 mrad over 256 pixels, and the r0 of "
        "a spherical wave. The paper gives no formula for σ_w, so its Table 1 is interpolated and "
        "agrees by construction.",
        pd.DataFrame(rows),
    )


def effect_of_beta(study: Study) -> Outcome:
    (name,) = study.pick("lena")
    run = study.shoot(name, radius=_FIG_2_RADIUS, sigma_c=_PINNED, sigma_w=_PINNED)
    panels = [shots_panel(run), domes_panel(run), (name, study.scenes[name])]
    rows = []
    for beta in study.steps(_FIG_2_BETAS):
        result = restore(run, METHOD, beta)
        psnr, steps = study.psnr(name, result.image), len(result.history) - 1
        rows.append({"scene": name, "β": beta, "PSNR (dB)": psnr, "dome steps": steps})
        panels.append((f"β = {beta}: {psnr:.1f} dB", result.image))
    return Outcome(
        f"Pinned domes of w = {_FIG_2_RADIUS}, at σ = {run.sigma}.",
        pd.DataFrame(rows),
        picture_sheet([panels[:4], panels[4:]]),
    )


def effect_of_radius(study: Study) -> Outcome:
    (name,) = study.pick("man", skip=1)
    shots, estimates, rows = [], [], []
    for radius in study.steps(_FIG_3_RADII):
        run = study.shoot(name, radius=radius, sigma_c=_PINNED, sigma_w=_PINNED)
        image = restore(run, METHOD, _FIG_3_BETA).image
        psnr = study.psnr(name, image)
        rows.append({"scene": name, "w (px)": radius, "PSNR (dB)": psnr})
        shots.append(shots_panel(run, f"w = {radius}: maximum over shots"))
        estimates.append((f"estimate: {psnr:.1f} dB", image))
    return Outcome(
        f"Pinned domes, σ = {run.sigma} and β = {_FIG_3_BETA:g}.",
        pd.DataFrame(rows),
        picture_sheet([shots, estimates]),
    )


def convergence(study: Study) -> Outcome:
    figure, grid = plot_grid(2, 2)
    plots = dict(zip(NOISE_LEVELS, grid.flat, strict=True))
    rows = []
    for sigma, name in study.steps(product(NOISE_LEVELS, study.scenes)):
        history = study.once(_as_published, name, sigma).history
        errors = np.array([step.dome_error for step in history])
        plots[sigma].plot(errors)
        rows.append(
            {
                "σ": sigma,
                "scene": name,
                "dome steps": len(errors) - 1,
                "first ‖θ - θ*‖ (px)": errors[0],
                "least (px)": errors.min(),
                "last (px)": errors[-1],
            }
        )
    for sigma, axes in plots.items():
        axes.set(title=f"σ = {sigma}", xlabel="round", ylabel="‖θ - θ*‖ (px)", ylim=0)
    if len(study.scenes) <= _LEGEND_ENTRIES:
        figure.legend(grid[0, 0].lines, map(plain, study.scenes), loc="outside right center")
    return Outcome(
        "The distance to the true domes (eq. 17) in each round, with the β of Table 4.",
        pd.DataFrame(rows),
        figure,
    )


def accuracy(study: Study) -> Outcome:
    rows: dict[float, list[dict[str, object]]] = {sigma: [] for sigma in NOISE_LEVELS}
    for sigma, name in study.steps(product(NOISE_LEVELS, study.scenes)):
        run, plain_run = study.shoot(name, sigma=sigma), study.once(_as_published, name, sigma)
        tuned = best_beta(run, Settings(METHOD), pilot=plain_run)
        printed = published.MSE_2012.get(name)
        rows[sigma].append(
            {
                "scene": name,
                "σ": sigma,
                "σ, from wavelets": wavelet_sigma(run),
                "β, Table 4": plain_run.beta,
                "PSNR, Table 4's β (dB)": study.psnr(name, plain_run.image),
                "β, golden section": tuned.beta,
                "MSE, golden section": np.mean((tuned.image - study.scenes[name]) ** 2),
                "PSNR, golden section (dB)": study.psnr(name, tuned.image),
                "PSNR, published (dB)": decibels(printed[NOISE_LEVELS.index(sigma)])
                if printed
                else np.nan,
            }
        )
    return Outcome(
        f"{METHOD} at the standard setting. The published β is doubled, because total variation "
        "counts each pair of pixels once here. A published PSNR comes from the paper's MSE, and "
        "shows for a scene that is named like one of the paper's.",
        pd.concat([with_mean(pd.DataFrame(level)) for level in rows.values()]),
    )


def restorations(study: Study) -> Outcome:
    shown = [
        (sigma, name)
        for level, sigma in enumerate(NOISE_LEVELS)
        for name in study.pick(*_SHOWN[level], skip=2 * level)
    ]
    detail = (slice(study.scale.side // 3, 2 * study.scale.side // 3),) * 2
    rows = []
    for sigma, name in study.steps(shown):
        run, image = study.shoot(name, sigma=sigma), study.once(_as_published, name, sigma).image
        shots = shots_panel(run)
        rows.append(
            [
                domes_panel(run, f"{name}, σ = {sigma}: domes"),
                shots,
                (f"estimate: {study.psnr(name, image):.1f} dB", image),
                (f"|error| × {_ERROR_GAIN}", _ERROR_GAIN * np.abs(image - study.scenes[name])),
                ("detail of the shots", shots[1][detail]),
                ("detail of the estimate", image[detail]),
            ]
        )
    return Outcome(f"{METHOD} with the β of Table 4.", figure=picture_sheet(rows))


def _as_published(study: Study, name: str, sigma: float) -> Restoration:
    return restore(study.shoot(name, sigma=sigma), METHOD, BETA_FACTOR * published.BETA_2012[sigma])
