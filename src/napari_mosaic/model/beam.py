"""The light: one beam profile, placed and scaled to make each shot's dome."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from napari_mosaic.model.errors import MosaicError

# In radii: a Gaussian is below 1e-9 of its peak from here on.
GAUSSIAN_EXTENT = 6.5
# Linear interpolation between this many points a pixel errs by under 0.1%, as does leaving out the
# smaller singular values.
_OVERSAMPLING, LEAST_SINGULAR_VALUE = 32, 1e-3


def hermite_functions(x: np.ndarray, order: int) -> np.ndarray:
    """Orthogonal Gauss-Hermite functions 0 to `order`, on a new last axis; ψ_0(0) = 1."""
    values = np.empty((order + 1, *x.shape), x.dtype)
    values[0] = np.exp(-0.5 * x * x)
    for n in range(order):
        values[n + 1] = (2 / (n + 1)) ** 0.5 * x * values[n]
        if n:
            values[n + 1] -= (n / (n + 1)) ** 0.5 * values[n - 1]
    return np.moveaxis(values, 0, -1)


def hermite_slopes(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The derivatives of `values`, which are `hermite_functions` at `x`."""
    slopes = -x[..., None] * values
    slopes[..., 1:] += np.sqrt(2 * np.arange(1, values.shape[-1], dtype=x.dtype)) * values[..., :-1]
    return slopes


def sines(x: np.ndarray, count: int, spacing: float) -> np.ndarray:
    """The orthonormal sine series of `count` samples `spacing` apart about 0, on a new last axis.

    It passes through the samples, and is 0 from one `spacing` past the last.
    """
    phase = np.pi * np.clip(x / (spacing * (count + 1)) + 0.5, 0, 1, dtype=x.dtype)
    return (2 / (count + 1)) ** 0.5 * np.sin(phase[..., None] * np.arange(1, count + 1, dtype="f4"))


def nodes(count: int, spacing: float) -> np.ndarray:
    """The places of `count` samples `spacing` apart about 0."""
    return (np.arange(count) - (count - 1) / 2) * spacing


@dataclass(frozen=True, eq=False)
class Beam:
    """The profile common to all shots, with distances in radii. The default is the Gaussian.

    Parameters
    ----------
    coefficients
        A square array a for the profile Σ a[i, j] ψ_i(row) ψ_j(col), in Gauss-Hermite functions.
    image
        In their place, the profile as a square picture about the dome's centre. It is 0 outside.
    spacing
        The distance between the pixels of `image`, in radii.

    Examples
    --------
    >>> Beam().sample(np.array([0.0, 1.0]), np.array([0.0])).round(3).tolist()
    [[1.0], [0.607]]
    """

    coefficients: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))
    image: np.ndarray | None = None
    spacing: float = 1.0

    def __post_init__(self) -> None:
        values = np.asarray(self.coefficients if self.image is None else self.image, float)
        if values.ndim != 2 or len(values) != values.shape[1] or not np.isfinite(values).all():
            raise MosaicError("A beam needs a square array of finite numbers")
        if not (values.any() and 0 < self.spacing < np.inf):
            raise MosaicError("A beam needs some light, and a positive spacing")
        object.__setattr__(self, "coefficients" if self.image is None else "image", values)

    @property
    def order(self) -> int:
        """The highest term of the profile's series along an axis; 0 for the Gaussian."""
        return len(self.coefficients if self.image is None else self.image) - 1

    @property
    def extent(self) -> float:
        """How far from the centre there is any light, in radii along an axis."""
        if self.image is None:
            return GAUSSIAN_EXTENT + self.order**0.5
        return (len(self.image) + 1) / 2 * self.spacing

    def sample(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """The profile on the grid of `rows` × `cols`, in radii; leading axes are broadcast."""
        return self.factor(rows, 0) @ np.swapaxes(self.factor(cols, 1), -1, -2)

    def picture(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """`sample` for one grid, without the shortcuts that it takes for speed."""
        if self.image is None:
            return self.sample(rows, cols)
        return self._interpolation(rows) @ self.image @ self._interpolation(cols).T

    def factor(self, x: np.ndarray, axis: int, slope: bool = False) -> np.ndarray:
        """The profile is Σ_r f_r(row) g_r(col): f (axis 0) or g at `x`, with r on a new last axis.

        With `slope`, their derivatives.
        """
        if self.image is None and not self.order:
            values = np.exp(-0.5 * x * x) * (1 if axis else float(self.coefficients[0, 0]))
            return (-x * values if slope else values)[..., None]
        if self.image is None:
            values = hermite_functions(x, self.order)
            values = hermite_slopes(x, values) if slope else values
            return values if axis else np.dot(values, self.coefficients.astype(x.dtype))
        table, step = self._tables[axis], self.spacing / _OVERSAMPLING
        place = np.clip(x / step + (len(table) - 1) / 2, 0, len(table) - 1)
        below = np.minimum(place.astype(int), len(table) - 2)
        values, rise = table.take(below, 0), np.diff(table, axis=0).take(below, 0)
        return rise / step if slope else values + rise * (place - below).astype(x.dtype)[..., None]

    def under_peak(self) -> "Beam":
        """The same picture with a peak of 1: its brightest 2%, so that noise does not raise it."""
        assert self.image is not None
        places = np.linspace(-2, 2, 81)
        values = np.sort(self.sample(places, places), None)[::-1]
        peak = values[: np.searchsorted(values.cumsum(), 0.02 * values.sum()) + 1].mean()
        return Beam(image=self.image / peak, spacing=self.spacing)

    def _interpolation(self, x: np.ndarray) -> np.ndarray:
        count, spacing = self.order + 1, self.spacing
        return sines(x, count, spacing) @ sines(nodes(count, spacing), count, spacing).T

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        """The singular vectors of `image` that matter, finely interpolated."""
        assert self.image is not None
        left, sizes, right = np.linalg.svd(self.image)
        rank = np.count_nonzero(sizes > LEAST_SINGULAR_VALUE * sizes[0])
        fine = nodes((len(left) + 1) * _OVERSAMPLING + 3, self.spacing / _OVERSAMPLING)
        interpolate = self._interpolation(fine.astype(np.float32))
        factors = left[:, :rank] * sizes[:rank], right[:rank].T
        return [(interpolate @ factor).astype(np.float32) for factor in factors]


@dataclass(frozen=True, eq=False)
class Domes:
    """Each shot's light.

    Parameters
    ----------
    centers, radii
        (K, 2) as (row, col), and (K,) radii w, in pixels.
    gains
        (K,) pulse energies, relative to the usual one.
    beam
        The profile that they share.

    Examples
    --------
    >>> domes = Domes(np.array([[5.0, 5.0]]), np.array([2.0]), np.array([0.5]))
    >>> float(domes.light(0, (0, 0), (11, 11)).max())
    0.5
    """

    centers: np.ndarray
    radii: np.ndarray
    gains: np.ndarray
    beam: Beam = field(default_factory=Beam)

    @classmethod
    def of(cls, theta: np.ndarray, beam: Beam) -> "Domes":
        """The domes with that `theta`."""
        return cls(theta[:, :2], theta[:, 2], theta[:, 3], beam)

    @property
    def theta(self) -> np.ndarray:
        """A new (K, 4) array of rows, columns, radii and gains."""
        return np.column_stack([self.centers, self.radii, self.gains])

    def __len__(self) -> int:
        return len(self.centers)

    def light(self, k: int, origin: Any, shape: Any) -> np.ndarray:
        """Dome k over the window of `shape` whose top-left pixel is `origin`."""
        rows, cols = (
            (start + np.arange(size) - center) / self.radii[k]
            for start, size, center in zip(origin, shape, self.centers[k], strict=True)
        )
        return self.gains[k] * self.beam.sample(rows, cols)

    def distances(self, rows: np.ndarray, cols: np.ndarray) -> list[np.ndarray]:
        """How far each shot's (K, n) `rows` and `cols` lie from its centre, in radii."""
        return [
            ((places - self.centers[:, axis, None]) / self.radii[:, None]).astype(places.dtype)
            for axis, places in enumerate((rows, cols))
        ]

    def distance(self, other: "Domes", shots: np.ndarray | slice = slice(None)) -> float:
        """‖θ - θ'‖ as the 2012 paper defines it (eq. 17): the norms of rows, columns and radii."""
        centers = np.linalg.norm((self.centers - other.centers)[shots], axis=0).sum()
        return float(centers + np.linalg.norm((self.radii - other.radii)[shots]))
