"""Beam profiles other than the round Gaussian, for the simulator."""

import numpy as np

from napari_mosaic.model.beam import Beam, nodes
from napari_mosaic.model.bench import check_range

# The picture's pixel in radii, which resolves the steepest rim; and the light at which it ends.
_SPACING, _FAINTEST = 0.08, 1e-5


def shaped_beam(
    ratio: float = 1.0,
    angle: float = 0.0,
    flatness: float = 1.0,
    coma: float = 0.0,
    hollow: float = 0.0,
    fringes: float = 0.0,
    halo: float = 0.0,
) -> Beam:
    """A beam that peaks at 1. The defaults give the Gaussian.

    Parameters
    ----------
    ratio, angle
        The long axis over the short one, whose geometric mean is the radius, and the long axis's
        direction in degrees, from along a row towards down a column.
    flatness
        The order n of a super-Gaussian exp(-(r²/2)ⁿ): 1 is Gaussian, 5 a top hat.
    coma
        Lopsidedness: how much wider the beam is towards `angle` than on average.
    hollow
        How much of the light is missing at the centre: 1 gives a doughnut.
    fringes
        The contrast of straight fringes across `angle`, 0.7 radii apart.
    halo
        The height of a Gaussian three times as wide, as a share of the peak.

    Returns
    -------
    Beam
        For `Laser(beam=...)`, or to hold in a `Calibration`.

    Examples
    --------
    >>> centre = np.zeros(1)
    >>> round(float(shaped_beam(hollow=1).sample(centre, centre)[0, 0]), 2) + 0
    0.0
    """
    check_range("ratio", ratio, 1, 3)
    check_range("angle", angle, -360, 360)
    check_range("flatness", flatness, 0.7, 6)
    check_range("coma", coma, 0, 0.5)
    for name, share in (("hollow", hollow), ("fringes", fringes), ("halo", halo)):
        check_range(name, share, high=1)
    if ratio == flatness == 1 and not (coma or hollow or fringes or halo):
        return Beam()
    places = nodes(361, _SPACING)
    cos, sin, row = np.cos(np.radians(angle)), np.sin(np.radians(angle)), places[:, None]
    along, across = places * cos + row * sin, row * cos - places * sin
    squares = (along / (1 + coma * np.tanh(along))) ** 2 / ratio + across**2 * ratio
    image = np.exp(-((squares / 2) ** flatness)) * (1 - hollow * np.exp(-squares))
    image *= 1 + fringes * np.cos(2 * np.pi * along / 0.7)
    image += halo * image.max() * np.exp(-squares / 18)
    lit = np.abs(places) <= np.abs(places[np.argwhere(image > _FAINTEST)]).max()
    return Beam(image=image[np.ix_(lit, lit)] / image.max(), spacing=_SPACING)
