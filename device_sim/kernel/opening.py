"""Sealing an index file, and opening one, after which every section is in bounds and the right size."""

import numpy as np

from device_sim.abi import INFO, Status
from device_sim.format import (
    ALIGNMENT,
    BLOCK,
    CENTROIDS,
    CHECKSUM_BLOCK,
    DOT,
    ENCODED_BYTES,
    FORMAT_1_SECTIONS_AT,
    HEADER_BYTES,
    IDENTITY_END,
    INDEX_MAGIC,
    MATRIX,
    MAX_BITS,
    MAX_DIMENSIONS,
    MAX_ITEMS,
    MAX_PARTITIONS,
    MAX_SHORTLIST,
    MAX_STEPS,
    NORMALIZE,
    SECTION_BYTES,
    SECTIONS,
    VERSION,
    Section,
)
from device_sim.kernel.checksum import xxh64
from device_sim.kernel.handle import (
    CHECKSUM_SHIFT,
    FLAGS_AT,
    INDEX_BYTES,
    block_checksum,
    chunk_table_bytes,
    compact_bytes,
    count_resident,
    header_at,
    header_bytes,
    index_at,
    item_limit,
    section,
    section_bytes,
    unless_damaged,
    unsuited_count,
    verified,
    verified_section,
    whole_section,
)
from device_sim.kernel.linear import padded
from device_sim.kernel.memory import (
    Address,
    Struct,
    address_of,
    clear,
    copy,
    function,
    inline,
    ints,
    is_null,
    round_up,
    structure,
    words_for,
)
from device_sim.kernel.product import centroid_rows
from device_sim.kernel.quantise import parameter_bytes

_info_at = structure(INFO)

MAX_FILE_BYTES = 1 << 46
DRIFT_NEEDS_ITEMS = 30


@inline
def checksum_blocks(body_end: int) -> int:
    return body_end + CHECKSUM_BLOCK - 1 >> CHECKSUM_SHIFT


@function
def _identity(file: Address) -> int:
    return xxh64(file + IDENTITY_END, header_bytes(header_at(file)) - IDENTITY_END, 0)


@function
def _sections_fit(header: Struct, size: int) -> bool:
    checksums = section(header, Section.CHECKSUMS)
    for which in range(SECTIONS):
        part = section(header, which)
        end = size if which == Section.CHECKSUMS else checksums.offset
        if not (0 <= part.count <= MAX_FILE_BYTES and 0 <= part.width <= 64 and part.offset % ALIGNMENT == 0):
            return False
        if not (header_bytes(header) <= part.offset <= size and part.offset + section_bytes(part) <= end):
            return False
    return checksums.width == 32 and checksums.count == checksum_blocks(checksums.offset)


@function
def write_checksums(file: Address, source: Address) -> None:
    """`source`, unless 0, is the index whose window the reading counts against."""
    header = header_at(file)
    checksums = section(header, Section.CHECKSUMS)
    for block in range(checksums.count):
        if source:
            count_resident(index_at(source), CHECKSUM_BLOCK)
        ints(file + checksums.offset)[block] = block_checksum(header, file, block)
    header.body_checksum = xxh64(file + checksums.offset, 4 * checksums.count, 0)
    header.identity = _identity(file)


@function
def seal(file: Address, size: int) -> int:
    """Write the checksums of a file that is otherwise complete."""
    if size < HEADER_BYTES or header_at(file).version < VERSION or not _sections_fit(header_at(file), size):
        return Status.DAMAGED.value
    write_checksums(file, 0)
    return 0


@function
def _fields_fit(index: Struct) -> bool:
    return (
        1 <= index.bits <= MAX_BITS
        and 0 <= index.planes <= 10
        and 0 <= index.bias_bits <= (min(8, index.bits - 1) if index.planes else 0)
        and 0 <= index.parts <= (0 if index.planes else index.bits >> 3)
        and 0 <= index.codes_outliers <= index.weighted
        and 0 <= index.metric <= DOT
        and 0 <= index.count <= MAX_ITEMS
        and 0 <= index.unsuited <= index.count
        and 0 <= index.added < 1 << 60
        and 0 <= index.dimensions <= MAX_DIMENSIONS
        and 0 <= index.features <= MAX_DIMENSIONS
        and (index.planes == 0 or (1 <= index.rank <= min(index.features, 1024) and 1 <= index.regions <= 64))
        and 0 <= index.probes <= index.partitions <= MAX_PARTITIONS
        and 0 <= index.shortlist <= MAX_SHORTLIST
        and (index.dimensions > 0 or index.features == index.weighted == index.shortlist == 0)
    )


@function
def _holds(index: Struct, which: int, count: int, width: int) -> bool:
    return section(index, which).count == count and (count == 0 or section(index, which).width == width)


@inline
def _projection_floats(index: Struct) -> int:
    """The centre, then the weights and their offset or else the centroids and their penalties."""
    if index.parts:
        return padded(index.features) + CENTROIDS * (centroid_rows(index) + index.parts)
    return padded(index.features) + (index.features + 1) * padded(index.signs)


@function
def _encoder_fits(index: Struct) -> bool:
    """Walk the steps, to learn the widest vector on the way and where the projection starts."""
    steps = section(index, Section.STEPS).count >> 1
    if steps > MAX_STEPS or not _holds(index, Section.STEPS, 2 * steps, 32):
        return False
    table = ints(whole_section(index, Section.STEPS))
    inputs = index.widest = np.int64(index.dimensions)
    used = 0
    for step in range(steps):
        kind, outputs = table[2 * step], np.int64(table[2 * step + 1])
        if not (NORMALIZE <= kind <= MATRIX and 0 < outputs <= MAX_DIMENSIONS):
            return False
        if kind != MATRIX and outputs != inputs:
            return False
        if kind != NORMALIZE:
            used += ((inputs if kind == MATRIX else 1) + 1) * padded(outputs)
        inputs, index.widest = outputs, max(index.widest, outputs)
    if index.parts and centroid_rows(index) < 0:
        return False
    index.projection = whole_section(index, Section.WEIGHTS) + 4 * used
    used += _projection_floats(index)
    return inputs == index.features and _holds(index, Section.WEIGHTS, used if index.dimensions else 0, 32)


@function
def _coder_fits(index: Struct) -> bool:
    coder = index
    if index.residual_planes:
        coder = index_at(address_of(index) + INDEX_BYTES)
        copy(address_of(coder), address_of(index), INDEX_BYTES)
        coder.planes, coder.clip, coder.bias_bits = (
            index.residual_planes,
            index.residual_clip,
            index.residual_bias_bits,
        )
        coder.parts = 0
        coder.bias_low, coder.bias_step = index.residual_bias_low, index.residual_bias_step
        coder.signs, coder.projection = (
            coder.bits - coder.bias_bits,
            whole_section(index, Section.RESIDUAL_WEIGHTS),
        )
        if not (
            index.weighted
            and index.partitions > 0
            and _fields_fit(coder)
            and _holds(index, Section.RESIDUAL_WEIGHTS, _projection_floats(coder), 32)
            and _holds(index, Section.CENTRE_VECTORS, index.partitions * compact_bytes(index), 8)
        ):
            return False
    index.coder = address_of(coder)
    quantiser = parameter_bytes(index.features, coder.signs, index.rank, index.regions) if coder.planes else 0
    return _holds(index, Section.QUANTISER, quantiser, 8)


@function
def _items_fit(index: Struct) -> bool:
    for text in (
        Section.ID_TEXT,
        Section.GROUP_TEXT,
        Section.PAYLOAD_TEXT,
        Section.EMBEDDER,
        Section.FEATURE_NAMES,
    ):
        if not _holds(index, text.value, section(index, text).count, 8):
            return False
    return (
        _holds(index, Section.CODES, round_up(index.count, BLOCK) * index.words, 64)
        and (
            not (index.codes_outliers and index.unsuited)
            or _holds(index, Section.OUTLIER_BLOCKS, words_for(index.count), 1)
        )
        and _holds(index, Section.CENTRES, round_up(index.partitions, BLOCK) * index.words, 64)
        and _holds(index, Section.VECTORS, index.count * index.vector_bytes, 8)
        and _holds(index, Section.CURVE, index.bits + 1 if section(index, Section.CURVE).count else 0, 32)
        and _holds(index, Section.SELF_TEST, section(index, Section.SELF_TEST).count, 32)
        and section(index, Section.RANK_LOW).width <= 30
    )


@function
def _copy_header(index: Struct, file: Address) -> None:
    """Into a zeroed index, in the current format."""
    if header_at(file).version == VERSION:
        copy(address_of(index), file, HEADER_BYTES)
        return
    copy(address_of(index), file, FORMAT_1_SECTIONS_AT)
    stored = file + FORMAT_1_SECTIONS_AT
    for which in range(SECTIONS):
        if Section.SUBSPACES <= which < Section.CODES:
            section(index, which).offset = section(index, 0).offset
        else:
            copy(address_of(section(index, which)), stored, SECTION_BYTES)
            stored += SECTION_BYTES


@function
def index_size(file_size: int) -> int:
    return FLAGS_AT + round_up(checksum_blocks(file_size), 8) + chunk_table_bytes(file_size)


@function
def open_index(handle: Address, handle_size: int, file: Address, size: int) -> int:
    if is_null(handle) or is_null(file) or handle & 7 or file & 3 or not 0 <= size <= MAX_FILE_BYTES:
        return Status.BAD_ARGUMENT.value
    if handle_size < index_size(size):
        return Status.SMALL_BUFFER.value
    clear(handle, index_size(size))
    index, header = index_at(handle), header_at(file)
    index.damaged = 1  # so that a caller who ignores a failure gets another, not a crash
    if size < 16 or header.magic != INDEX_MAGIC:
        return Status.NOT_AN_INDEX.value
    if header.version > VERSION:
        return Status.NEWER_VERSION.value
    if size < header_bytes(header):
        return Status.WRONG_SIZE.value
    if header.version < 1 or header.identity != _identity(file):
        return Status.DAMAGED.value
    if header.size != size:
        return Status.WRONG_SIZE.value

    _copy_header(index, file)
    index.weighted = index.planes != 0 or index.parts != 0
    if not (_sections_fit(index, size) and _fields_fit(index)):
        return Status.DAMAGED.value
    index.file, index.live, index.journal_margin = file, index.count, -np.inf
    index.chunks, index.window_number = handle + index_size(size) - chunk_table_bytes(size), 1
    index.words = words_for(index.bits)
    index.signs = index.features if index.parts else index.bits - index.bias_bits  # a query's projections
    index.vector_bytes = compact_bytes(index) if index.shortlist else 0
    index.encoded_bytes = ENCODED_BYTES + 8 * index.words + round_up(index.vector_bytes, 8)
    if not (_encoder_fits(index) and _coder_fits(index) and _items_fit(index)):
        return Status.DAMAGED.value
    index.damaged = 0
    for which in range(Section.CODES.value):
        if which != Section.QUANTISER and which != Section.CENTRE_VECTORS:
            verified_section(index, which)
    return unless_damaged(index, 0)


@function
def set_window(handle: Address, window: int, release: Address, context: Address) -> int:
    """Have `release(context)` called each time about `window` bytes of the files have been touched."""
    index = index_at(handle)
    index.release, index.release_context = release, context
    index.window = 0 if is_null(release) else max(window, 0)
    return 0


@function
def verify(handle: Address) -> int:
    index = index_at(handle)
    verified(index, 0, section(index, Section.CHECKSUMS).offset)
    return unless_damaged(index, 0)


@function
def _drift(index: Struct) -> float:
    """How many standard deviations of the training items the added items' averages lie from theirs."""
    if index.added < DRIFT_NEEDS_ITEMS or not (
        index.usual_length_spread > 0 and index.usual_share_spread > 0
    ):
        return 0.0
    added = np.float64(np.int32(min(index.added, MAX_ITEMS)))
    return max(
        abs(index.added_length / added - index.usual_length) / index.usual_length_spread,
        abs(index.added_share / added - index.usual_share) / index.usual_share_spread,
    )


@function
def describe(handle: Address, out: Address) -> int:
    index, info = index_at(handle), _info_at(out)
    info.count, info.item_limit, info.added = index.live, item_limit(index), index.added
    info.next_id, info.text_ids, info.journal_length = index.next_id, index.text_ids, index.journal_length
    info.embedder = whole_section(index, Section.EMBEDDER)
    info.embedder_length = section(index, Section.EMBEDDER).count
    info.dimensions, info.metric, info.weighted = index.dimensions, index.metric, index.weighted
    info.bits, info.signs, info.words = index.bits, index.signs, index.words
    info.partitions, info.probes, info.shortlist = index.partitions, index.probes, index.shortlist
    info.storage_limit, info.origin = index.storage_limit, index.origin or index.identity
    info.encoded_size, info.drift = index.encoded_bytes, max(_drift(index), index.export_drift)
    info.suited = 1 - np.float64(np.int32(unsuited_count(index))) / np.int32(max(item_limit(index), 1))
    return 0
