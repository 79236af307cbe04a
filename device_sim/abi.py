"""The runtime's C interface: its functions, structures and status codes, for the compiler and Python.

Structures have one layout on every target: a pointer takes eight bytes in them.
"""

from enum import IntEnum

import numpy as np

from device_sim.format import fields


class Status(IntEnum):
    OK = 0
    BAD_ARGUMENT = -1
    SMALL_BUFFER = -2
    NOT_AN_INDEX = -3
    NEWER_VERSION = -4
    WRONG_SIZE = -5
    DAMAGED = -6
    SELF_TEST_FAILED = -7
    NO_ENCODER = -8
    NOT_FINITE = -9
    ZERO_VECTOR = -10
    FOREIGN_JOURNAL = -11
    DAMAGED_JOURNAL = -12
    UNKNOWN_ID = -13
    REPEATED_ID = -14
    WRONG_ID_KIND = -15
    LONG_TEXT = -16
    FULL = -17
    STALE_FILTER = -18
    NEEDS_VECTORS = -19


MESSAGES = {
    Status.OK: "no error",
    Status.BAD_ARGUMENT: "an argument is null, misaligned or out of range",
    Status.SMALL_BUFFER: "a buffer is too small",
    Status.NOT_AN_INDEX: "this is not an edgehash index",
    Status.NEWER_VERSION: "the index has a newer format version than this edgehash reads",
    Status.WRONG_SIZE: "the index is truncated, or longer than its header says",
    Status.DAMAGED: "the index is damaged: a checksum or a field is wrong",
    Status.SELF_TEST_FAILED: "the self-test gave a wrong answer on this machine",
    Status.NO_ENCODER: "the bundle has no encoder, so it takes stored ids or codes, not vectors",
    Status.NOT_FINITE: "the vector holds NaN, infinity or a value too large for float32 arithmetic",
    Status.ZERO_VECTOR: "a zero vector has no direction to normalise",
    Status.FOREIGN_JOURNAL: "the journal belongs to another index",
    Status.DAMAGED_JOURNAL: "the journal is damaged",
    Status.UNKNOWN_ID: "no item has this id",
    Status.REPEATED_ID: "this id is already in use",
    Status.WRONG_ID_KIND: "a bundle's ids are all integers or all text, and text ids must be given",
    Status.LONG_TEXT: "an id, group or payload is longer than 65,535 bytes",
    Status.FULL: "the index has run out of items or of new ids",
    Status.STALE_FILTER: "the filter was made for another index",
    Status.NEEDS_VECTORS: "this bundle needs vectors: only plain Hamming bundles take codes",
}

VECTORS, CODES, ITEMS = range(3)  # what a query or a new item is given as
IDS, GROUPS, PAYLOADS = range(3)  # columns
ADD, REPLACE, REMOVE = range(3)  # what a journal record does
NUMBER = -1  # the length of a value that is an integer
FULL_SCAN = -1  # a number of probes

MAX_QUERIES = 65_536  # in one request
MAX_K = 100_000_000

# An integer, or `length` bytes of text at the address in `number`.
VALUE = np.dtype([("number", "<u8"), ("length", "<i8")])
HIT = np.dtype([("id", "<u8"), ("item", "<i4"), ("distance", "<f4"), ("estimate", "<f4"), ("query", "<i4")])
REQUEST = np.dtype(
    [
        *fields("<i8", "queries projections filter hits"),
        *fields("<i4", "kind count k probes shortlist by_group use_radius"),
        ("radius", "<f4"),
        *fields("<i4", "failed_row partial"),  # written by the runtime
    ]
)
BATCH = np.dtype(
    [*fields("<i8", "encoded ids groups payloads"), *fields("<i4", "action count failed_row reserved")]
)
INFO = np.dtype(
    [
        *fields("<i8", "count added storage_limit journal_length embedder embedder_length"),
        *fields("<u8", "next_id origin"),
        *fields("<i4", "item_limit dimensions bits signs words metric weighted text_ids"),
        *fields("<i4", "partitions probes shortlist encoded_size"),
        *fields("<f4", "drift suited"),
    ]
)

# Each function's arguments: h is an open index, p a pointer, z a size_t, i an int32_t. All return an
# intptr_t: a result or, when negative, a Status. Given a damaged index, they only say so.
FUNCTIONS = {
    "index_size": "z",
    "open_index": "pzpz",
    "describe": "hp",
    "set_window": "hzpp",
    "verify": "h",
    "self_test": "hpz",
    "seal": "pz",
    "checksum": "pzp",
    "workspace_size": "hp",
    "project": "hpppz",
    "search": "hppz",
    "begin_search": "hppz",
    "step_search": "hppz",
    "finish_search": "hpp",
    "list_items": "hp",
    "find_items": "hpip",
    "find_groups": "hpippz",
    "read_values": "hipip",
    "read_codes": "hp",
    "filter_size": "h",
    "make_filter": "hpipz",
    "overlay_size": "hpzi",
    "attach_journal": "hpzpzi",
    "encode_items": "hipippzp",
    "record_size": "hp",
    "make_record": "hppz",
    "compaction_workspace_size": "h",
    "plan_compaction": "hpz",
    "compact": "hppz",
}
PREFIX = "eh_"
