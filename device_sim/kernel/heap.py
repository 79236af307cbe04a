"""A max-heap of keys, each `score << 32 | item`, for the k best hits and for sorting.

Equal scores go to the lower id. In the file the item numbers give that order by themselves; once the
journal's items are among the keys, callers pass `by_id` and ties look the ids up.
"""

from device_sim.abi import IDS
from device_sim.kernel.columns import compare, value_of
from device_sim.kernel.memory import Pointer, Struct, function, inline

ITEM_BITS = 0xFFFFFFFF


@function
def _has_lower_id(index: Struct, left: int, right: int) -> bool:
    return compare(value_of(index, IDS, left & ITEM_BITS), value_of(index, IDS, right & ITEM_BITS)) < 0


@inline
def precedes(index: Struct, left: int, right: int, by_id: bool) -> bool:
    if by_id and left >> 32 == right >> 32 and max(left, right) & ITEM_BITS >= index.count:
        return _has_lower_id(index, left, right)
    return left < right


@inline
def _sink(index: Struct, keys: Pointer, count: int, hole: int, key: int, by_id: bool) -> None:
    child = 2 * hole + 1
    while child < count:
        child += precedes(index, keys[child], keys[min(child + 1, count - 1)], by_id)
        if not precedes(index, key, keys[child], by_id):
            break
        keys[hole] = keys[child]
        hole, child = child, 2 * child + 1
    keys[hole] = key


@function
def sink(index: Struct, keys: Pointer, count: int, hole: int, key: int, by_id: bool) -> None:
    """Put `key` in place of `keys[hole]` and restore the heap below it."""
    if by_id:
        _sink(index, keys, count, hole, key, True)
    else:  # its own copy, which has no unpredictable branch between the children
        _sink(index, keys, count, hole, key, False)


@function
def heapify(index: Struct, keys: Pointer, count: int, by_id: bool) -> None:
    for hole in range((count >> 1) - 1, -1, -1):
        sink(index, keys, count, hole, keys[hole], by_id)


@function
def sort(index: Struct, keys: Pointer, count: int, by_id: bool) -> None:
    in_order = 1
    while in_order < count and precedes(index, keys[in_order - 1], keys[in_order], by_id):
        in_order += 1
    if in_order >= count:
        return
    heapify(index, keys, count, by_id)
    for last in range(count - 1, 0, -1):
        key, keys[last] = keys[last], keys[0]
        sink(index, keys, last, 0, key, by_id)
