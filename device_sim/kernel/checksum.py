"""XXH64, as Yann Collet specifies it: it checks a file at memory speed on every target."""

from typing import Any

import numpy as np

from device_sim.kernel.memory import Address, function, inline, octets, unaligned_word, words

Unsigned = Any  # np.uint64, whose arithmetic wraps

PRIME_1 = np.uint64(0x9E3779B185EBCA87)
PRIME_2 = np.uint64(0xC2B2AE3D27D4EB4F)
PRIME_3 = np.uint64(0x165667B19E3779F9)
PRIME_4 = np.uint64(0x85EBCA77C2B2AE63)
PRIME_5 = np.uint64(0x27D4EB2F165667C5)


@inline
def _rotate(word: Unsigned, places: int) -> Unsigned:
    return word << np.uint64(places) | word >> np.uint64(64 - places)


@inline
def _mix(state: Unsigned, word: Unsigned) -> Unsigned:
    return _rotate(state + word * PRIME_2, 31) * PRIME_1


@inline
def scramble(word: Unsigned) -> Unsigned:
    word = (word ^ word >> np.uint64(33)) * PRIME_2
    word = (word ^ word >> np.uint64(29)) * PRIME_3
    return word ^ word >> np.uint64(32)


@function
def xxh64(data: Address, size: int, seed: int) -> Any:
    start, zero = np.uint64(seed), np.uint64(0)
    state = start + PRIME_5
    if size >= 32:
        a, b, c, d = start + PRIME_1 + PRIME_2, start + PRIME_2, start, start - PRIME_1
        for at in range(0, size & -32, 32):
            a, b = _mix(a, unaligned_word(data + at)), _mix(b, unaligned_word(data + at + 8))
            c, d = _mix(c, unaligned_word(data + at + 16)), _mix(d, unaligned_word(data + at + 24))
        state = _rotate(a, 1) + _rotate(b, 7) + _rotate(c, 12) + _rotate(d, 18)
        for lane in (a, b, c, d):
            state = (state ^ _mix(zero, lane)) * PRIME_1 + PRIME_4
    state += np.uint64(size)
    for at in range(size & -32, size & -8, 8):
        state = _rotate(state ^ _mix(zero, unaligned_word(data + at)), 27) * PRIME_1 + PRIME_4
    if size & 4:
        half = zero
        for i in range(4):
            half |= np.uint64(octets(data)[(size & -8) + i]) << np.uint64(8 * i)
        state = _rotate(state ^ half * PRIME_1, 23) * PRIME_2 + PRIME_3
    for at in range(size & -4, size):
        state = _rotate(state ^ np.uint64(octets(data)[at]) * PRIME_5, 11) * PRIME_1
    return np.int64(scramble(state))


@function
def checksum(data: Address, size: int, out: Address) -> int:
    words(out)[0] = xxh64(data, size, 0)
    return 0
