"""`evaluate`: how near a bundle's answers are to exact search."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim import format as fmt
from device_sim.columns import rows_of
from device_sim.encoder import Encoder, Floats, Metric
from device_sim.errors import InputError
from device_sim.reader import Reader
from device_sim.store import MappedSnapshot
from device_sim.values import whole_number
from edgehash import host, progress
from edgehash.data import Table, read_table, take
from edgehash.data.vectors import check_query_shape, some_rows
from edgehash.evaluation import metrics
from edgehash.evaluation.rankings import Ranker
from edgehash.exact import Features, Rows
from edgehash.index import Index
from edgehash.training.model import Model
from edgehash.training.train import as_model
from edgehash.truth import Truth, find_truth

DRAWN_QUERIES = 1000
MAX_K = 1000
DEPTH = 10  # mAP looks this many times further down the ranking than k
CURVE_STEPS = (1, 2, 3, 5, 7, 10)  # multiples of k


@dataclass(frozen=True)
class Evaluation:
    bundle: str
    info: dict[str, Any]  # as `Index.info` gives it
    queries: int
    held_out: bool  # the queries are items, each left out of its own search
    k: int
    recall: float
    recall_error: float  # half the width of its 95% interval
    depth: int
    mean_average_precision: float  # of the true neighbours, over the first `depth` hits
    found_within: dict[int, float]  # hits asked for -> the share of the true k among them
    radius: int | None  # None under weighted scoring
    radius_precision: float | None  # a query with nothing inside counts as 0
    radius_empty: float | None  # the share of such queries
    radius_by_label: bool  # a right hit has the query's label; otherwise it is a true neighbour
    label_accuracy: float | None
    exact_label_accuracy: float | None  # of the same vote among the true neighbours
    history: list[dict[str, Any]]  # of training, if the model was given


def evaluate(
    bundle: str | PathLike[str] | Reader,
    vectors: Any,
    queries: Any = None,
    *,
    k: int = 10,
    radius: int = 2,
    column: Any = None,
    ids: Any = None,
    labels: Any = None,
    query_labels: Any = None,
    model: Any = None,
    seed: int = 0,
) -> Evaluation:
    """Compare the bundle's hits with exact search over the `vectors` and `ids` that it was made from.

    queries       by default up to 1,000 of the items, each left out of its own search
    radius        for precision within a Hamming radius, which is inclusive
    labels        for k-NN label accuracy; `query_labels` defaults to the same column of the queries
    model         as `export` took it. Adds the training record; needed for a Pipeline that has other steps
    """
    k = whole_number(k, "k", MAX_K)
    if radius < 0 or seed < 0:
        raise InputError(f"the radius and the seed cannot be negative, but are {radius} and {seed}")
    index = bundle if isinstance(bundle, Reader) else Index(bundle)
    info, model = index.info(), None if model is None else as_model(model)
    table = read_table(vectors, column=column, features=index.features, ids=ids, labels=labels)
    if index.dimensions not in (0, width := table.vectors.shape[1]):
        raise InputError(f"the bundle takes {index.dimensions:,} dimensions, but the vectors have {width:,}")
    live_ids, rows = _rows_of_ids(index, table)
    among = np.sort(rows)
    most = len(among) - (queries is None)
    if k > most:
        raise InputError(f"k is {k}, but each query has only {max(most, 0)} items to find")

    if queries is None:
        own_rows = among[some_rows(len(among), DRAWN_QUERIES, seed)]
        asked = take(table.vectors, own_rows)
        asked_labels = None if table.labels is None else table.labels[own_rows]
    else:
        own_rows = None
        asked, asked_labels = _read_queries(queries, table, index.features, column, labels, query_labels)
    classes = _classes(table.labels, asked_labels)

    metric: Metric = info["metric"]
    points: Any = table.vectors
    placed = asked
    if encoder := _transforming_encoder(index, model):
        points, placed = Features(table.vectors, encoder), encoder.features(asked)
    truth = find_truth(points, placed, k, metric, among=among, own_rows=own_rows)
    ranker = Ranker(index, live_ids, rows, asked, own_rows, info["rerank"])
    with progress.task("Searching the bundle"):
        return Evaluation(
            bundle=str(index.path if index is bundle else bundle),
            info=info,
            queries=len(asked),
            held_out=queries is None,
            k=k,
            history=model.history if model else [],
            **_top_scores(ranker, truth, classes),
            **_deep_scores(ranker, truth, min(DEPTH * k, most)),
            **_radius_scores(ranker, truth, classes, radius if info["scoring"] == "hamming" else None),
        )


Classes = tuple[Rows, Rows] | None  # the labels of the items and of the queries, numbered alike


def _top_scores(ranker: Ranker, truth: Truth, classes: Classes) -> dict[str, Any]:
    k, recalls, votes, exact_votes = truth.nearest.shape[1], [], [], []
    for query, (rows, distances) in enumerate(ranker.top(k)):
        recalls.append(metrics.recall(distances, truth.holds(query, rows), k))
        if classes:
            of_item, label = classes[0], classes[1][query]
            votes.append(metrics.vote_accuracy(distances, of_item[rows], label, k))
            exact_votes.append(
                metrics.vote_accuracy(truth.distances[query], of_item[truth.nearest[query]], label, k)
            )
    return {
        "recall": float(np.mean(recalls)),
        "recall_error": float(1.96 * np.std(recalls) / np.sqrt(len(recalls))),
        "label_accuracy": float(np.mean(votes)) if classes else None,
        "exact_label_accuracy": float(np.mean(exact_votes)) if classes else None,
    }


def _deep_scores(ranker: Ranker, truth: Truth, depth: int) -> dict[str, Any]:
    k, precisions, found = truth.nearest.shape[1], [], []
    cuts = sorted({min(step * k, depth) for step in CURVE_STEPS})
    for query, (rows, distances) in enumerate(ranker.top(depth)):
        is_true = truth.holds(query, rows)
        precisions.append(metrics.average_precision(distances, is_true, truth.counts[query], depth))
        found.append([min(1, metrics.chance_in_top(distances, cut) @ is_true / k) for cut in cuts])
    return {
        "depth": depth,
        "mean_average_precision": float(np.mean(precisions)),
        "found_within": dict(zip(cuts, np.mean(found, axis=0).tolist(), strict=True)),
    }


def _radius_scores(ranker: Ranker, truth: Truth, classes: Classes, radius: int | None) -> dict[str, Any]:
    precisions = []
    for query, (rows, _) in enumerate(() if radius is None else ranker.within(radius)):
        is_right = classes[0][rows] == classes[1][query] if classes else truth.holds(query, rows)
        precisions.append(is_right.mean() if len(rows) else np.nan)
    return {
        "radius": radius,
        "radius_precision": float(np.nan_to_num(precisions).mean()) if precisions else None,
        "radius_empty": float(np.isnan(precisions).mean()) if precisions else None,
        "radius_by_label": classes is not None,
    }


def _rows_of_ids(index: Reader, table: Table) -> tuple[NDArray[Any], Rows]:
    """The bundle's ids in ascending order, and the row of each. Rows that it does not hold are ignored."""
    live = np.sort(index.ids())
    rows, counts = rows_of(live, table.ids, len(table.vectors))
    if len(wrong := np.flatnonzero(counts != 1)):
        key, count = live[wrong[:1]].tolist()[0], counts[wrong[0]]
        raise InputError(
            f"the bundle holds the id {key!r}, which names {count} of the vectors; "
            "give the vectors and the --ids that were exported and added"
        )
    return live, rows


def _read_queries(
    source: Any, table: Table, features: tuple[str, ...], column: Any, labels: Any, query_labels: Any
) -> tuple[Floats, Any]:
    if query_labels is None and isinstance(labels, str) and not Path(labels.partition(":")[0]).exists():
        query_labels = labels
    if (query_labels is None) != (table.labels is None):
        raise InputError("label accuracy needs both --labels and --query-labels")
    try:
        queries = read_table(source, column=column, features=features, labels=query_labels)
        asked = take(queries.vectors)
    except InputError as error:
        raise InputError(f"in the queries: {error}") from None
    check_query_shape(asked, table.vectors.shape[1])
    return asked, queries.labels


def _classes(of_items: Any, of_queries: Any) -> Classes:
    if of_items is None:
        return None
    _, numbers = np.unique(np.concatenate([of_items, of_queries]), return_inverse=True)
    return numbers[: len(of_items)], numbers[len(of_items) :]


def _transforming_encoder(index: Reader, model: Model | None) -> Encoder | None:
    """The model's encoder, if the bundle's metric applies only after a Pipeline's steps."""
    if model and (model.bits, model.info()["dimensions"]) != (index.bits, index.dimensions):
        raise InputError(f"{index.path} was not exported from this model: their bits or dimensions differ")
    header = MappedSnapshot(host.runtime(), index.path / fmt.INDEX_FILE).header
    steps = header["sections"][fmt.Section.STEPS]["count"] // 2
    if steps <= (index.metric == "cosine"):
        return None
    if model is None:
        raise InputError(f"{index.path} transforms its vectors before comparing them; give its --model too")
    return model.encoder
