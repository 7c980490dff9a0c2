"""The process-wide settings that a restoration's speed depends on."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

# glibc hands freed memory back to the system, and faults it in again for the next mosaic, unless it
# has once seen a block this large freed. That costs a fifth of a small restoration.
np.empty(30 << 20, np.uint8)

_lock, _limit, _running = threading.Lock(), ExitStack(), 0


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Our matrices are small, and BLAS's idle threads spin on the cores that we need."""
    global _running
    with _lock:
        if not _running:
            _limit.enter_context(_libraries().limit(limits=1))
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                _limit.close()
