"""The denoiser: a U-Net with no biases, so that its output scales with the unit of the counts."""

import torch
from torch import nn
from torch.nn import functional

WIDTHS = (32, 64, 128, 128)
BLOCKS = (1, 2, 1, 2)
# Brightness is seen only up to this many noise levels: above it, adding a constant changes nothing.
BRIGHTNESS_REACH = 12


def convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)


class Block(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.first, self.second = convolution(width, width), convolution(width, width)
        self.second.weight.data *= 0.3

    def forward(self, x):
        return x + self.second(functional.relu(self.first(x)))


class Level(nn.Module):
    """One resolution of the U, with all the coarser ones inside it."""

    def __init__(self, widths, blocks):
        super().__init__()
        width, self.inner = widths[0], None
        self.before = nn.Sequential(*(Block(width) for _ in range(blocks[0])))
        if len(widths) > 1:
            self.down = nn.Conv2d(width, widths[1], 2, stride=2, bias=False)
            self.inner = Level(widths[1:], blocks[1:])
            self.up = nn.Conv2d(widths[1], 4 * width, 1, bias=False)
            self.after = nn.Sequential(*(Block(width) for _ in range(blocks[0])))

    def forward(self, x):
        x = self.before(x)
        if self.inner is None:
            return x
        return self.after(x + functional.pixel_shuffle(self.up(self.inner(self.down(x))), 2))


class Denoiser(nn.Module):
    """From (N, 4, h, w) planes to the posterior's mean and standard deviation, (N, 1, h, w) each.

    The planes are the image, its white noise, its speckle, and how far it is only filled in.
    """

    def __init__(self, widths=WIDTHS, blocks=BLOCKS):
        super().__init__()
        self.head = nn.Conv2d(1, widths[0], 6, stride=2, padding=2, bias=False)
        self.context = nn.Conv2d(4, widths[0], 2, stride=2, bias=False)
        self.body = Level(widths, blocks)
        self.tail = convolution(widths[0], 8)
        self.tail.weight.data *= 0.1

    def forward(self, planes):
        image, white, speckle, gap = planes.split(1, 1)
        noise = white + speckle
        level = functional.avg_pool2d(image, 8)
        level = functional.avg_pool2d(level, 3, 1, 1, count_include_pad=False)
        level = functional.interpolate(level, scale_factor=8, mode="bilinear")
        brightness = torch.minimum(functional.relu(level) / BRIGHTNESS_REACH, noise)
        x = self.head(image - level) + self.context(torch.cat([white, speckle, gap, brightness], 1))
        change, spread = functional.pixel_shuffle(self.tail(self.body(x)), 2).float().split(1, 1)
        return image + change, noise * (functional.softplus(4 * spread / noise) / 4 + 0.01)
