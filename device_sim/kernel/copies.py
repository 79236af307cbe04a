"""Finding a query's own copy in a crowd.

Signs are searched for, not rounded, so among many items that are nearer than their codes can tell, the copy
of a query may not score best. Once CROWD items score as well as a copy might, the query is therefore encoded
like an item, and whatever has that very code comes first. Other queries never pay for that.
Under product codes, every query has its own code at no cost.
"""

from device_sim.format import DOT
from device_sim.kernel.encode import encode_signs
from device_sim.kernel.heap import ITEM_BITS
from device_sim.kernel.memory import Address, Struct, floats, function, inline, words
from device_sim.kernel.query import (
    CROWD,
    IN_ONE_PIECE,
    NO_LIMIT,
    estimate_of,
    highest_score,
    raw_estimate,
    score_of,
)
from device_sim.kernel.slots import word_in

ROUNDING = 1.01  # covers projections that another runtime has summed


@inline
def matches_copies(index: Struct) -> bool:
    has_what_it_takes = index.parts > 0 or (index.planes > 0 and index.usual_term > 0)
    return has_what_it_takes and index.metric != DOT and index.residual_planes == 0


@inline
def _margin_unit(index: Struct, query: Struct) -> float:
    return max(query.term / index.usual_term, 1.0)


@function
def margin_needed(index: Struct, query: Struct, code: Address) -> float:
    """For an item with the query's vector and this code to count as a possible copy."""
    above_zero = raw_estimate(query, score_of(index, query, code, IN_ONE_PIECE)) - query.zero
    return ROUNDING * above_zero / _margin_unit(index, query)


@function
def expect_copies(index: Struct, query: Struct, response: float) -> None:
    """Set the most that a copy may score. For a query unlike those of the calibration, that is unknown."""
    is_usual = index.least_term <= query.term <= index.most_term
    is_usual &= index.least_share * query.term <= response <= index.most_share * query.term
    query.copy_score = NO_LIMIT - 1
    if is_usual:
        margin = max(index.copy_margin, index.journal_margin) * _margin_unit(index, query)
        query.copy_score = highest_score(query, query.zero + margin)


@function
def use_own_code(index: Struct, query: Struct) -> None:
    """Its `own_code` is known from here on."""
    query.near_count, query.copy_score = CROWD, score_of(index, query, query.own_code, IN_ONE_PIECE)


@function
def encode_query(index: Struct, query: Struct, scratch: Address) -> None:
    encode_signs(index, floats(query.centred), query.own_code, scratch)
    use_own_code(index, query)


@function
def best_is_copy(index: Struct, query: Struct, runner_up: int) -> bool:
    """Where the calibration cannot bring copies to 0, a hit that stands out from the next is checked."""
    if not (index.copy_gap > 0 and matches_copies(index)) or query.near_count == CROWD:
        return False
    merit = query.best >> 32
    if merit != runner_up and estimate_of(query, merit) > index.copy_gap * estimate_of(query, runner_up):
        return False
    encode_query(index, query, query.scratch)
    return has_own_code(index, query, query.best & ITEM_BITS)


@function
def has_own_code(index: Struct, query: Struct, slot: int) -> bool:
    differences = 0
    for word in range(index.words):
        differences |= word_in(index, slot, word) ^ words(query.own_code)[word]
    return differences == 0
