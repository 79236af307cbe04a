import json

import faiss
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from device_sim.errors import InputError
from edgehash.hashing.hasher import FlowHasher

DIGITS, LABELS = load_digits(return_X_y=True)
SMALL = DIGITS[:200]


def hamming(**options):
    return FlowHasher(**{"bits": 32, "scoring": "hamming", **options})


def recall(query_codes, codes, true_distances):
    found = np.argsort(cdist(query_codes, codes, "hamming"), kind="stable")[:, :10]
    truth = np.argsort(true_distances, kind="stable")[:, :10]
    return (found[:, :, None] == truth[:, None]).sum() / truth.size


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("hasher", [hamming(), FlowHasher(bits=32)], ids=["hamming", "auto"])
def test_it_is_a_scikit_learn_estimator(hasher):
    check_estimator(hasher)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_codes_find_more_neighbours_than_faiss_itq_under_each_metric(metric):
    queries, base = DIGITS[:200], DIGITS[200:]
    hasher = hamming(metric=metric).fit(base)
    distances = -queries @ base.T if metric == "dot" else cdist(queries, base, metric)
    itq = faiss.ITQTransform(64, 32, True)
    itq.train(base)
    theirs = recall(itq.apply(queries) > 0, itq.apply(base) > 0, distances)
    assert recall(hasher.transform(queries), hasher.transform(base), distances) > 1.05 * theirs


def test_training_improves_on_itq_and_records_each_round():
    hasher = hamming().fit(DIGITS)
    start, *rounds = json.loads(json.dumps(hasher.history_))
    best = max(record["recall"] for record in rounds)
    assert best > start["recall"] + 0.02
    assert hasher.recall_ == pytest.approx(best, abs=0.03)  # which also has the held-out rows as items
    assert all(record["labelled"] > 0.9 and 0.3 < record["balance"] <= 0.5 for record in rounds)


def test_sample_queries_steer_the_codes():
    rng = np.random.default_rng(0)
    base = rng.normal(size=(3000, 32))
    queries = rng.normal(size=(1200, 32)) * (np.arange(32) < 6)
    tests, distances = queries[:200], -queries[:200] @ base.T
    plain, steered = (
        hamming(bits=16, metric="dot").fit(base, queries=given) for given in (None, queries[200:])
    )
    before, after = (recall(h.transform(tests), h.transform(base), distances) for h in (plain, steered))
    assert after > 1.2 * before


@pytest.mark.parametrize("count", [1, 3, 5000])
def test_any_number_of_sample_queries_will_do(count):
    queries = SMALL[0] + np.random.default_rng(0).normal(size=(count, 64))
    assert hamming().fit(SMALL, queries=queries).recall_ > 0.4


def test_a_seed_fixes_the_result_whatever_the_thread_count():
    one, three, other = (
        hamming(bits=72, n_jobs=n_jobs, random_state=seed).fit(DIGITS).encoder_.weights
        for n_jobs, seed in [(1, 0), (3, 0), (1, 1)]
    )
    np.testing.assert_array_equal(one, three)
    assert not np.array_equal(one, other)


@pytest.mark.parametrize("bits", [4, 10, 65, 1024])
def test_any_length_gives_that_many_useful_bits(bits):
    hasher = hamming(bits=bits).fit(SMALL[:, 20:30])
    codes = hasher.transform(SMALL[:, 20:30])
    assert (codes.shape, codes.dtype) == ((200, bits), np.uint8)
    assert np.mean(codes.std(axis=0) > 0) > 0.97
    np.testing.assert_array_equal(codes, hasher.decision_function(SMALL[:, 20:30]) > 0)


def test_bits_beyond_the_dimension_tell_lengths_apart():
    line = np.random.default_rng(0).normal(size=(500, 1))
    assert len(np.unique(hamming(bits=64).fit_transform(line), axis=0)) > 30


@pytest.mark.parametrize("size", [1e-20, 1e20])
def test_the_unit_of_length_does_not_matter(size):
    assert hamming().fit(DIGITS * size).recall_ == pytest.approx(hamming().fit(DIGITS).recall_, abs=0.04)


def test_one_wild_row_does_not_spoil_the_codes(caplog):
    vectors = DIGITS.copy()
    vectors[5] *= 1e30
    assert hamming().fit(vectors).recall_ > 0.45
    assert "row 5 lies" in caplog.text


def test_a_missing_value_in_a_nullable_column_is_refused_by_its_row():
    frame = pd.DataFrame(SMALL).convert_dtypes()
    frame.iloc[9, 3] = pd.NA
    with pytest.raises(InputError, match="row 9 holds nan"):
        hamming().fit(frame)


class Lazy:
    shape = SMALL.shape

    def __getitem__(self, rows):
        assert isinstance(rows, slice) or (np.diff(rows) > 0).all()
        return SMALL[rows]


@pytest.mark.parametrize(
    "convert",
    [np.uint8, np.float16, np.asfortranarray, csr_array, pd.DataFrame, np.ndarray.tolist, lambda _: Lazy()],
)
def test_every_kind_of_table_gives_the_same_codes(convert):
    expected = hamming().fit_transform(np.float32(SMALL))
    np.testing.assert_array_equal(hamming().fit_transform(convert(SMALL)), expected)


def test_a_pipelines_labels_change_nothing():
    pipeline = make_pipeline(StandardScaler(), hamming())
    np.testing.assert_array_equal(pipeline.fit_transform(SMALL, LABELS[:200]), pipeline.fit_transform(SMALL))


def test_auto_scoring_is_weighted_where_a_bias_fits():
    weighted = FlowHasher(bits=32).fit(DIGITS)
    assert weighted.encoder_.scoring == "weighted"
    assert weighted.transform(SMALL).dtype == np.float32
    assert FlowHasher(bits=8).fit(SMALL).encoder_.scoring == "hamming"


def test_a_target_chooses_the_pairwise_objective_and_a_refit_forgets_it():
    hasher = FlowHasher(bits=8).fit(None, distances=cdist(SMALL[:40], SMALL[:40]))
    assert hasher.codes_.shape == (40, 8)
    with pytest.raises(InputError, match="without vectors"):
        hasher.transform(SMALL)
    assert not hasattr(hasher.fit(SMALL), "codes_")


def test_progress_is_shown_only_on_request(capsys):
    hamming().fit(SMALL)
    assert capsys.readouterr() == ("", "")
    hamming(verbose=True).fit(SMALL)
    assert "Cutting neighbour graphs" in capsys.readouterr().err


@pytest.mark.parametrize("convert", [np.asarray, csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "nan"), (-np.inf, "inf"), (1e300, "1e"), (0, "zero")]
)
def test_a_bad_row_is_refused_by_its_number(convert, value, message):
    vectors = SMALL.copy()
    vectors[123] = value
    hasher = hamming(metric="cosine")
    for call in (hasher.fit, hasher.fit(SMALL).transform, lambda bad: hasher.fit(SMALL, queries=bad)):
        with pytest.raises(InputError, match=f"row 123 .*{message}"):
            call(convert(vectors))


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"bits": 3}, {}, "bits must .* not 3"),
        ({"bits": 1025}, {}, "bits must"),
        ({"bits": 64.5}, {}, "bits must"),
        ({"metric": "l2"}, {}, "metric must .* not 'l2'"),
        ({"effort": 0}, {}, "effort must"),
        ({"n_jobs": 0}, {}, "n_jobs must"),
        ({"random_state": -1}, {}, "seed must"),
        ({"regions": 8}, {}, "regions must"),
        ({"balance": 0.4}, {}, "no use for balance"),
        ({"objective": "neighbors"}, {"labels": LABELS[:200]}, "no use for labels"),
        ({"objective": "ssd", "scoring": "weighted"}, {}, "weighted scoring needs"),
        ({"objective": "l1"}, {"queries": SMALL}, "sample queries need"),
        ({}, {"queries": SMALL[:, :5]}, r"shape \(200, 5\)"),
        ({}, {"X": None}, "needs vectors"),
        ({}, {"X": SMALL[:0]}, "at least 8 distinct"),
        ({}, {"X": np.tile(SMALL[:7], (50, 1))}, "at least 8 distinct vectors, but found 7"),
        ({}, {"X": np.zeros((1, 70_000))}, "the limit is 65,536"),
    ],
)
def test_bad_requests_are_refused(options, arguments, message):
    with pytest.raises(InputError, match=message):
        FlowHasher(**options).fit(**{"X": SMALL, **arguments})
