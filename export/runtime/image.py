"""Linking an x86-64 ELF object into a flat image that runs wherever it is mapped.

Loading LLVM to do this at each start would take longer than all the rest of a one-query search. The image
starts with the offset of each function of `abi.FUNCTIONS`, as int64.
"""

import struct

from device_sim import abi

ALLOCATED, SYMBOL_TABLE, RELOCATIONS = 2, 2, 4
RELATIVE_32 = (2, 4)  # R_X86_64_PC32 and R_X86_64_PLT32


def link_image(elf: bytes) -> bytes:
    [table], [count] = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<H", elf, 0x3C)
    headers = list(struct.iter_unpack("<4xIQ8xQQII16x", elf[table : table + 64 * count]))
    contents = [elf[offset : offset + size] for _, _, offset, size, _, _ in headers]

    image, places = bytearray(8 * len(abi.FUNCTIONS)), {}
    for number, (_, flags, *_) in enumerate(headers):
        if flags & ALLOCATED:
            image += bytes(-len(image) % 64)
            places[number] = len(image)
            image += contents[number]

    [(symbols, names)] = [
        (contents[n], contents[h[4]]) for n, h in enumerate(headers) if h[0] == SYMBOL_TABLE
    ]
    located = [
        (names[name : names.index(0, name)].decode(), places[home] + value if home in places else None)
        for name, home, value in struct.iter_unpack("<I2xHQ8x", symbols)
    ]
    for (kind, *_, patched), entries in zip(headers, contents, strict=True):
        if kind == RELOCATIONS and patched in places:
            for offset, how, symbol, addend in struct.iter_unpack("<QIIq", entries):
                (name, destination), place = located[symbol], places[patched] + offset
                if how not in RELATIVE_32 or destination is None:
                    raise RuntimeError(f"the runtime needs {name!r} through relocation type {how}")
                struct.pack_into("<i", image, place, destination + addend - place)
    offsets = dict(located)
    struct.pack_into(
        f"<{len(abi.FUNCTIONS)}q", image, 0, *(offsets[abi.PREFIX + name] for name in abi.FUNCTIONS)
    )
    return bytes(image)
