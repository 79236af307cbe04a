"""The k best Hamming hits by counting: scores are small integers, so a hit costs far less than in a heap.

It needs hits to come in order of id, so it serves the scan of a file without partitions. `edge` is the
score of the k-th best so far, and `within` counts the hits at or below it.
"""

from device_sim.kernel.heap import heapify
from device_sim.kernel.memory import Address, Struct, clear, function, inline, ints, words


@inline
def tally_bytes(index: Struct) -> int:
    return 4 * 64 * index.words + 64


@function
def start_tally(index: Struct, query: Struct, counts: Address) -> None:
    clear(counts, tally_bytes(index))
    query.counts, query.edge, query.within = counts, 64 * index.words, 0


@function
def _drop_beaten(query: Struct) -> None:
    keys, kept = words(query.keys), 0
    ties = query.keep - (query.within - ints(query.counts)[query.edge])
    for position in range(query.found):
        key = keys[kept] = keys[position]
        ties -= key >> 32 == query.edge
        kept += (key >> 32) - (ties >= 0) < query.edge
    query.found = kept


@inline
def tally(query: Struct, key: int) -> None:
    """The keys have room for twice as many as are kept."""
    counts = ints(query.counts)
    words(query.keys)[query.found] = key
    counts[key >> 32] += 1
    query.found, query.within = query.found + 1, query.within + 1
    while query.within - counts[query.edge] >= query.keep:
        query.within, query.edge = query.within - counts[query.edge], query.edge - 1
    if query.within >= query.keep:
        query.bound = query.edge << 32
    if query.found == 2 * query.keep:
        _drop_beaten(query)


@function
def end_tally(index: Struct, query: Struct) -> None:
    """Leave the hits as a heap would have."""
    if query.counts:
        _drop_beaten(query)
        query.counts = 0
        if query.found == query.keep:
            heapify(index, words(query.keys), query.keep, False)
            query.bound = words(query.keys)[0]
