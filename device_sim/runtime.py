"""The compiled kernel, loaded into this process and called through ctypes, which releases the GIL."""

import ctypes
import mmap
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim import abi
from device_sim.errors import InputError

IMAGE_SUFFIX, OBJECT_SUFFIX = ".image", ".o"
_C_TYPES = {"h": ctypes.c_void_p, "p": ctypes.c_void_p, "z": ctypes.c_size_t, "i": ctypes.c_int32}


class KernelError(InputError):
    def __init__(self, status: int, context: object = "") -> None:
        self.status, self.context = abi.Status(status), context
        super().__init__(status, context)

    def __str__(self) -> str:
        return f"{self.context}: {abi.MESSAGES[self.status]}".removeprefix(": ")


def checked(result: int, context: object = "") -> int:
    if result < 0:
        raise KernelError(result, context)
    return result


def address(array: NDArray[Any] | None) -> int:
    return 0 if array is None else array.ctypes.data


def buffer(size: int) -> NDArray[np.uint8]:
    """Uninitialised bytes that start on a cache line."""
    spare = np.empty(size + 63, np.uint8)
    return spare[-address(spare) % 64 :][:size]


class Runtime:
    """Has a method for each of `abi.FUNCTIONS`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._code, addresses = (_map_image if path.suffix == IMAGE_SUFFIX else _link_object)(
            path.read_bytes()
        )
        for (name, kinds), start in zip(abi.FUNCTIONS.items(), addresses, strict=True):
            setattr(
                self, name, ctypes.CFUNCTYPE(ctypes.c_ssize_t, *(_C_TYPES[kind] for kind in kinds))(start)
            )

    def __getattr__(self, name: str) -> Callable[..., int]:
        raise AttributeError(f"the runtime has no function {name!r}")

    def checksum_of(self, data: bytes) -> int:
        result = ctypes.c_int64()
        self.checksum(data, len(data), ctypes.byref(result))
        return result.value


def _map_image(image: bytes) -> tuple[object, list[int]]:
    memory = mmap.mmap(-1, len(image), mmap.MAP_PRIVATE)
    memory.write(image)
    start = address(np.frombuffer(memory, np.uint8))
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    if protect(ctypes.c_void_p(start), ctypes.c_size_t(len(image)), mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(ctypes.get_errno(), "cannot make the runtime executable")
    return memory, [start + offset for offset in struct.unpack_from(f"<{len(abi.FUNCTIONS)}q", image)]


def _link_object(code: bytes) -> tuple[object, list[int]]:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine, [engine.get_function_address(abi.PREFIX + name) for name in abi.FUNCTIONS]
