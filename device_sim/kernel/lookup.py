"""Between item numbers and what callers know: ids, groups, payloads, codes and filters."""

from device_sim.abi import GROUPS, IDS, PAYLOADS, Status
from device_sim.format import BLOCK, MAX_TEXT
from device_sim.kernel.columns import VALUE_BYTES, find, given_slot, is_value, value_in, value_of
from device_sim.kernel.handle import index_at, is_dead, is_live, item_limit, unless_damaged
from device_sim.kernel.memory import (
    Address,
    clear,
    function,
    has_bit,
    ints,
    popcount,
    round_up,
    set_bit,
    words,
    words_for,
)
from device_sim.kernel.scan import FILE, FILTER_BYTES, JOURNAL, allowed_slots, filter_at
from device_sim.kernel.slots import item_in, word_in


@function
def list_items(handle: Address, out: Address) -> int:
    index, count = index_at(handle), 0
    for item in range(item_limit(index)):
        if not is_dead(index, item):
            ints(out)[count] = item
            count += 1
    return count


@function
def find_items(handle: Address, ids: Address, count: int, out: Address) -> int:
    """Write each id's item, or -1, and return how many were found."""
    index, found = index_at(handle), 0
    for row in range(count):
        ints(out)[row] = find(index, value_in(ids, row)) if is_value(value_in(ids, row)) else -1
        found += ints(out)[row] >= 0
    return unless_damaged(index, found)


@function
def find_groups(
    handle: Address, groups: Address, count: int, out: Address, workspace: Address, size: int
) -> int:
    """Count the items of these groups and, unless `out` is null, write them. Needs 8 bytes a group."""
    index, found = index_at(handle), 0
    if count <= 0 or size < 8 * count:
        return Status.SMALL_BUFFER.value if count > 0 else 0
    clear(workspace, 8 * count)
    for row in range(count):
        if 0 < value_in(groups, row)[1] <= MAX_TEXT:
            ints(workspace)[given_slot(index, workspace, 2 * count, groups, value_in(groups, row))] = row + 1
    for item in range(item_limit(index)):
        if is_live(index, item):
            slot = given_slot(index, workspace, 2 * count, groups, value_of(index, GROUPS, item))
            if ints(workspace)[slot]:
                if out:
                    ints(out)[found] = item
                found += 1
    return unless_damaged(index, found)


@function
def read_values(handle: Address, column: int, items: Address, count: int, out: Address) -> int:
    index = index_at(handle)
    if not IDS <= column <= PAYLOADS:
        return Status.BAD_ARGUMENT.value
    for row in range(count):
        if not is_live(index, ints(items)[row]):
            return Status.UNKNOWN_ID.value
        pair = words(out + VALUE_BYTES * row)
        pair[0], pair[1] = value_of(index, column, ints(items)[row])
    return unless_damaged(index, 0)


@function
def read_codes(handle: Address, out: Address) -> int:
    """Write every item's words, a row for each item number."""
    index = index_at(handle)
    for slot in range(item_limit(index)):
        item = item_in(index, slot)
        for word in range(index.words):
            words(out)[item * index.words + word] = word_in(index, slot, word)
    return unless_damaged(index, 0)


@function
def filter_size(handle: Address) -> int:
    """Partitions reorder the items, so their bits need a second bitmap to wait in."""
    index = index_at(handle)
    return FILTER_BYTES + 8 * (
        (2 if index.partitions else 1) * words_for(index.count) + words_for(index.journal_count)
    )


@function
def make_filter(handle: Address, items: Address, count: int, out: Address, size: int) -> int:
    """Allow these items, skipping any -1, and return how many that is."""
    index, selection = index_at(handle), filter_at(out)
    if size < filter_size(handle):
        return Status.SMALL_BUFFER.value
    clear(out, filter_size(handle))
    selection.identity, selection.journal_blocks = index.identity, words_for(index.journal_count)
    in_file, in_journal = allowed_slots(index, out, FILE), allowed_slots(index, out, JOURNAL)
    by_item = in_journal + 8 * selection.journal_blocks if index.partitions else in_file
    for row in range(count):
        item = ints(items)[row]
        if is_live(index, item):
            if item < index.count:
                set_bit(by_item, item)
            else:
                set_bit(in_journal, item - index.count)
    if index.partitions:
        for slot in range(index.count):
            if has_bit(by_item, item_in(index, slot)):
                set_bit(in_file, slot)
    for block in range((round_up(index.count, BLOCK) >> 6) + selection.journal_blocks):
        selection.allowed += popcount(words(in_file)[block])
    return unless_damaged(index, selection.allowed)
