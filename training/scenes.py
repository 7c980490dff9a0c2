"""Random noise-free patches, made in batches on the training device."""

import math

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

# A processor takes few steps, and learns more from many small patches than from a few large ones.
PATCH = 128 if torch.cuda.is_available() else 64
MOST_TARGETS = PATCH**2 // 256
MOST_GLINTS = PATCH**2 // 680
CELL = 832
# The share of patches that show faint targets on smooth ground, which photographs seldom do.
SMOOTH_SHARE = 0.14
REDUCTIONS = {1.0: 0.5, 1.4: 0.22, 2.0: 0.18, 3.0: 0.1}


def uniform(count, low=0.0, high=1.0):
    return low + (high - low) * torch.rand(count, 1, 1, 1)


def log_uniform(count, low, high):
    return uniform(count, math.log(low), math.log(high)).exp()


def chance(count, probability):
    return uniform(count) < probability


def blur_matrix(widths):
    """Rows that sum to one, one matrix for each Gaussian width."""
    axis = torch.arange(PATCH)
    return torch.softmax(-((axis - axis[:, None]) ** 2) / (2 * widths**2), -1)


def blur(images, widths):
    matrix = blur_matrix(widths)
    return matrix @ images @ matrix.mT


def correlated_noise(widths):
    """Unit-variance Gaussian fields whose grains have these widths."""
    matrix = functional.normalize(blur_matrix(widths), dim=-1)
    return matrix @ torch.randn(len(widths), 1, PATCH, PATCH) @ matrix.mT


def spots(count, most, low, high, heights):
    """Up to `most` small boxes and Gaussian points a patch, `low` to `high` pixels wide."""
    axis = torch.arange(PATCH)
    shape = (count, 1, most, 1)
    size = low * (high / low) ** torch.rand(shape)
    boxed, aligned = torch.rand(shape) < 0.65, torch.rand(shape) < 0.5
    profiles = []
    for _ in range(2):
        side = size * torch.exp(0.15 * torch.randn(shape))
        side = torch.where(aligned, side.round().clamp(min=1), side)
        first = PATCH * torch.rand(shape)
        offset = (axis - torch.where(aligned, first.round(), first) - (side - 1) / 2).abs()
        box = (side / 2 + 0.5 - offset).clamp(0, 1)
        profiles.append(torch.where(boxed, box, torch.exp(-2.5 * (offset / side) ** 2)))
    present = torch.rand(shape) < log_uniform(count, 0.15, 1)
    return (profiles[0] * heights * present).mT @ profiles[1]


class Atlas:
    """Every picture at every reduction in one tensor, so that one call cuts a batch of patches."""

    def __init__(self, pictures: list[np.ndarray], shares: list[float]):
        self.across = math.ceil(math.sqrt(len(pictures) * len(REDUCTIONS)))
        self.pixels = torch.zeros(self.across * CELL, self.across * CELL)
        boxes, odds = [], []
        for picture, share in zip(pictures, shares, strict=True):
            for reduction, part in REDUCTIONS.items():
                height, width = (min(round(side / reduction), CELL) for side in picture.shape)
                kind = Image.Resampling.BOX if reduction == 2 else Image.Resampling.LANCZOS
                small = np.asarray(Image.fromarray(picture).resize((width, height), kind))
                margins = [((CELL - side) // 2, (CELL - side + 1) // 2) for side in small.shape]
                top, left = (CELL * index for index in divmod(len(boxes), self.across))
                cell = torch.from_numpy(np.pad(small, margins, "reflect"))
                self.pixels[top : top + CELL, left : left + CELL] = cell
                boxes.append([left + CELL / 2, top + CELL / 2, width, height])
                odds.append(share * part)
        self.boxes, self.odds = torch.tensor(boxes), torch.tensor(odds)

    def cut(self, count):
        """Patches that are turned, mirrored and magnified at random."""
        boxes = self.boxes[torch.multinomial(self.odds, count, True)][:, None, None]
        resampled = chance(count, 0.6)
        zoom = torch.where(resampled, log_uniform(count, 0.85, 1.9), 1)
        tilt = torch.where(chance(count, 0.5), uniform(count, 0, 1), uniform(count, -0.04, 0.04))
        # Most scenes are upright.
        turns = torch.where(chance(count, 0.5), 0, uniform(count, 0, 4).floor())
        angle = math.pi / 2 * (turns + tilt * resampled)
        axis = torch.arange(PATCH) - PATCH // 2
        x = axis[:, None] / zoom * torch.where(chance(count, 0.5), 1, -1)
        y = axis[:, None, None] / zoom * torch.where(resampled, log_uniform(count, 0.87, 1.15), 1)
        offsets = torch.cat(
            [x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()], -1
        )
        room = (boxes[..., 2:] - 0.8 * PATCH / zoom).clamp(min=0)
        centers = (boxes[..., :2] + room * (torch.rand(count, 1, 1, 2) - 0.5)).round()
        grid = (2 * (centers + offsets) + 1) / len(self.pixels) - 1
        patches = functional.grid_sample(
            self.pixels[None, None], grid.view(1, -1, PATCH, 2), "bicubic", align_corners=False
        )
        return patches.view(count, 1, PATCH, PATCH).clamp(0, 1)


def scenes(atlas: Atlas, sigma):
    """Scenes of about 0 to 1, some with faint targets of a few `sigma` and some with glints."""
    count = len(sigma)
    scene = atlas.cut(count) ** log_uniform(count, 0.6, 1.6)
    outline = correlated_noise(log_uniform(count, 8, 30)) * log_uniform(count, 8, 40)
    scene = torch.lerp(scene, scene.roll(1, 0), torch.sigmoid(outline) * chance(count, 0.15))
    scene = torch.where(chance(count, 0.15), 1 - scene, scene)
    low, high = scene.amin((2, 3), True), scene.amax((2, 3), True)
    stretched = 0.03 + 0.94 * (scene - low) / (high - low).clamp(min=0.35)
    scene = torch.lerp(scene, stretched, uniform(count) * chance(count, 0.5))
    scene = torch.where(chance(count, 0.1), blur(scene, log_uniform(count, 0.4, 1.3)), scene)

    smooth = chance(count, SMOOTH_SHARE)
    ground = blur(scene, log_uniform(count, 1.5, 12))
    ground = torch.lerp(ground.mean((2, 3), True), ground, uniform(count, -0.6, 2).clamp(0, 1))
    scene = torch.where(smooth, ground, scene)
    heights = sigma * (0.8 + 3 * torch.rand(count, 1, MOST_TARGETS, 1) ** 1.5)
    heights = heights * torch.where(torch.rand_like(heights) < 0.8, 1, -1)
    targets = spots(count, MOST_TARGETS, 2, 4, heights)
    scene = scene + targets * torch.where(smooth, chance(count, 0.9), chance(count, 0.04))

    glints = spots(count, MOST_GLINTS, 0.8, 8, 100 ** torch.rand(count, 1, MOST_GLINTS, 1) * 0.6)
    scene = torch.where(chance(count, 0.05), scene**3, scene) + glints * chance(count, 0.05)
    return scene.clamp(min=0) + log_uniform(count, 0.1, 3) * chance(count, 0.06)
