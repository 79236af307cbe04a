"""The layout of the index file and the journal, shared by Python and the kernel. docs/format.md explains it.

Everything is little-endian.
"""

from enum import IntEnum

import numpy as np

VERSION = 2
INDEX_MAGIC = int.from_bytes(b"EDGEHASH", "little")
RECORD_MAGIC = int.from_bytes(b"EHJOURN1", "little")

INDEX_FILE = "index.bin"
ENCODER_FILE = "encoder.onnx"
MANIFEST_FILE = "manifest.json"
JOURNAL_FILE = "journal.bin"

BLOCK = 64  # codes that are stored together, word by word
ALIGNMENT = 64
CHECKSUM_BLOCK = 4096
FLOAT_LANES = 16  # stored matrix rows are padded to a multiple of this
CENTROIDS = 256  # for each byte of a product code
OUTLIER_MARK = 255  # the last byte of an outlier's code, and of no other

MIN_BITS, MAX_BITS = 4, 1024
MAX_DIMENSIONS = 65_536
MAX_ITEMS = 1_000_000_000
MAX_PARTITIONS = 1 << 20
MAX_STEPS = 64
MAX_SHORTLIST = 1000
LARGEST_SQUARE = 1e36  # of a vector's length: it leaves float32 room for the sums that follow
MAX_TEXT = 65_535  # bytes of one id, group or payload

METRICS = ("euclidean", "cosine", "dot")
EUCLIDEAN, COSINE, DOT = range(3)
NORMALIZE, SCALE, MATRIX = range(3)  # kinds of encoder step


class Section(IntEnum):
    # The model, which compaction copies.
    STEPS = 0
    WEIGHTS = 1
    QUANTISER = 2
    CURVE = 3
    SELF_TEST = 4
    EMBEDDER = 5
    FEATURE_NAMES = 6
    CENTRES = 7
    CENTRE_VECTORS = 8
    RESIDUAL_WEIGHTS = 9
    SUBSPACES = 10
    # The items.
    OUTLIER_BLOCKS = 11
    CODES = 12
    PARTITION_STARTS = 13
    RANK_LOW = 14
    RANK_HIGH = 15
    RANK_SAMPLES = 16
    ID_STARTS = 17
    ID_VALUES = 18
    ID_TEXT = 19
    GROUP_STARTS = 20
    GROUP_VALUES = 21
    GROUP_TEXT = 22
    PAYLOAD_STARTS = 23
    PAYLOAD_VALUES = 24
    PAYLOAD_TEXT = 25
    VECTORS = 26
    CHECKSUMS = 27


SECTIONS, MODEL_SECTIONS = len(Section), Section.OUTLIER_BLOCKS.value


def words_for(bits: int) -> int:
    return (bits + 63) >> 6


def fields(kind: str, names: str) -> list[tuple[str, str]]:
    return [(name, kind) for name in names.split()]


# An array of `count` values of `width` bits each, packed into whole words.
SECTION = np.dtype(fields("<i8", "offset count width"))

FORMAT_1_FIELDS = [
    *fields("<i8", "magic version"),
    ("identity", "<i8"),  # the checksum of the rest of the header, and so of the whole file
    *fields("<i8", "body_checksum size encoder_checksum"),
    *fields("<i8", "origin parent parent_journal"),  # what a compacted file descends from
    *fields("<i8", "count next_id added storage_limit"),
    *fields("<i4", "text_ids metric bits dimensions features"),
    *fields("<i4", "bias_bits planes rank"),  # planes is 0 unless the codes are weighted signs
    *fields("<i4", "regions partitions probes shortlist"),
    *fields("<f4", "bias_low bias_step clip"),
    *fields("<f4", "usual_length usual_length_spread usual_share usual_share_spread"),
    # Where items are coded as residuals, their own scoring. residual_planes is 0 otherwise.
    *fields("<f4", "residual_bias_low residual_bias_step residual_clip"),
    *fields("<i4", "residual_bias_bits residual_planes"),
    *fields("<f8", "added_length added_share"),  # sums over the added items, to measure drift
]
HEADER_FIELDS = [
    *FORMAT_1_FIELDS,
    ("unsuited", "<i8"),  # items that the model does not suit
    *fields("<i4", "parts codes_outliers"),  # parts is 0 unless the codes are product codes
    ("max_error", "<f8"),
    *fields("<f4", "max_error_share harmless_error export_drift"),
    # What turns raw estimates into distances. All are 0 where they are distances already.
    *fields("<f4", "gain far_gain usual_error own own_per_term own_per_response least_term most_term"),
    *fields("<f4", "least_share most_share usual_term copy_margin copy_gap"),
]
HEADER = np.dtype([*HEADER_FIELDS, ("sections", SECTION, SECTIONS)])
SECTIONS_AT = np.dtype(HEADER_FIELDS).itemsize
IDENTITY_END = 24
HEADER_BYTES = HEADER.itemsize
SECTION_BYTES = SECTION.itemsize
# Format 1 lacks the later fields, which count as 0, and the sections from SUBSPACES up to CODES.
FORMAT_1_SECTIONS_AT = np.dtype(FORMAT_1_FIELDS).itemsize
FORMAT_1_HEADER_BYTES = FORMAT_1_SECTIONS_AT + 26 * SECTION_BYTES

# A journal record is a head, `count` entries, and a last word that gives the record's own offset.
RECORD = np.dtype(
    [
        *fields("<i8", "magic base size next_id count body_checksum head_checksum"),
    ]
)
RECORD_BYTES = RECORD.itemsize
# An entry is this, then the encoded item unless it is a removal, then the id, group and payload texts.
ENTRY = np.dtype([("number", "<i8"), *fields("<i4", "is_removal id_length group_length payload_length")])
ENTRY_BYTES = ENTRY.itemsize
# An encoded item is this, then its code, then its compact vector if the bundle reranks.
# `misfit` is the `copy_margin` that the item needs, or infinity if the model does not suit it.
ENCODED = np.dtype([("partition", "<i4"), *fields("<f4", "misfit length share")])
ENCODED_BYTES = ENCODED.itemsize
