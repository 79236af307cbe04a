"""A decoder D reads a code b as the point b D. Training alternates the device's search with refitting D."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from device_sim.encoder import Floats
from device_sim.kernel.memory import floats
from device_sim.kernel.quantise import FULL_SCALE, search_signs
from edgehash.hashing.weighted.regions import Regions
from edgehash.hashing.workers import spans
from edgehash.jit import kernel

Bytes = NDArray[np.uint8]

SEARCH_ROWS = 512  # in one task
SOLVER_STEPS = 5
RIDGE = 0.5
DAMPING = 0.01  # for each row: holds the decoder still along combinations of signs that hardly vary
RUNG = 0.55  # the ratio of one sign's length to the last on the same axis
SHORTEST = 1e-4


@dataclass(frozen=True)
class Codebook:
    decoder: Floats  # (signs, rank), longest row first
    regions: Regions
    steering: Floats | None = None  # (rank, signs): an item x aims at x + x @ steering @ decoder

    @cached_property
    def problems(self) -> list[tuple[Floats, Bytes]]:
        """Each region's fields and packed couplings, as `device_sim.kernel.quantise` defines them."""
        fields = self.regions.metrics @ self.decoder.T
        couplings = self.decoder @ fields
        if self.steering is not None:
            fields += self.steering @ couplings
        lengths = np.sqrt(np.einsum("kjj->kj", couplings))[:, None] + np.float32(1e-12)
        return list(zip(fields / lengths, map(packed_matrix, couplings / lengths), strict=True))

    def encode(self, rows: Floats, flips: int, pool: Executor) -> Floats:
        """(rows, signs) of -1 and +1."""
        codes = np.empty((len(rows), len(self.decoder)), np.float32)

        def search(members: NDArray[np.intp], fields: Floats, couplings: Bytes) -> None:
            codes[members] = _search_rows(couplings, rows[members] @ fields, flips)

        tasks = [
            pool.submit(search, members[span], *problem)
            for members, problem in zip(self.regions.members(rows), self.problems, strict=True)
            for span in spans(len(members), SEARCH_ROWS)
        ]
        for task in tasks:
            task.result()
        return codes

    def refitted(self, rows: Floats, codes: Floats) -> "Codebook":
        """Least squares under each region's metric, by preconditioned conjugate gradients."""
        metrics, cells = self.regions.metrics, self.regions.members(rows)
        identity, shared = np.eye(len(self.decoder), dtype=np.float32), metrics.mean(axis=0)
        grams = np.array([(part := codes[members]).T @ part for members in cells])
        targets = np.array([codes[members].T @ rows[members] for members in cells])
        grams += identity * (RIDGE / len(cells))
        residual = ((targets - grams @ self.decoder) @ metrics).sum(axis=0)
        grams += identity * (DAMPING * len(rows) / len(cells))
        left, right = np.linalg.inv(grams.sum(axis=0)), np.linalg.inv(shared)

        decoder, direction, last_size = self.decoder, np.zeros_like(residual), 1.0
        for _ in range(SOLVER_STEPS if len(cells) > 1 else 1):  # one region's preconditioner is exact
            step = left @ residual @ right
            size = float(np.vdot(residual, step)) + 1e-30
            direction, last_size = step + size / last_size * direction, size
            effect = (grams @ direction @ metrics).sum(axis=0)
            length = size / (float(np.vdot(direction, effect)) + 1e-30)
            decoder, residual = decoder + length * direction, residual - length * effect
        return Codebook(decoder[np.argsort(-(decoder**2).sum(axis=1), kind="stable")], self.regions)

    def trained(self, rows: Floats, batches: Iterable[int], rng: Generator, pool: Executor) -> "Codebook":
        """One round for each batch size. The noise of small batches shakes the decoder out of poor optima."""
        codebook = self
        for size in batches:
            batch = rows[rng.choice(len(rows), min(size, len(rows)), replace=False)]
            codebook = codebook.refitted(batch, codebook.encode(batch, self.quick_flips, pool))
        return codebook

    @property
    def quick_flips(self) -> int:
        return min(len(self.decoder) // 2, 128)


def ladder_decoder(variances: Floats, signs: int) -> Floats:
    """A scalar quantiser: each sign goes to the axis with the most error left, and halves it."""
    errors, decoder = np.sqrt(variances), np.zeros((signs, len(variances)), np.float32)
    for row in decoder:
        axis = errors.argmax()
        row[axis] = max(errors[axis], SHORTEST)
        errors[axis] *= RUNG
    rungs = np.count_nonzero(decoder, axis=0)
    return decoder * np.minimum(0.75 + 0.1 * rungs, 1.5).astype(np.float32)


def padded(values: NDArray[np.floating]) -> Floats:
    return np.pad(values.astype(np.float32), [(0, -length % 16) for length in values.shape])


def packed_matrix(matrix: Floats) -> Bytes:
    """A float32 scale for each row, then int16 rows."""
    matrix = padded(matrix)
    scales = np.maximum(np.abs(matrix).max(axis=1), np.float32(1e-12)) / FULL_SCALE
    rows = np.rint(matrix / scales[:, None]).astype("<i2", order="C")
    return np.concatenate([scales.view(np.uint8), rows.ravel().view(np.uint8)])


@kernel
def _search_rows(couplings: Bytes, pulls: Floats, flips: int) -> Floats:
    count = pulls.shape[1]
    scratch, codes = np.zeros((5, (count + 15) & -16), np.float32), np.empty_like(pulls)
    for row in range(len(pulls)):
        for j in range(count):
            scratch[1, j] = pulls[row, j]
        search_signs(
            np.int64(couplings.ctypes.data),
            count,
            flips,
            floats(scratch[1].ctypes.data),
            floats(scratch.ctypes.data),
        )
        for j in range(count):
            codes[row, j] = scratch[0, j]
    return codes
