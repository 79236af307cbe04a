from itertools import product

import numpy as np
import pytest

from edgehash.hashing.weighted.codes import RIDGE, Codebook, ladder_decoder
from edgehash.hashing.weighted.regions import Regions, local_regions, plain_region
from edgehash.hashing.workers import workers


@pytest.fixture
def pool():
    with workers(1) as pool:
        yield pool


def two_regions(rng, rank):
    roots = rng.normal(size=(2, rank, rank))
    metrics = roots @ roots.transpose(0, 2, 1) / rank + 0.2 * np.eye(rank)
    return Regions(np.float32([np.eye(rank)[0], -np.eye(rank)[0]]), metrics.astype("f4"))


def losses(errors, metrics):
    return np.einsum("n...i,nij,n...j->n...", errors, metrics, errors)


@pytest.mark.parametrize("is_steered", [False, True])
def test_the_search_finds_the_code_that_enumeration_finds(pool, is_steered):
    rng = np.random.default_rng(0)
    decoder, rows = rng.normal(size=(10, 8)).astype("f4") / 3, rng.normal(size=(300, 8)).astype("f4")
    steering = rng.normal(size=(8, 10)).astype("f4") / 5 if is_steered else None
    codebook = Codebook(decoder, two_regions(rng, 8), steering)
    aims = rows + rows @ steering @ decoder if is_steered else rows
    metrics = codebook.regions.metrics[(rows[:, 0] < 0).astype(int)]

    found = losses(aims - codebook.encode(rows, 100, pool) @ decoder, metrics)
    best = losses(aims[:, None] - np.array(list(product([-1, 1], repeat=10))) @ decoder, metrics).min(axis=1)
    assert np.isclose(found, best, rtol=1e-3).mean() > 0.85
    assert found.mean() < 1.02 * best.mean()


@pytest.mark.parametrize("signs", [13, 64, 1021])
def test_no_single_flip_improves_a_code(pool, signs):
    rng = np.random.default_rng(signs)
    decoder, rows = rng.normal(size=(signs, 40)).astype("f4"), rng.normal(size=(20, 40)).astype("f4") * 4
    codes = Codebook(decoder, plain_region(40)).encode(rows, 700, pool)
    assert set(np.unique(codes)) == {-1, 1}
    assert ((decoder**2).sum(axis=1) + codes * ((rows - codes @ decoder) @ decoder.T)).min() > -0.1


def test_refitting_reaches_the_weighted_least_squares_decoder():
    rng = np.random.default_rng(1)
    regions, codes = two_regions(rng, 5), rng.choice(np.float32([-1, 1]), (400, 6))
    planted = rng.choice([-1, 1], (6, 5)) * 0.6 ** np.arange(6)[:, None]  # longest first, as decoders are
    rows = (codes @ planted + rng.normal(size=(400, 5)) / 5).astype("f4")
    codebook = Codebook(np.zeros((6, 5), "f4"), regions)
    for _ in range(4):
        codebook = codebook.refitted(rows, codes)

    metrics = regions.metrics[(rows[:, 0] < 0).astype(int)]
    normal = sum(np.kron(np.outer(code, code), metric) for code, metric in zip(codes, metrics, strict=True))
    normal += RIDGE * np.kron(np.eye(6), regions.metrics.mean(axis=0))
    expected = np.linalg.solve(normal, np.einsum("ns,ni,nij->sj", codes, rows, metrics).ravel()).reshape(6, 5)
    np.testing.assert_allclose(codebook.decoder, expected, atol=1e-3)


def test_a_ladder_gains_precision_with_every_sign_on_an_axis(pool):
    rows = np.random.default_rng(2).uniform(-1.7, 1.7, (500, 4)).astype("f4")
    errors = []
    for signs in (8, 16, 24):
        codebook = Codebook(ladder_decoder(rows.var(axis=0), signs), plain_region(4))
        errors.append(((rows - codebook.encode(rows, 100, pool) @ codebook.decoder) ** 2).mean())
    assert errors[2] < errors[1] / 4 < errors[0] / 16


def test_a_region_weighs_the_direction_in_which_its_neighbours_differ():
    rng = np.random.default_rng(3)
    side = np.arange(2000) % 2
    rows = rng.normal(size=(2000, 3)) * np.where(side[:, None], [0.1, 1, 0.1], [0.1, 0.1, 1])
    rows[:, 0] += 20 * side
    neighbors = 2 * rng.integers(1000, size=(2000, 4)) + side[:, None]
    regions = local_regions(rows.astype("f4"), neighbors, 2)
    assert [metric.diagonal().argmax() for metric in regions.metrics] == [2, 1]
