"""Simulate's bench effects: the laser, the way back to the camera, and the camera."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox, FloatSpinBox

from napari_mosaic.model.bench import Camera, Laser, ReturnPath
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_FIELD_SIDE, MAX_SHOTS
from napari_mosaic.model.psf import airy_psf, gaussian_psf, measured_psf
from napari_mosaic.model.turbulence import Optics
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.shared_controls import controls_of
from napari_mosaic.simulation.beam_shapes import shaped_beam


def _percent(label: str, tooltip: str, step: float = 0.1) -> FloatSpinBox:
    return forms.number(f"{label} (%)", tooltip, 0, 0, 100, step, "none")


class LaserControls:
    def __init__(self) -> None:
        self.jitter = _percent("Energy jitter", "The standard deviation of the pulse energy")
        self.misfires = forms.integer(
            "Misfires (shots)", "How many pulses fail, chosen at random", 0, 0, MAX_SHOTS, "none"
        )
        self.metered = forms.tick(
            "Record the pulse energies", "Keep each pulse's energy, as an energy meter would"
        )
        self.ratio = forms.number(
            "Ellipticity (long/short)", "The beam's long axis over its short one", 1, 1, 3, 0.01
        )
        self.angle = forms.number(
            "Long axis (°)", "The direction of the long axis and of the coma", 0, -180, 180, 1
        )
        self.flatness = forms.number(
            "Super-Gaussian order", "1 is a Gaussian, and 5 a top hat", 1, 0.7, 6, 0.01
        )
        self.coma = forms.number(
            "Coma (%)", "How much wider the beam is on one side", 0, 0, 50, 1, "none"
        )
        self.hollow = _percent(
            "Hollow centre", "The light that is missing there: 100 is a doughnut"
        )
        self.fringes = _percent("Fringes", "The contrast of straight fringes across the long axis")
        self.halo = _percent("Halo", "The height of a skirt three times as wide as the beam")
        self.speckle = _percent("Speckle contrast", "The light's standard deviation over its mean")
        self.grain = forms.number(
            "Speckle grain (px)", "The size of a grain of speckle", Laser.grain, 0, 100, 0.1
        )
        self.section = forms.Section(
            "Laser",
            "Unequal pulses, misfires, the beam's shape and speckle",
            forms.Form(*controls_of(self).values()),
        )

    def laser(self) -> Laser:
        shares = (box.value / 100 for box in (self.coma, self.hollow, self.fringes, self.halo))
        shape = self.ratio.value, self.angle.value, self.flatness.value, *shares
        return Laser(
            self.jitter.value / 100,
            int(self.misfires.value),
            self.metered.value,
            shaped_beam(*shape),
            self.speckle.value / 100,
            self.grain.value,
        )


class PathControls:
    def __init__(self, psf_layer: ComboBox) -> None:
        self.blur = forms.choice(
            "Blur",
            "The point-spread function of the receiving optics",
            ["none", "Gaussian", "Airy", "measured"],
        )
        self.blur_width = forms.number(
            "Blur width (px)", "The standard deviation of the Gaussian blur", 1.2, 0.1, 30, 0.1
        )
        self.pupil = forms.number(
            "Pupil diameter (mm)",
            "With the wavelength and the field of view under Turbulence and optics,\n"
            "this gives the Airy pattern",
            20,
            0.1,
            10_000,
            0.1,
        )
        self.psf_layer = psf_layer
        self.shift = forms.number(
            "Scene shift (px)", "Vibration between shots, rms per axis", 0, 0, 100, 0.1, "none"
        )
        during = "How far the scene moves during the mosaic"
        self.drift_down = forms.number("Drift down (px)", during, 0, -1000, 1000, 0.1)
        self.drift_across = forms.number("Drift across (px)", during, 0, -1000, 1000, 0.1)
        self.roll = forms.number("Roll (°)", "How far it turns meanwhile", 0, -10, 10, 0.01)
        self.daylight = forms.number(
            "Daylight (%)", "The passive image's peak, as a share of white", 0, 0, 1e4, 1, "none"
        )
        self.flicker = _percent("Daylight flicker", "Its standard deviation from shot to shot")
        self.stray_shot = forms.integer(
            "Stray reflection (shot)", "The shot that a glint spoils", -1, -1, MAX_SHOTS, "none"
        )
        self._form = forms.Form(*controls_of(self).values())
        self.section = forms.Section(
            "Blur, motion and daylight", "What happens between the scene and the sensor", self._form
        )
        self.blur.changed.connect(self._follow)
        self._follow()

    def _follow(self) -> None:
        rows = {"Gaussian": self.blur_width, "Airy": self.pupil, "measured": self.psf_layer}
        for kind, control in rows.items():
            self._form.show_row(control, self.blur.value == kind)

    def path(self, optics: Optics, plane: Callable[[Any], Any]) -> Callable[[], ReturnPath]:
        """Read the controls now; the function returned makes the kernel, which may be slow."""
        stray = int(self.stray_shot.value)
        path = ReturnPath(
            self.shift.value,
            stray_shot=None if stray < 0 else stray,
            drift=(self.drift_down.value, self.drift_across.value),
            roll=self.roll.value,
            daylight=self.daylight.value / 100,
            flicker=self.flicker.value / 100,
        )
        kernel: Callable[[], np.ndarray]
        match self.blur.value:
            case "Gaussian":
                kernel = partial(gaussian_psf, self.blur_width.value)
            case "Airy":
                pupil = self.pupil.value * 1e-3
                kernel = partial(airy_psf, pupil, optics.wavelength, optics.pixel_angle)
            case "measured" if self.psf_layer.value is None:
                raise MosaicError("A measured blur needs a grey image of a point source: open one")
            case "measured":
                kernel = partial(measured_psf, plane(self.psf_layer.value))
            case _:
                return lambda: path
        return lambda: replace(path, psf=kernel())


class CameraControls:
    def __init__(self) -> None:
        self.photons = forms.integer(
            "Photons at white (per px)",
            "Adds photon noise: the photons from a white pixel under a dome's centre",
            0,
            0,
            10**9,
            "no photon noise",
        )
        self.efficiency = forms.number(
            "Detection efficiency (%)",
            "The share of the photons that become electrons",
            100 * Camera.efficiency,
            1,
            100,
            1,
        )
        self.bits = forms.choice(
            "Counts",
            "Whole counts come with a gain and an offset that suit their depth",
            [("floating point", 0), *((f"{bits} bits", bits) for bits in (8, 10, 12, 14, 16))],
        )
        self.gain = forms.number(
            "Gain (counts at white)", "The counts for a scene value of 1", 1, 0.1, 1e6, 0.1
        )
        self.offset = forms.number("Offset (counts)", "The level in the dark", 0, 0, 1e6, 0.01)
        self.saturation = forms.number(
            "Saturation (counts)", "The level at which pixels clip", 0, 0, 1e6, 0.01, "full scale"
        )
        self.pattern = _percent("Fixed pattern", "The offset's pattern, rms, as a share of white")
        self.banding = _percent("Row banding", "Each row's own level in each frame, rms, of white")
        self.smear = _percent("Smear", "The share of its column's light that a pixel gains", 0.01)
        self.correlation = forms.number(
            "Noise blur (px)",
            "How far an image intensifier spreads the noise",
            0,
            0,
            10,
            0.1,
            "none",
        )
        self.hot = _percent("Hot pixels", "Pixels that read far too high", 0.01)
        self.dead = _percent("Dead pixels", "Pixels that read 0", 0.01)
        self.missing = _percent("NaN pixels", "Pixels that hold no number", 0.01)
        self.section = forms.Section(
            "Camera",
            "Photon noise, counts, saturation and bad pixels",
            forms.Form(*controls_of(self).values()),
        )
        self.bits.changed.connect(self._suit_depth)

    def _suit_depth(self) -> None:
        camera = Camera.digital(self.bits.value) if self.bits.value else Camera()
        self.gain.value, self.offset.value = camera.gain, camera.offset

    def camera(self) -> Camera:
        return Camera(
            photons=self.photons.value or None,
            efficiency=self.efficiency.value / 100,
            gain=self.gain.value,
            offset=self.offset.value,
            bits=self.bits.value or None,
            saturation=self.saturation.value or None,
            correlation=self.correlation.value,
            **{
                name: getattr(self, name).value / 100
                for name in ("pattern", "banding", "smear", "hot", "dead", "missing")
            },
        )


class StorageControls:
    """Each control is the keyword of `simulate` that has its name."""

    def __init__(self) -> None:
        self.thumbnail = forms.integer(
            "Thumbnail side (px)",
            "Keep only a window around each spot.\n"
            "Automatic keeps full frames unless they would take more than 512 MiB.",
            0,
            0,
            MAX_FIELD_SIDE,
            "automatic",
        )
        self.seed = forms.integer(
            "Random seed", "The same seed gives the same shots", 0, -1, 2**31 - 1, "new each time"
        )
        self.shuffle = forms.tick("Shuffle the shots", "Store the shots in random order")
        self.bare = forms.tick(
            "Keep only the frames", "Record no geometry or noise level, so Restore must find them"
        )
        self.section = forms.Section(
            "Frames",
            "Thumbnails, the seed, and what is recorded with the shots",
            forms.Form(*controls_of(self).values()),
        )

    def keywords(self) -> dict[str, Any]:
        return {
            "thumbnail": self.thumbnail.value or None,
            "seed": None if self.seed.value < 0 else self.seed.value,
            "shuffle": self.shuffle.value,
            "bare": self.bare.value,
        }
