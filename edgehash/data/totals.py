"""The rows of totals that a spreadsheet leaves at the foot of a table.

A name proves nothing, since an item may be called "total": the numbers must summarise the rows above. With
no such name they must be the sums, and to more digits than could agree by chance.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim.errors import InputError
from edgehash.data.cells import is_number
from edgehash.data.sources import Records
from edgehash.data.vectors import batches
from edgehash.progress import note

# A row's name -> what its numbers may be. A spreadsheet's "Total" may average some columns.
SUMMARIES: dict[str, list[Callable[..., Any]]] = {
    r"(sub)?total(s|e|es)?|sum(s|me|ma)?|som(me|a)|suma|gesamt\w*|totaal|overall|all|итого|[合总總][计計]": [
        np.sum,
        np.mean,
    ],
    r"averages?|avg|means?|mittelwert|durchschnitt|moyenne|m[eé]dia|promedio|平均值?": [np.mean],
    r"median": [np.median],
    r"min(imum)?": [np.min],
    r"max(imum)?": [np.max],
    r"sd|std|(std?|standard)dev(iation)?": [np.std, partial(np.std, ddof=1)],
    r"count": [np.ma.count],
}
TRIMMINGS = re.compile(r"^(grand|column) |\(.*\)|\W")
SUSPECT_DIGITS = 3  # a coincidence of one in a thousand
SURE_DIGITS = 6


@dataclass(frozen=True)
class FootRow:
    line: int
    names: list[str]  # the cells that are neither features nor numbers
    units: NDArray[np.float64]  # the place value of each feature's last written digit


def count_totals(records: Records, features: Sequence[str], vectors: NDArray[np.float32]) -> int:
    """How many of the last rows summarise the others. A row that only might is refused."""
    foot = [
        _foot_row(line, dict(zip(records.names, cells, strict=True)), features)
        for line, cells in records.foot
    ]
    if len(foot) < 2 or len(foot[0].units) != vectors.shape[1]:
        return 0
    named = next((count for count, row in enumerate(foot[:0:-1]) if not _summaries(row)), len(foot) - 1)
    for count in range(len(foot) - 1, 0, -1):  # from the top: "Average" does not count the "Total" above it
        is_totals = partial(_is_totals, above=foot[:-count], body=vectors[:-count])
        if (count == named + 1 or _summaries(foot[-count])) and is_totals(foot[-count], vectors[-count]):
            for row, values in zip(foot[-count:][1:], vectors[-count:][1:], strict=True):
                if not is_totals(row, values):
                    raise InputError(
                        f"line {foot[-count].line} summarises the rows above it, "
                        f"but line {row.line} follows. Delete the summary"
                    )
            note(f"not used as vectors: the totals from line {foot[-count].line} on")
            return count
    return 0


def _foot_row(line: int, cells: dict[str, Any], features: Sequence[str]) -> FootRow:
    numbers = np.hstack([cells.pop(name) for name in features]).tolist()
    names = [cell for cell in cells.values() if cell.strip() and not is_number(cell)]
    return FootRow(line, names, np.array([_unit(text) for text in numbers if is_number(text)]))


def _unit(text: str) -> float:
    """0.01 for 1.25. A bare 0 is taken to be exact, or it would match the mean of any sparse column."""
    number = Decimal(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    return 0.0 if str(number) == "0" else float(f"1e{number.as_tuple().exponent}")


def _summaries(row: FootRow) -> list[Callable[..., Any]]:
    names = [TRIMMINGS.sub("", name.lower()) for name in (" ".join(row.names), *row.names)]
    matches = (
        each for pattern, each in SUMMARIES.items() if any(re.fullmatch(pattern, name) for name in names)
    )
    return next(matches, [])


def _is_totals(row: FootRow, values: NDArray[Any], above: list[FootRow], body: NDArray[np.float32]) -> bool:
    sums, mass, peaks = _sums(body)
    sizes = abs(values)
    units = np.median([np.where(other.units, other.units, 1) for other in above], axis=0)
    # A spreadsheet adds up the exact values but saves them rounded, and such errors grow as a root.
    drift = np.minimum(1.5 * np.sqrt(len(body)) * units, 0.02 * mass) + 1e-6 * mass

    if summaries := _summaries(row):
        agrees = np.zeros(len(values), bool)
        for summary in summaries:
            slack = (
                drift if summary is np.sum else np.minimum(units / 2, 0.02 * mass / len(body)) + 1e-6 * peaks
            )
            agrees |= abs(values - _by_column(summary, body)) <= row.units / 2 + slack
        if agrees.all():
            return True
        is_telling = (sizes > peaks) | (values % 1 != 0)  # small whole numbers often agree by chance
        is_suspect = np.sum(agrees & is_telling) > max(1, np.count_nonzero(values) / 2)
    else:
        errors = abs(values - sums)
        if np.any(errors > row.units / 2 + drift):
            return False
        added = (mass > peaks) & (sizes > 0)  # a column with one value above, or none, shows nothing
        closeness = sizes[added] / np.maximum(row.units, 2 * errors)[added]
        excess = sizes[added] / peaks[added]
        digits = np.log10(closeness.clip(1)).sum() + 2 * np.log10(excess.clip(1)).sum()
        if digits >= SURE_DIGITS and len(body) > 2 and not row.names:
            return True
        is_suspect = digits >= (SUSPECT_DIGITS if len(body) > 2 else SURE_DIGITS)
    if is_suspect:
        raise InputError(
            f"line {row.line} looks like the totals of the rows above it. "
            "If it is, delete it; if it is a vector, move it to the top"
        )
    return False


def _sums(body: NDArray[np.float32]) -> tuple[NDArray[np.float64], ...]:
    """Each column's sum, the sum of its magnitudes, and its largest magnitude."""
    sums, mass, peaks = np.zeros((3, body.shape[1]))
    for batch in batches(body):
        magnitudes = abs(batch)
        sums += batch.sum(axis=0, dtype=float)
        mass += magnitudes.sum(axis=0, dtype=float)
        peaks = np.maximum(peaks, magnitudes.max(axis=0))
    return sums, mass, peaks


def _by_column(summary: Callable[..., Any], body: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.concatenate([summary(columns.astype(float), axis=1) for columns in batches(body.T)])
