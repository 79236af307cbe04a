"""Binary formats that hold named arrays. Each is mapped in place, or streamed to a temporary map."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from device_sim.errors import InputError
from edgehash.data.sources import Stored, open_stream, require, suffix_of
from edgehash.data.vectors import BATCH_VALUES, batch_rows, spool
from edgehash.progress import task

TEXMEX_TYPES = {"fvecs": "<f4", "ivecs": "<i4", "bvecs": "u1"}
BIG_ANN_TYPES = {"fbin": "<f4", "bin": "<f4", "f16bin": "<f2", "ibin": "<i4", "u8bin": "u1", "i8bin": "i1"}
IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}

Arrays = dict[str, Stored]


def npy(path: Path, resources: ExitStack) -> Arrays:
    with open_stream(path, "rb") as stream:
        header, start = _npy_header(stream), stream.tell()
    return _only(_npy_values(file_bytes(path)[start:], *header))


def npz(path: Path, resources: ExitStack) -> Arrays:
    import zipfile

    archive = resources.enter_context(zipfile.ZipFile(path))
    if {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
        from scipy.sparse import load_npz

        return _only(load_npz(path))

    def shape(member: str) -> tuple[int, ...]:
        with archive.open(member) as stream:
            return _npy_header(stream)[0]

    def load(member: str) -> NDArray[Any]:
        with archive.open(member) as stream:
            header = _npy_header(stream)
            return _npy_values(_spooled_bytes(stream), *header)

    members = [member for member in archive.namelist() if member.endswith(".npy")]
    return {member.removesuffix(".npy"): Stored(shape(member), partial(load, member)) for member in members}


def safetensors(path: Path, resources: ExitStack) -> Arrays:
    require("ml_dtypes", "safetensors")  # teaches numpy bfloat16
    file = resources.enter_context(require("safetensors", "safetensors").safe_open(path, framework="np"))
    slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118  not a dict
    return {name: _sliced(tensor, tuple(tensor.get_shape())) for name, tensor in slices.items()}


def hdf5(path: Path, resources: ExitStack) -> Arrays:
    h5py = require("h5py", "hdf5")
    arrays = {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape:
            start = node.id.get_offset()  # None when chunked or compressed
            if start is None or node.dtype.kind not in "iuf":
                arrays[name] = _sliced(node, node.shape)
            else:
                arrays[name] = Stored(
                    node.shape, partial(np.memmap, path, node.dtype, "r", start, node.shape)
                )

    resources.enter_context(h5py.File(path, "r")).visititems(visit)
    return arrays


def matlab(path: Path, resources: ExitStack) -> Arrays:
    from scipy.io import loadmat, matlab, whosmat

    def transposed(stored: Stored) -> Stored:
        return Stored(stored.shape[::-1], lambda: stored.load().T)

    def load(name: str) -> Any:
        values = loadmat(path, variable_names=[name], squeeze_me=True)[name]
        if isinstance(values, np.ndarray) and values.dtype.kind == "U":
            return np.strings.rstrip(values)  # a char matrix pads its rows with spaces
        return values

    if matlab.matfile_version(path)[0] == 2:  # version 7.3 is HDF5, stored column by column
        arrays = hdf5(path, resources)
        return {name: transposed(stored) for name, stored in arrays.items() if not name.startswith("#")}
    return {name: Stored(shape, partial(load, name)) for name, shape, _ in whosmat(path)}


def idx(path: Path, resources: ExitStack) -> Arrays:
    """MNIST's format: two zero bytes, the type, the rank, then big-endian sizes. Images are flattened."""
    data = file_bytes(path)
    if len(data) < 8 or data[:2].any() or data[2] not in IDX_TYPES or not data[3]:
        raise InputError("not an IDX file")
    start = 4 + 4 * int(data[3])
    rows, *image = data[4:start].view(">u4").tolist()
    return _only(_view(data[start:], IDX_TYPES[data[2]], (rows, math.prod(image)) if image else (rows,)))


def texmex(path: Path, resources: ExitStack) -> Arrays:
    """Each row is its length as an int32, then its values."""
    data, dtype = file_bytes(path), np.dtype(TEXMEX_TYPES[suffix_of(path)])
    dimensions = int.from_bytes(data[:4], "little")
    row_bytes = 4 + dimensions * dtype.itemsize
    if len(data) % row_bytes:
        raise InputError(f"{len(data):,} bytes are not whole rows of {dimensions:,} values; is it cut short?")
    rows = data.reshape(-1, row_bytes)
    lengths = rows[:, :4].view("<i4")[:, 0]
    if len(wrong := np.flatnonzero(lengths != dimensions)):
        raise InputError(f"row {wrong[0]} claims {lengths[wrong[0]]} values, but row 0 has {dimensions}")
    return _only(rows[:, 4:].view(dtype))


def big_ann(path: Path, resources: ExitStack) -> Arrays:
    """Rows and dimensions as uint32, then the values."""
    data = file_bytes(path)
    shape = int.from_bytes(data[:4], "little"), int.from_bytes(data[4:8], "little")
    return _only(_view(data[8:], BIG_ANN_TYPES[suffix_of(path)], shape))


def file_bytes(path: Path) -> NDArray[np.uint8]:
    if path.suffix.lower() != ".gz":
        return np.memmap(path, np.uint8, "r")
    with open_stream(path, "rb") as stream:
        return _spooled_bytes(stream)


def _only(values: Any) -> Arrays:
    return {"": Stored(values.shape, lambda: values)}


def _view(data: NDArray[np.uint8], dtype: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    expected = math.prod(shape) * np.dtype(dtype).itemsize
    if len(data) != expected:
        raise InputError(f"the header's shape {shape} needs {expected:,} bytes, but {len(data):,} follow it")
    return data.view(dtype).reshape(shape)


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def _npy_values(data: NDArray[np.uint8], shape: tuple[int, ...], fortran: bool, dtype: np.dtype) -> Any:
    if dtype.hasobject:
        raise InputError(
            "the array holds pickled Python objects, which are unsafe to load; "
            "save it again after .astype(str), or np.stack for vectors"
        )
    return _view(data, dtype, shape[::-1]).T if fortran else _view(data, dtype, shape)


def _spooled_bytes(stream: IO[bytes]) -> NDArray[np.uint8]:
    def blocks() -> Iterator[NDArray[np.uint8]]:
        while len(block := np.frombuffer(stream.read(4 * BATCH_VALUES), np.uint8)) == 4 * BATCH_VALUES:
            yield block
        yield block

    with task("Unpacking"):
        return spool(blocks())


def _sliced(array: Any, shape: tuple[int, ...]) -> Stored:
    """An array that a library hands out a slice at a time."""

    def load() -> NDArray[Any]:
        if len(shape) != 2 or 0 in shape:
            return array[:]
        step = batch_rows(shape[1])
        with task("Reading"):
            return spool(array[start : min(start + step, shape[0])] for start in range(0, shape[0], step))

    return Stored(shape, load)
