"""An open index, and checked reads of its file.

Blocks are verified when first read. A failed check, or a position out of range, marks the index damaged and
yields a harmless value; entry points look at the mark before they return.
"""

import numpy as np

from device_sim.abi import Status
from device_sim.format import (
    CHECKSUM_BLOCK,
    FORMAT_1_HEADER_BYTES,
    HEADER,
    HEADER_BYTES,
    HEADER_FIELDS,
    SECTION,
    SECTION_BYTES,
    SECTIONS_AT,
    Section,
    fields,
)
from device_sim.kernel.checksum import xxh64
from device_sim.kernel.memory import (
    Address,
    Struct,
    address_of,
    call_back,
    clear,
    function,
    has_bit,
    inline,
    ints,
    low_bits,
    octets,
    round_up,
    shift_down,
    structure,
    words,
    words_for,
)

# The header's copy comes first. `coder` is the index whose model codes the items: this one or, for residuals,
# a twin behind it that has their weights and scoring. After the two come a byte for each checksum block, set
# once it is verified, and a byte for each chunk: the number of the window in which it was last read.
INDEX = np.dtype(
    [
        *HEADER_FIELDS,
        ("sections", "u1", HEADER.itemsize - SECTIONS_AT),
        *fields(
            "<i8", "file damaged weighted coder words signs widest projection vector_bytes encoded_bytes"
        ),
        *fields("<i8", "window release release_context window_number resident chunks"),
        *fields("<i8", "live journal journal_size journal_length journal_count journal_unsuited"),
        *fields("<i8", "overlay overlay_size capacity dead journal_codes entries id_table"),
        ("journal_margin", "<f8"),  # the greatest finite misfit among the journal's items
        *fields("<i8", "newest older"),  # the journal's items, chained for each partition
    ]
)
INDEX_BYTES = INDEX.itemsize
FLAGS_AT = 2 * INDEX_BYTES
CHECKSUM_SHIFT = CHECKSUM_BLOCK.bit_length() - 1
CHUNK_SHIFT = 16  # the operating system maps 64 KB around a byte that is read

index_at = structure(INDEX)
header_at = index_at  # over a file, where only the header's fields are valid
_section_at = structure(SECTION)


@inline
def section(header: Struct, which: int) -> Struct:
    return _section_at(address_of(header) + SECTIONS_AT + SECTION_BYTES * which)


@inline
def section_bytes(part: Struct) -> int:
    return 8 * words_for(part.count * part.width)


@inline
def header_bytes(header: Struct) -> int:
    """In the file. An open index has its header in the current format."""
    return FORMAT_1_HEADER_BYTES if header.version == 1 else HEADER_BYTES


@function
def block_checksum(header: Struct, file: Address, block: int) -> np.int32:
    start, body_end = (
        max(block << CHECKSUM_SHIFT, header_bytes(header)),
        section(header, Section.CHECKSUMS).offset,
    )
    return np.int32(xxh64(file + start, min(block + 1 << CHECKSUM_SHIFT, body_end) - start, block))


@function
def _verify_block(index: Struct, block: int) -> None:
    if block_checksum(index, index.file, block) == ints(whole_section(index, Section.CHECKSUMS))[block]:
        octets(address_of(index) + FLAGS_AT)[block] = 1  # threads may race, but all write the same
    else:
        index.damaged = 1


@inline
def chunk_table_bytes(file_size: int) -> int:
    return round_up((file_size >> CHUNK_SHIFT) + 1, 8)


@function
def count_resident(index: Struct, size: int) -> None:
    """Note mapped bytes about to be touched. If the window is full, have the caller drop its pages first."""
    if index.window and index.resident + size > index.window:
        call_back(index.release, index.release_context)
        index.resident, index.window_number = 0, index.window_number + 1 & 255
        if index.window_number == 0:
            clear(index.chunks, chunk_table_bytes(index.size))
            index.window_number = 1
    index.resident += size


@function
def verified(index: Struct, offset: int, size: int) -> Address:
    """The address of a range that lies within a section."""
    if size > 0:
        for block in range(offset >> CHECKSUM_SHIFT, (offset + size - 1 >> CHECKSUM_SHIFT) + 1):
            chunk = block >> CHUNK_SHIFT - CHECKSUM_SHIFT
            if index.window and octets(index.chunks)[chunk] != index.window_number:
                count_resident(index, 1 << CHUNK_SHIFT)
                octets(index.chunks)[chunk] = index.window_number
            if not octets(address_of(index) + FLAGS_AT)[block]:
                _verify_block(index, block)
    return index.file + offset


@inline
def whole_section(index: Struct, which: int) -> Address:
    """A section that every search needs: those are verified on opening."""
    return index.file + section(index, which).offset


@function
def verified_section(index: Struct, which: int) -> Address:
    return verified(index, section(index, which).offset, section_bytes(section(index, which)))


@function
def packed_value(index: Struct, part: Struct, position: int) -> int:
    if not 0 <= position < part.count:
        index.damaged = 1
        return 0
    if part.width == 0:
        return 0
    bit = position * part.width
    straddles = (bit & 63) + part.width > 64
    source = words(verified(index, part.offset + (bit >> 6 << 3), 16 if straddles else 8))
    value = shift_down(source[0], bit & 63)
    if straddles:
        value |= source[1] << (64 - (bit & 63))
    return value & low_bits(part.width)


@inline
def compact_bytes(index: Struct) -> int:
    """Of a vector kept as a float32 scale and an int8 for each feature."""
    return 4 + round_up(index.features, 4)


@inline
def item_limit(index: Struct) -> int:
    """Items are numbered by id through the file, then in order of arrival through the journal."""
    return index.count + index.journal_count


@inline
def unsuited_count(index: Struct) -> int:
    """Among the `item_limit` items, dead ones included."""
    return index.unsuited + index.journal_unsuited


@inline
def is_dead(index: Struct, item: int) -> bool:
    return index.dead != 0 and has_bit(index.dead, item)


@inline
def is_live(index: Struct, item: int) -> bool:
    return 0 <= item < item_limit(index) and not is_dead(index, item)


@inline
def unless_damaged(index: Struct, result: int) -> int:
    return Status.DAMAGED.value if index.damaged else result
