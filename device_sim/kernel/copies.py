"""Finding a query's own copy in a crowd.

Signs are searched for, not rounded, so among many items that are nearer than their codes can tell, the copy
of a query may not score best. Once CROWD items score as well as a copy might, the query is therefore encoded
like an item, and whatever has that very code comes first. Other queries never pay for that.
"""

import numpy as np

from device_sim.kernel.encode import encode_signs
from device_sim.kernel.memory import Address, Struct, floats, function, inline, words
from device_sim.kernel.query import CROWD, IN_ONE_PIECE, highest_score, score_of
from device_sim.kernel.slots import word_in


@inline
def matches_copies(index: Struct) -> bool:
    return index.copy_margin > 0 and index.planes > 0 and index.residual_planes == 0


@function
def expect_copies(index: Struct, query: Struct) -> None:
    """For a query that has been aimed."""
    query.near_count, query.copy_score = 0, -1
    if matches_copies(index):
        margin = np.float64(index.copy_margin) * max(query.term / index.usual_term, 1.0)
        query.copy_score = highest_score(query, query.own_estimate + margin)


@function
def use_own_code(index: Struct, query: Struct) -> None:
    """Its `own_code` is known from here on."""
    query.near_count, query.copy_score = CROWD, score_of(index, query, query.own_code, IN_ONE_PIECE)


@function
def encode_query(index: Struct, query: Struct, scratch: Address) -> None:
    encode_signs(index, floats(query.centred), query.own_code, scratch)
    use_own_code(index, query)


@function
def has_own_code(index: Struct, query: Struct, slot: int) -> bool:
    differences = 0
    for word in range(index.words):
        differences |= word_in(index, slot, word) ^ words(query.own_code)[word]
    return differences == 0
