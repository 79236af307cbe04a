import numpy as np
import pytest

from edgehash.hashing.weighted.bias import fit_levels, linear_part
from edgehash.hashing.weighted.ranking import Queries, fit_blend, make_lists, products
from edgehash.hashing.workers import workers


def ranking_problem(noise):
    """Scores whose true bias is 2 times the first term, less the second."""
    rng = np.random.default_rng(0)
    codes, terms = rng.choice(np.float32([-1, 1]), (400, 12)), rng.normal(size=(400, 3)).astype("f4")
    points = rng.normal(size=(300, 12)).astype("f4")
    true = points @ codes.T - terms @ [2, -1, 0] + noise * rng.normal(size=(300, 400))
    queries = Queries(points, np.argsort(-true)[:, :5].astype("i4"), np.full(300, -1), np.ones(300, "f4"))
    with workers(1) as pool:
        lists = make_lists(queries, np.eye(12, dtype="f4"), codes, np.zeros(400, "f4"), 400, pool)
    return lists, codes, terms, products(points, codes.astype("i1"), lists.items)


def test_the_recall_of_lists_is_that_of_a_full_ranking():
    lists, codes, terms, listed = ranking_problem(1)
    found = np.argsort(terms[:, 0] - lists.queries.points @ codes.T)[:, :5]
    expected = np.mean([np.isin(true, got) for true, got in zip(lists.queries.truth, found, strict=True)])
    assert 0.2 < expected < 0.9
    assert lists.recall(listed - terms[lists.items, 0]) == pytest.approx(expected)
    assert lists.recall(np.zeros_like(listed)) == 0  # a tie is no hit


def test_the_gradient_matches_finite_differences():
    lists, _, _, listed = ranking_problem(1)
    logits, direction = listed.astype(float), np.random.default_rng(1).normal(size=listed.shape)
    slope = (lists.loss(logits + 1e-5 * direction)[0] - lists.loss(logits - 1e-5 * direction)[0]) / 2e-5
    assert np.vdot(lists.loss(logits)[1], direction) == pytest.approx(slope, rel=1e-4)


def test_the_planted_blend_is_recovered():
    lists, _, terms, listed = ranking_problem(0.5)
    np.testing.assert_allclose(fit_blend(lists, listed, terms, np.zeros(3, "f4"))[0], [2, -1, 0], atol=0.1)


def test_levels_saturate_rather_than_stretch_to_one_outlier():
    bias = np.r_[np.random.default_rng(2).uniform(0, 1, 20_000), 9].astype("f4")
    rounded = fit_levels(bias, 3).rounded(bias)
    assert len(np.unique(rounded)) == 8
    assert rounded[-1] == rounded.max()
    assert np.abs(rounded - bias)[:-1].max() < 0.15


def test_the_offset_takes_what_is_linear_in_the_signs_but_does_not_memorise():
    rng = np.random.default_rng(3)
    codes, planted = rng.choice(np.float32([-1, 1]), (3000, 60)), rng.normal(size=60)
    np.testing.assert_allclose(linear_part(codes @ planted + 7, codes), planted, atol=0.01)
    noise = rng.normal(size=70)
    assert (codes[70:] @ linear_part(noise, codes[:70])).std() < 0.4
