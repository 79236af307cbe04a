"""Product codes: each byte names one of 256 centroids for a few of the features.

A score is a sum of squared differences, so it keeps its precision however close the neighbours are. Scores
are float32 and never negative, and their bits serve as the integer that the scan compares.

The centroids are a matrix with 256 columns, in which each part has a run of rows. A part of one row may be
refined by a later part, which codes what it left over. The SUBSPACES section holds each part's first row and
then the number of rows, the part that refines each (0 for none), and the feature of each row. A row of
penalties for each part follows the centroids; they add to a score what a centroid leaves out of its items.
"""

import numpy as np

from device_sim.format import BLOCK, CENTROIDS, DOT, FLOAT_LANES, OUTLIER_MARK, Section
from device_sim.kernel.blocks import BLOCK_WORD_BYTES
from device_sim.kernel.handle import section, whole_section
from device_sim.kernel.linear import add_scaled, assign, dot, padded
from device_sim.kernel.memory import (
    INFINITY,
    Address,
    Pointer,
    Struct,
    address_of,
    as_int,
    bits_float,
    clear,
    float_bits,
    floats,
    function,
    inline,
    ints,
    lowest_bit,
    octets,
    round_up,
)
from device_sim.kernel.simd import bitmask, filled, lane_minimum, load, minimum, store

PARTS_AT_ONCE = 4  # the screen looks at its sums after this many
LANES = 2 * FLOAT_LANES
SLACK = np.float32(1 + 1e-5)  # the screen sums in another order than the score


@inline
def _first_rows(index: Struct) -> Pointer:
    return ints(whole_section(index, Section.SUBSPACES))


@inline
def _refiner(index: Struct, part: int) -> int:
    return as_int(_first_rows(index)[index.parts + 1 + part])


@inline
def _feature(index: Struct, row: int) -> int:
    return as_int(_first_rows(index)[2 * index.parts + 1 + row])


@inline
def _centroids(index: Struct, row: int) -> Pointer:
    return floats(index.projection) + (padded(index.features) + CENTROIDS * row)


@function
def centroid_rows(index: Struct) -> int:
    """How many there are, or -1 if the SUBSPACES section points outside them."""
    subspaces, first_rows = section(index, Section.SUBSPACES), _first_rows(index)
    rows = subspaces.count - 2 * index.parts - 1
    if subspaces.width != 32 or rows < 0 or first_rows[0] != 0 or first_rows[index.parts] != rows:
        return -1
    for part in range(index.parts):
        refiner = _refiner(index, part)
        if first_rows[part] >= first_rows[part + 1] or not (refiner == 0 or part < refiner < index.parts):
            return -1
    for row in range(rows):
        if not 0 <= _feature(index, row) < index.features:
            return -1
    return rows


@inline
def product_table_bytes(index: Struct) -> int:
    """A table for each part, then the screen's sums."""
    return 4 * (CENTROIDS * round_up(index.parts, PARTS_AT_ONCE) + BLOCK) if index.parts else 0


@function
def _squared_distances(index: Struct, part: int, centred: Pointer, table: Pointer) -> None:
    for column in range(0, CENTROIDS, LANES):
        sums = filled(np.float32(0), LANES)
        for row in range(_first_rows(index)[part], _first_rows(index)[part + 1]):
            differences = load(_centroids(index, row) + column, LANES) - centred[_feature(index, row)]
            sums = sums + differences * differences
        store(table + column, sums)


@function
def _negated_products(index: Struct, part: int, centred: Pointer, table: Pointer) -> None:
    centre = floats(index.projection)
    for column in range(0, CENTROIDS, LANES):
        sums = filled(np.float32(0), LANES)
        for row in range(_first_rows(index)[part], _first_rows(index)[part + 1]):
            feature = _feature(index, row)
            sums = sums - load(_centroids(index, row) + column, LANES) * (centred[feature] + centre[feature])
        store(table + column, sums)


@function
def _lower_bounds(index: Struct, part: int, centred: Pointer, table: Pointer) -> None:
    """The least squared distance that each centroid of a refined part can come to."""
    reach, refiner = np.float32(0), _refiner(index, part)
    while refiner:
        steps, longest = _centroids(index, _first_rows(index)[refiner]), np.float32(0)
        for column in range(CENTROIDS):
            longest = max(longest, abs(steps[column]))
        reach, refiner = reach + longest * SLACK, _refiner(index, refiner)
    row = _first_rows(index)[part]
    for column in range(CENTROIDS):
        gap = max(abs(centred[_feature(index, row)] - _centroids(index, row)[column]) - reach, np.float32(0))
        table[column] = gap * gap


@function
def _least(table: Pointer) -> float:
    least = load(table, FLOAT_LANES)
    for column in range(FLOAT_LANES, CENTROIDS, FLOAT_LANES):
        least = minimum(load(table + column, FLOAT_LANES), least)
    return lane_minimum(least)


@function
def encode_product(index: Struct, left: Pointer, code: Address, tables: Address) -> None:
    """Code the centred vector in `left`, and leave its error there, and its squared distances in `tables`."""
    clear(code, 8 * index.words)
    for part in range(index.parts):
        table, nearest = floats(tables) + CENTROIDS * part, 0
        _squared_distances(index, part, left, table)
        if part == 8 * index.words - 1:
            table[OUTLIER_MARK] = table[0]  # so that it is never the first of the nearest
        least = _least(table)
        for column in range(0, CENTROIDS, FLOAT_LANES):
            found = bitmask(load(table + column, FLOAT_LANES) == least)
            if found:
                nearest = column + lowest_bit(found)
                break
        octets(code)[part] = nearest
        _add_centroid(index, left, part, nearest, np.float32(-1))


@function
def is_badly_coded(index: Struct, query: Struct) -> bool:
    """Whether the query, which has been encoded, would be an outlier."""
    centred, left, width = floats(query.centred), floats(query.residual), padded(index.features)
    relative = index.max_error_share * dot(centred, centred, width) + index.harmless_error
    return index.codes_outliers != 0 and dot(left, left, width) > min(index.max_error, relative)


@function
def fill_product_tables(index: Struct, query: Struct) -> float:
    """Each table starts from 0, which lets the screen stop early. Return what that takes from a score.

    Unless the metric is dot, this also encodes the query: its `own_code`, and its error as its `residual`.
    """
    centred, total = floats(query.centred), 0.0
    if index.metric != DOT:
        assign(floats(query.residual), centred, np.float32(1), padded(index.features))
        encode_product(index, floats(query.residual), query.own_code, query.tables)
    for part in range(round_up(index.parts, PARTS_AT_ONCE)):
        table = floats(query.tables) + CENTROIDS * part
        if part >= index.parts or (index.metric != DOT and _first_rows(index)[part] >= index.features):
            clear(address_of(table), 4 * CENTROIDS)
        elif index.metric != DOT and _refiner(index, part):
            _lower_bounds(index, part, centred, table)
        else:
            if index.metric == DOT:
                _negated_products(index, part, centred, table)
            add_scaled(
                table, _centroids(index, _first_rows(index)[index.parts] + part), np.float32(1), CENTROIDS
            )
            least = _least(table)
            total += least
            for column in range(0, CENTROIDS, FLOAT_LANES):
                store(table + column, load(table + column, FLOAT_LANES) - least)
    return total


@function
def product_score(index: Struct, query: Struct, code: Address, stride: int) -> int:
    """Of the code whose bytes lie `stride` apart."""
    total = np.float32(0)
    for part in range(index.parts):
        if index.metric == DOT or _refiner(index, part) == 0:
            total += floats(query.tables)[CENTROIDS * part + octets(code)[stride * part]]
        elif _first_rows(index)[part] < index.features:
            left, stage = floats(query.centred)[_feature(index, _first_rows(index)[part])], part
            while True:
                left -= _centroids(index, _first_rows(index)[stage])[octets(code)[stride * stage]]
                stage = _refiner(index, stage)
                if stage == 0:
                    break
            total += left * left
    return min(float_bits(total) & 0x7FFFFFFF, INFINITY)


@function
def screen_product(
    index: Struct, query: Struct, codes: Address, start: int, stop: int, limit: int
) -> tuple[int, int]:
    """As the screens of `screen.py`. A block is dropped as soon as all its partial sums pass the limit."""
    most = bits_float(min(limit, INFINITY)) * SLACK
    sums = floats(query.tables + product_table_bytes(index)) + -BLOCK
    for block in range(start, stop):
        clear(address_of(sums), 4 * BLOCK)
        mask = 0
        for part in range(0, index.parts, PARTS_AT_ONCE):
            row = octets(codes + block * index.words * BLOCK_WORD_BYTES + BLOCK * part)
            tables = floats(query.tables) + CENTROIDS * part
            for slot in range(BLOCK):
                first = tables[row[slot]] + (tables + CENTROIDS)[row[slot + BLOCK]]
                second = (tables + 2 * CENTROIDS)[row[slot + 2 * BLOCK]]
                sums[slot] += first + (second + (tables + 3 * CENTROIDS)[row[slot + 3 * BLOCK]])
            mask = ~bitmask(load(sums, BLOCK) > most)
            if mask == 0:
                break
        if mask:
            return block, mask
    return stop, 0


@function
def _add_centroid(index: Struct, total: Pointer, part: int, column: int, factor: float) -> None:
    for row in range(_first_rows(index)[part], _first_rows(index)[part + 1]):
        total[_feature(index, row)] += factor * _centroids(index, row)[column]


@function
def add_decoded(index: Struct, total: Pointer, code: Address) -> None:
    """Add the centred vector that a code stands for."""
    for part in range(index.parts):
        _add_centroid(index, total, part, as_int(octets(code)[part]), np.float32(1))
