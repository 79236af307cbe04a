"""What the workstation's numba kernels share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.extending import intrinsic


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, release the GIL, and cache the machine code where there is room to.

    The cache does not notice edits to a callee in another file: delete `__pycache__` after one.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # a read-only install with no writable home
        compiled.enable_caching()
    return compiled


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """The count is signed, since numba would mix an unsigned one with other integers into a float."""
    count = numba.types.Integer.from_bitwidth(word.bitwidth)
    return count(word), lambda context, builder, signature, words: builder.ctpop(words[0])
