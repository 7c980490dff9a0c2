"""Where each part of one image lies in another: still, moved with the camera, or on its own.

OpenCV's optical flow finds the motion. It knows nothing of noise, so Lucas-Kanade steps that do
then refine it, and each cell takes the simplest motion that fits. The constants were chosen on
moving scenes made from the training photographs.
"""

from functools import cached_property

import cv2
import numpy as np

from napari_mosaic.image import cell_grid as grid
from napari_mosaic.image.cell_grid import CELL, smoothed
from napari_mosaic.model.compiled import finite_kernel

# The camera is fitted to this share of the cells, or to so many of them if that is fewer, and
# explains those that it misses by less than the flow's own scatter, in pixels.
_LANDMARK_SHARE, _MOST_LANDMARKS, _SCATTER = 0.12, 300, 0.7
# Each kind of motion is even over a width, in cells. More freedom fits more of the noise, so each
# also has a price: it must lower the misfit by that share of the noise's variance to be chosen. The
# camera's motion includes perspective and parallax; then come large things, and small ones.
_CAMERA_WIDTH, _CAMERA_PRICE = 5.0, 0.01
_OBJECTS = (2.0, 0.025), (0.8, 0.08)
# A motion that meets other pixels meets other noise, and may win by chance. It pays this as well.
_JUMP_PRICE = 0.015
# The flow's pyramid reaches about twice this share of the field's side.
_LEAP = 1 / 16
# Neighbouring cells are not independent, so the sign test asks for this many standard deviations.
_SIGNS = 4.0
# How far a step may move a plain part of the scene, in pixels.
_STEP = 0.8
# After a step of less than this many pixels, another would gain nothing.
_SETTLED = 0.06
# A cell with this many times the median misfit counts half. A misfit that a shift of so many pixels
# would explain is no outlier.
_OUTLIER, _SLACK = 5.0, 0.22


class View:
    """A lightly denoised image of whole cells, and the `precision`, 1/variance, of its raw pixels.

    Attributes
    ----------
    cells, slopes
        The cells' means, and the image's derivatives across and down.
    structure
        The structure tensor of each cell, weighted by the precision, as (xx, xy, yy).
    """

    def __init__(self, image: np.ndarray, precision: np.ndarray) -> None:
        self.image, self.precision, self.cells = image, precision, grid.on_cells(image)
        self.slopes = across, down = (
            cv2.Sobel(image, -1, 1, 0, ksize=1, scale=0.5),
            cv2.Sobel(image, -1, 0, 1, ksize=1, scale=0.5),
        )
        pairs = (across, across), (across, down), (down, down)
        self.structure = np.dstack([grid.on_cells(a * b * precision) for a, b in pairs])

    @cached_property
    def detail(self) -> np.ndarray:
        """Each cell's squared slope, in units of the noise."""
        return self.structure[..., 0] + self.structure[..., 2]

    @cached_property
    def bytes(self) -> np.ndarray:
        """In eight bits, whatever the exposure. Glints are clipped."""
        top = float(np.quantile(self.cells, 0.99))
        return cv2.convertScaleAbs(self.image, alpha=200 / top if top > 0 else 0)

    @cached_property
    def landmarks(self) -> np.ndarray:
        """The cells whose detail best fixes a shift in both directions, as flat indices."""
        xx, xy, yy = cv2.split(smoothed(self.structure, 1))
        order = np.argsort(((xx * yy - xy * xy) / (xx + yy + 1e-20)).ravel())
        best = order[-round(_LANDMARK_SHARE * len(order)) :]
        return best[:: max(len(best) // _MOST_LANDMARKS, 1)]


def optical_flow(view: View, other: View) -> np.ndarray:
    """By dense inverse search (Kroeger et al., 2016), at half the resolution."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(1)
    search.setGradientDescentIterations(12)
    search.setVariationalRefinementIterations(2)
    leap, image = _leap(view, other), other.bytes
    if leap.any():
        shift = np.column_stack([np.eye(2), -leap])
        image = cv2.warpAffine(image, shift, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    no_guess = np.empty(0, np.float32)
    return grid.on_cells(search.calc(view.bytes, image, no_guess)) + leap


def _leap(view: View, other: View) -> np.ndarray:
    """By phase correlation, a shift of the whole scene that the flow could miss; or else zeros."""
    ours, theirs = (one.cells - one.cells.mean() for one in (view, other))
    window = cv2.createHanningWindow(ours.shape[::-1], cv2.CV_32F)
    shift = np.nan_to_num(cv2.phaseCorrelate(ours * window, theirs * window)[0])
    leap = np.rint(CELL * shift).astype(np.float32)
    if np.hypot(*shift) > _LEAP * min(ours.shape):
        moved = grid.cells_along(theirs, np.full((*ours.shape, 2), leap))
        if np.abs(ours - moved).sum() < np.abs(ours - theirs).sum():
            return leap
    return 0 * leap


def camera_motion(view: View, flow: np.ndarray) -> np.ndarray:
    """The affine flow that most of the view's landmarks follow."""
    places = grid.cell_places(flow)
    here, moves = (values.reshape(-1, 2)[view.landmarks] for values in (places, flow))
    matrix, _ = cv2.estimateAffine2D(
        here, here + moves, ransacReprojThreshold=_SCATTER, maxIters=200, refineIters=3
    )
    return np.zeros_like(flow) if matrix is None else cv2.transform(places, matrix) - places


class Match:
    """How well `other` fits a view along a flow, and how that changes with the flow."""

    def __init__(self, view: View, other: np.ndarray, flow: np.ndarray) -> None:
        self.view, self.flow = view, flow
        moved = grid.image_along(other, flow, sharp=False) if flow.any() else other
        self.misfit, self.pull = _compare(view.image, moved, view.precision, view.slopes, flow)

    def refined(self, width: float, base: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A Lucas-Kanade step to a flow that differs smoothly from `base`; and its misfit."""
        misfit, structure, rest = smoothed(self.misfit, 0.7), self.view.structure, self.flow - base
        usual = _OUTLIER * float(np.median(misfit[::3, ::3])) + 1e-9
        sums = smoothed(_equations(structure, self.pull, rest, misfit, usual), width)
        prior = 1 / (4 * np.pi * (_STEP * width * CELL) ** 2)
        step, change = _solve(sums, prior, structure, self.pull, rest)
        return self.flow + step, self.misfit + change


def fits_clearly_better(misfits: np.ndarray, others: np.ndarray) -> bool:
    """A sign test on the misfits of the same cells under two motions."""
    lead = 2 * np.count_nonzero(misfits < others) - len(misfits)
    return bool(lead > _SIGNS * len(misfits) ** 0.5)


def simplest_motion(view: View, other: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """For each cell: no motion or the camera's, unless a refinement of `flow` is clearly better.

    `other` is another view's image, at this one's exposure.
    """
    affine = camera = camera_motion(view, flow)
    for _ in range(2):
        start = camera
        camera, misfit = Match(view, other, start).refined(_CAMERA_WIDTH, affine)
        if np.abs((camera - start).reshape(-1, 2)[view.landmarks]).mean() < _SETTLED:
            break
    still = Match(view, other, np.zeros_like(flow))
    options = [(still.flow, still.misfit, _CAMERA_PRICE), (camera, misfit, _CAMERA_PRICE)]
    # Where the scene is too plain to tell, it does what most of its detail does.
    if fits_clearly_better(misfit.flat[view.landmarks], still.misfit.flat[view.landmarks]):
        options.reverse()
    free = Match(view, other, flow)
    options += [(*free.refined(width, affine), price) for width, price in _OBJECTS]
    (best, misfit, _), *others = options
    least = smoothed(misfit, 1)
    for motion, misfit, price in others:
        apart = np.minimum(cv2.magnitude(*cv2.split(motion - best)), 1)
        cost = smoothed(misfit, 1) + price
        better = cost + _JUMP_PRICE * np.square(apart) < least
        best = cv2.copyTo(motion, better.view(np.uint8), best)
        least = np.where(better, cost, least)
    return best


@finite_kernel
def _compare(
    image: np.ndarray,
    moved: np.ndarray,
    precision: np.ndarray,
    slopes: tuple[np.ndarray, np.ndarray],
    flow: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's mean squared difference, and minus half its gradient while it is in view."""
    rows, cols = flow.shape[:2]
    misfit, pull = np.zeros((rows, cols), np.float32), np.zeros((rows, cols, 2), np.float32)
    across, down = slopes
    for m in range(rows):
        for n in range(cols):
            squares = right = below = np.float32(0)
            for i in range(m * CELL, m * CELL + CELL):
                for j in range(n * CELL, n * CELL + CELL):
                    p = np.uint64(i), np.uint64(j)
                    difference = image[p] - moved[p]
                    weighted = difference * precision[p]
                    squares += weighted * difference
                    right += weighted * across[p]
                    below += weighted * down[p]
            misfit[m, n] = squares / CELL**2
            row, col = m + flow[m, n, 1] / CELL, n + flow[m, n, 0] / CELL
            if -0.5 < row < rows - 0.5 and -0.5 < col < cols - 0.5:
                pull[m, n, 0], pull[m, n, 1] = right / CELL**2, below / CELL**2
    return misfit, pull


@finite_kernel
def _equations(
    structure: np.ndarray, pull: np.ndarray, flow: np.ndarray, misfit: np.ndarray, usual: float
) -> np.ndarray:
    """Each cell's normal equations for the flow, its present flow, and the weight of them all."""
    rows, cols = misfit.shape
    terms = np.empty((rows, cols, 8), np.float32)
    for m in range(rows):
        for n in range(cols):
            xx, xy, yy = structure[m, n, 0], structure[m, n, 1], structure[m, n, 2]
            x, y = flow[m, n, 0], flow[m, n, 1]
            weight = 1 / (1 + (misfit[m, n] / (usual + _SLACK**2 * (xx + yy))) ** 2) + 1e-6
            bx, by = pull[m, n, 0] + xx * x + xy * y, pull[m, n, 1] + xy * x + yy * y
            for k, value in enumerate((xx, xy, yy, bx, by, x, y, np.float32(1))):
                terms[m, n, k] = weight * value
    return terms


@finite_kernel
def _solve(
    sums: np.ndarray, prior: float, structure: np.ndarray, pull: np.ndarray, flow: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's step, drawn to the flow's local mean by `prior`, and the change in its misfit."""
    rows, cols = flow.shape[:2]
    step, change = np.empty_like(flow), np.empty((rows, cols), np.float32)
    for m in range(rows):
        for n in range(cols):
            s, own = sums[m, n], structure[m, n]
            xx, xy, yy = s[0] + prior, s[1], s[2] + prior
            bx, by = s[3] + prior * s[5] / s[7], s[4] + prior * s[6] / s[7]
            determinant = max(xx * yy - xy * xy, prior * (xx + yy) / 2)
            x = step[m, n, 0] = (yy * bx - xy * by) / determinant - flow[m, n, 0]
            y = step[m, n, 1] = (xx * by - xy * bx) / determinant - flow[m, n, 1]
            curvature = own[0] * x * x + 2 * own[1] * x * y + own[2] * y * y
            change[m, n] = curvature - 2 * (x * pull[m, n, 0] + y * pull[m, n, 1])
    return step, change
