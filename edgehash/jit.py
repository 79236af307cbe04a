"""The numba decorator for workstation kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, release the GIL, and cache the machine code where there is room to.

    The cache does not notice edits to a callee in another file: delete `__pycache__` after one.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # a read-only install with no writable home
        compiled.enable_caching()
    return compiled
