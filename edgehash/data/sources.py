"""From a path or an object to its contents: named arrays, or records that stream by in chunks."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from device_sim.errors import InputError

CHUNK_VALUES = 1 << 18  # numbers held as Python objects at one time
FOOT_ROWS = 12  # kept from the end of a text table, to look for totals among them

# Suffix -> "module.function" in this package. A reader's module is imported only when it is needed.
READERS = {
    suffix: reader
    for reader, suffixes in {
        "arrays.npy": "npy",
        "arrays.npz": "npz",
        "arrays.safetensors": "safetensors",
        "arrays.hdf5": "h5 hdf5",
        "arrays.matlab": "mat",
        "arrays.idx": "idx",
        "arrays.texmex": "fvecs ivecs bvecs",
        "arrays.big_ann": "fbin ibin u8bin i8bin f16bin",
        "frames.parquet": "parquet pq",
        "frames.arrow": "arrow feather ipc",
        "frames.json_lines": "jsonl ndjson",
        "frames.json_array": "json",
        "delimited.delimited": "csv tsv",
        "words.text": "txt vec",
        "words.binary": "bin",
    }.items()
    for suffix in suffixes.split()
}

Row = tuple[int, list[Any]]  # its line, and its cells


@dataclass(frozen=True)
class Stored:
    """An array in a file: its shape is known, and its values are not read until `load` is called."""

    shape: tuple[int, ...]
    load: Callable[[], Any]


@dataclass(frozen=True)
class Chunk:
    """Consecutive records. A column is an array with a row for each, or a sequence of Python values."""

    column: Callable[..., Any]
    numbers: Sequence[int]  # each record's line or row, for messages
    is_text: bool = False  # if so, `column` also takes several names, and gives a tuple for each record


@dataclass(frozen=True)
class Records:
    names: list[str]
    chunks: Iterator[Chunk]  # at least one, which may be empty
    unit: str = "row"  # what `Chunk.numbers` counts
    decimal_mark: str | None = None  # set when every value is text, whatever it stands for
    index: list[str] = field(default_factory=list)  # the columns that pandas calls its index
    ids: str | None = None  # the column that the format itself defines as ids
    vectors: str | None = None  # and as vectors
    foot: Sequence[Row] = ()  # a text table's last rows, once its chunks have been read


Contents = Mapping[str, Stored] | Records


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def locate(source: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """Split `file:name` into the file and the name of an array or column in it."""
    text = os.fspath(source)
    for end in (len(text), *(colon.start() for colon in re.finditer(":", text))):
        if end and os.path.exists(text[:end]):  # noqa: PTH110  Path.exists raises on overlong names
            return Path(text[:end]), text[end + 1 :] or None
    raise InputError(f"no such file: {text!r}")


def suffix_of(path: Path) -> str:
    name = path.name.lower().removesuffix(".gz")
    if path.is_dir():
        return "parquet"
    return "idx" if re.search(r"idx\d-\w+$", name) else Path(name).suffix[1:]


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Put the file's name on whatever goes wrong in reading it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeDecodeError as error:
        byte = error.object[error.start]
        raise InputError(f"{path}: byte {byte:#04x} is not UTF-8; save the text as UTF-8") from None
    except Exception as error:  # each library has exceptions of its own for a damaged file
        raise InputError(f"{path}: cannot be read: {str(error) or type(error).__name__}") from error


@contextmanager
def opened(path: Path) -> Iterator[Contents]:
    with blaming(path), ExitStack() as resources:
        if suffix_of(path) not in READERS:
            raise InputError(f"unknown format; the name must end in one of .{' .'.join(READERS)}")
        if path.is_file() and path.stat().st_size == 0:
            raise InputError("the file is empty")
        module, function = READERS[suffix_of(path)].split(".")
        yield getattr(import_module(f"edgehash.data.{module}"), function)(path, resources)


def open_stream(path: Path, mode: str) -> IO[Any]:
    """Open for reading, through gzip if the name says so. Text is UTF-8, with or without a BOM."""
    options: dict[str, Any] = {"encoding": "utf-8-sig"} if mode == "rt" else {}
    if path.suffix.lower() == ".gz":
        return import_module("gzip").open(path, mode, **options)
    return path.open(mode, **options)


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        package = module.partition(".")[0]
        raise InputError(
            f"reading this format needs {package}: pip install '.[{extra}]' in edgehash's source folder"
        ) from None


def listing(names: Iterable[str], limit: int = 8) -> str:
    """Quoted, so that no control character in a file reaches the terminal."""
    quoted = [repr(name[:60]) for name in names]
    more = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more
