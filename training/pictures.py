"""The pictures that patches are cut from: photographs, and drawn scenes."""

import string
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

SIDE = 640
# Drawn at twice the size and reduced, so that edges fall between pixels.
CANVAS = 2 * SIDE
# Pictures of one place stay on one side of the split.
SAME_PLACE = ("aerial-", "road-", "street-")
HELD_OUT_PLACE = "street-berlin-"


def split(folder: Path) -> tuple[list[Path], list[Path]]:
    """The photographs to train on, and those held out for validation."""
    paths = sorted(folder.glob("*.png"))
    held = [path for path in paths if not path.name.startswith(SAME_PLACE)][4::12]
    held += [path for path in paths if path.name.startswith(HELD_OUT_PLACE)]
    return [path for path in paths if path not in held], held


def read(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("L"), np.float32) / 255


def drawn(seed: int, photographs: list[Path]) -> np.ndarray:
    """Overlapping shapes filled with shading, stripes or photographs; bar targets; text."""
    rng = np.random.default_rng(seed)
    textures = [read(photographs[k]) for k in rng.integers(len(photographs), size=6)]
    canvas = Image.fromarray(_filling(rng, CANVAS, textures))
    smallest = _log_uniform(rng, 14, 110)
    for _ in range(int(min(1500, 9e4 / smallest**1.4))):
        side = int(min(smallest * rng.random() ** -0.6, 600))
        kind = rng.choice(
            [_polygon, _ellipse, _strokes, _bars, _text], p=[0.4, 0.3, 0.14, 0.07, 0.09]
        )
        mask = Image.new("L", (side, side))
        kind(rng, ImageDraw.Draw(mask), side)
        if rng.random() < 0.6:
            mask = mask.rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR)
        corner = tuple(int(x) for x in rng.integers(-side // 2, CANVAS - side // 2, 2))
        canvas.paste(Image.fromarray(_filling(rng, side, textures)), corner, mask)
    reduction = Image.Resampling.BOX if seed % 2 else Image.Resampling.BICUBIC
    return np.asarray(canvas.resize((SIDE, SIDE), reduction), np.float32) / 255


def _log_uniform(rng, low, high):
    return low * (high / low) ** rng.random()


def _filling(rng, side, textures):
    rows, cols = np.ogrid[:side, :side]
    rows, cols = rows.astype(np.float32), cols.astype(np.float32)

    def wave(period):
        angle = rng.uniform(0, np.pi)
        along = float(np.cos(angle)) * rows + float(np.sin(angle)) * cols
        return 2 * np.pi * along / period + rng.uniform(0, 7)

    values = rng.uniform(0.05, 0.95) + rng.uniform(0, 0.2) * np.sin(wave(side * rng.uniform(1, 5)))
    if rng.random() < 0.55:
        texture = textures[rng.integers(len(textures))]
        top, left = (rng.integers(max(size - side // 2, 1)) for size in texture.shape)
        box = (left, top, min(left + side / 2, texture.shape[1]), min(top + side / 2, len(texture)))
        patch = np.asarray(Image.fromarray(texture).resize((side, side), box=box))
        values = values + rng.uniform(0.2, 1) * (patch - patch.mean())
    if rng.random() < 0.3:
        period, depth = _log_uniform(rng, 4.2, 30), _log_uniform(rng, 0.04, 0.4)
        for _ in range(1 + (rng.random() < 0.3)):
            # Folds and perspective bend real stripes.
            bend = sum(rng.random() ** 2 * n / period * np.sin(wave(n)) for n in (90, 300)) * 0.4
            stripes = np.tanh(_log_uniform(rng, 0.5, 4) * (np.sin(wave(period) + bend)))
            values = values + depth * stripes * (0.8 + 0.3 * np.sin(wave(200)))
    return np.uint8(np.clip(values, 0, 1) * 255 + 0.5)


def _polygon(rng, draw, side):
    if rng.random() < 0.5:
        draw.rectangle([0, 0, side * rng.uniform(0.1, 1), side * rng.uniform(0.1, 1)], 255)
    else:
        draw.polygon(list(rng.uniform(0, side, 2 * rng.integers(3, 6))), 255)


def _ellipse(rng, draw, side):
    draw.ellipse([0, 0, side - 1, side * rng.uniform(0.3, 1)], 255)


def _strokes(rng, draw, side):
    for _ in range(rng.integers(1, 5)):
        width = int(rng.integers(1, 7))
        if rng.random() < 0.6:
            draw.line(list(rng.uniform(0, side, 4)), 255, width)
        else:
            draw.arc([0, 0, side, side * rng.uniform(0.3, 1)], *rng.uniform(0, 360, 2), 255, width)


def _bars(rng, draw, side):
    period = _log_uniform(rng, 4, max(side / 3, 5))
    for left in np.arange(0, side - period / 2, period)[: rng.choice([3, 5, 40])]:
        draw.rectangle([left, 0, left + period / 2 - 1, max(2.5 * period, side / 2)], 255)


def _text(rng, draw, side):
    size = int(_log_uniform(rng, 14, max(side / 2, 15)))
    letters = list(string.ascii_letters + string.digits + "    ")
    lines = ("".join(rng.choice(letters, 2 * side // size + 1)) for _ in range(side // size + 1))
    font = ImageFont.load_default(size)
    draw.text((0, 0), "\n".join(lines), 255, font, stroke_width=int(rng.integers(size // 20 + 1)))
