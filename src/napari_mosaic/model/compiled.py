"""How kernels are compiled: serial, free of the GIL, and cached on disk."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba


def kernel(function: Callable[..., Any], finite: bool = False) -> Any:
    """Compile `function`. Unless its input is `finite`, tests for NaN keep their meaning."""
    fastmath = finite or {"reassoc", "contract", "nsz", "arcp"}
    compiled = numba.njit(function, nogil=True, fastmath=fastmath, error_model="numpy")
    # With a read-only installation and home there is no cache, and each run compiles anew.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def finite_kernel(function: Callable[..., Any]) -> Any:
    return kernel(function, finite=True)


def is_cached(compiled: Any) -> bool:
    """Whether a kernel is in memory, or has been compiled to disk before."""
    if compiled.stats.cache_path is None:
        return bool(compiled.signatures)
    source = Path(compiled.py_func.__code__.co_filename)
    indexes = Path(compiled.stats.cache_path).glob(f"{source.stem}.{compiled.__name__}-*.nbi")
    return bool(compiled.signatures) or any(indexes)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile `function` into each kernel that calls it."""
    return numba.njit(function, inline="always")
