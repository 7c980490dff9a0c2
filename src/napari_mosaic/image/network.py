"""The trained denoiser, run on onnxruntime in overlapping tiles."""

import os
import threading
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import pairwise, product
from typing import Any

import numpy as np

from napari_mosaic.model.cores import own_cores

# The network halves the resolution four times, so tiles start and end on multiples of this.
STRIDE = 16
TILE = 512
MARGIN = 64
_MOST_THREADS = 8
_loading = threading.Lock()

Window = tuple[slice, slice]


def run_network(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation for (4, h, w) planes: image, white noise, speckle and gap."""
    with _loading:
        session = _session(min(own_cores(), _MOST_THREADS))
    mean, deviation = session.run(None, {"planes": planes[None]})
    return mean[0, 0], deviation[0, 0]


def tiles(shape: tuple[int, ...]) -> Iterator[tuple[Window, Window]]:
    """Windows that cover the field, each with the part of it that is far from other windows."""
    for (rows, kept_rows), (cols, kept_cols) in product(*map(_spans, shape)):
        yield (rows, cols), (kept_rows, kept_cols)


def _spans(length: int) -> list[tuple[slice, slice]]:
    count = max(-((2 * MARGIN - length) // TILE), 1)
    cuts = [length * k // count // STRIDE * STRIDE for k in range(count)] + [length]
    spans = []
    for start, stop in pairwise(cuts):
        first = max(start - MARGIN, 0)
        spans.append((slice(first, min(stop + MARGIN, length)), slice(start - first, stop - first)))
    return spans


@cache
def _session(threads: int) -> Any:
    # onnxruntime writes a device id and queues telemetry on import, unless this is set by then.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Threads that spin while they wait take the cores from the dome fit of the next mosaic.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    model = (files("napari_mosaic.image") / "weights" / "denoiser.onnx").read_bytes()
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
