"""How good and how honest `learned` is beside `tv`, with domes that the product estimates."""

from dataclasses import replace
from pathlib import Path

import napari_mosaic as nm

METHODS = ("learned", "tv")
SIGMAS = (0.05, 0.1, 0.2, 0.4)
TARGET_HEIGHTS = (1, 1.5, 2, 3)
TARGET_SPACING = 24
TARGET_RUNS = 4
FALSE_ALARMS = 0.001
BLUR_WIDTH = 1.2


def scenes_in(folder: Path | None) -> dict:
    from napari_mosaic.simulation.scenes import SCENES, read_scene, sample_scene

    if folder is None:
        return {name: sample_scene(name) for name in SCENES}
    return {path.stem: read_scene(path) for path in sorted(folder.glob("*.png"))}


def validation_scenes(photographs: Path) -> dict:
    """The held-out photographs, the sample scenes and some made ones: none was trained on."""
    import numpy as np
    from skimage import data

    from napari_mosaic.simulation.scenes import as_grey, fit_to, read_scene
    from training import pictures

    held_out, shape = pictures.split(photographs)[1], (256, 256)
    scenes = {path.stem: fit_to(read_scene(path), shape) for path in held_out} | scenes_in(None)
    for name in ("text", "page", "moon", "hubble_deep_field", "shepp_logan_phantom"):
        scenes[name] = fit_to(as_grey(getattr(data, name)()), shape)
    rows, cols = np.indices(shape)
    scenes["bars"] = 0.2 + 0.6 * (cols // (2 + rows // 32) % 2) * (rows % 32 < 24)
    scenes["ramp"] = 0.1 + 0.8 * cols / shape[1]
    return scenes


def restored(scene, sigma, seed):
    """Each method's restoration of one simulated acquisition."""
    acquisition = nm.simulate(scene, sigma=sigma, seed=seed)
    return [nm.restore(acquisition, method) for method in METHODS]


def psnr(image, scene) -> float:
    import numpy as np

    return float(-10 * np.log10(np.mean((image - scene) ** 2)))


def coverage(result, scene) -> list[float]:
    """The share of pixels within ±1.96 uncertainty: all, the best lit quarter, the worst."""
    import numpy as np

    inside, light = np.abs(result.image - scene) <= 1.96 * result.uncertainty, result.fused.weight
    low, high = np.quantile(light, [0.25, 0.75])
    return [inside.mean(), inside[light >= high].mean(), inside[light <= low].mean()]


def accuracy(scenes):
    import numpy as np

    for sigma in SIGMAS:
        scores = np.array(
            [
                [[psnr(r.image, scene), *coverage(r, scene)] for r in restored(scene, sigma, seed)]
                for seed, scene in enumerate(scenes.values())
            ]
        )
        for method, (decibels, *shares) in zip(METHODS, scores.mean(0), strict=True):
            covered = "{:.1%} (best lit {:.1%}, worst lit {:.1%})".format(*shares)
            yield f"σ = {sigma}, {method}: {decibels:.2f} dB; uncertainty covers {covered}"
        leads = scores[:, 0, 0] - scores[:, 1, 0]
        yield f"σ = {sigma}: least lead {leads.min():+.2f} dB, on {list(scenes)[leads.argmin()]}"


def grey_scene(_):
    import numpy as np

    for sigma in SIGMAS:
        results = restored(np.full((256, 256), 0.5), sigma, 0)
        left = [np.sqrt(np.mean((result.image - 0.5) ** 2)) / sigma for result in results]
        yield "Grey, σ = {}: learned leaves {:.3f} σ rms, tv {:.3f} σ".format(sigma, *left)


def faint_targets(_, sigma=0.1):
    """3×3 targets, found where the 3×3 mean less the 9×9 mean passes a threshold."""
    import numpy as np
    from scipy.ndimage import gaussian_filter, uniform_filter

    from napari_mosaic.simulation.scenes import sample_scene

    def contrasts(scene, seeds):
        images = np.array([[r.image for r in restored(scene, sigma, seed)] for seed in seeds])
        return uniform_filter(images, 3, axes=(2, 3)) - uniform_filter(images, 9, axes=(2, 3))

    points = np.zeros((256, 256), bool)
    points[20:-12:TARGET_SPACING, 20:-12:TARGET_SPACING] = True
    grounds = {"flat ground": np.full((256, 256), 0.4)}
    for width in (3, 8):
        grounds[f"a photograph blurred by {width} px"] = gaussian_filter(sample_scene(), width)
    for name, ground in grounds.items():
        empty = contrasts(ground, range(TARGET_RUNS))
        thresholds = np.quantile(empty, 1 - FALSE_ALARMS, axis=(0, 2, 3))
        for height in TARGET_HEIGHTS:
            scene = ground + height * sigma * 9 * uniform_filter(points.astype(float), 3)
            seen = contrasts(scene, range(TARGET_RUNS, 2 * TARGET_RUNS))[..., points]
            found = (seen > thresholds[:, None]).mean((0, 2))
            yield "Targets of {} σ on {}: learned {:.0%}, tv {:.0%}".format(height, name, *found)


def blur_gain(scenes, sigma=0.05):
    import numpy as np

    from napari_mosaic.model.bench import ReturnPath
    from napari_mosaic.model.psf import gaussian_psf

    path = ReturnPath(psf=gaussian_psf(BLUR_WIDTH))
    for method in METHODS:
        scores = []
        for seed, scene in enumerate(scenes.values()):
            blurred = nm.simulate(scene, sigma=sigma, seed=seed, path=path)
            named, ignored = (nm.restore(a, method) for a in (blurred, replace(blurred, psf=None)))
            both = [psnr(result.image, scene) for result in (named, ignored)]
            scores.append([*both, coverage(named, scene)[0]])
        report = "{:.2f} dB named, {:.2f} dB ignored; uncertainty covers {:.1%}"
        yield f"Blur of {BLUR_WIDTH} px, {method}: {report.format(*np.mean(scores, 0))}"


CHECKS = {"accuracy": accuracy, "grey": grey_scene, "targets": faint_targets, "blur": blur_gain}
