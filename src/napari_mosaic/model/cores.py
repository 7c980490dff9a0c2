"""How a restoration uses the processor's cores."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

# Starting a thread costs about as much as a pass over this many pixels.
_PIXELS_FOR_A_THREAD = 1_000_000

# glibc hands freed memory back to the system, and faults it in again for the next mosaic, unless it
# has once seen a block this large freed. That costs a fifth of a small restoration.
np.empty(30 << 20, np.uint8)

_thread = threading.local()
_lock, _limit, _running = threading.Lock(), ExitStack(), 0


def usable_cores() -> int:
    """The cores on which this process may run."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def one_core_each() -> None:
    """Mark this thread as one of a pool that fills every core, so that it starts no more."""
    _thread.alone = True


def own_cores() -> int:
    """The cores that this thread may use."""
    return 1 if getattr(_thread, "alone", False) else usable_cores()


def in_parts(work: Callable[[int, int], None], count: int, pixels: int) -> None:
    """Call `work(first, last)` on parts of `range(count)`, on every core if `pixels` is large."""
    parts = min(own_cores(), count, pixels // _PIXELS_FOR_A_THREAD)
    if parts < 2:
        work(0, count)
        return
    cuts = [count * part // parts for part in range(parts + 1)]
    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(work, cuts[:-1], cuts[1:]))


@contextmanager
def alongside() -> Iterator[Callable[[Callable[[], None]], None]]:
    """A function that starts work on another core, if there is one, once the last work is done."""
    if own_cores() < 2:
        yield lambda work: work()
        return
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(lambda: None)

        def start(work: Callable[[], None]) -> None:
            nonlocal running
            running.result()
            running = pool.submit(work)

        yield start
        running.result()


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
