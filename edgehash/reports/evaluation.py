"""The page of an evaluation."""

from device_sim.units import size_text
from edgehash.evaluation.evaluate import Evaluation
from edgehash.reports.history import training_plots
from edgehash.reports.page import Grid, Page, Plot, Series


def evaluation_page(result: Evaluation) -> Page:
    info, k = result.info, result.k
    rows = [
        (
            f"recall@{k}",
            f"{result.recall:.3f}",
            f"± {result.recall_error:.3f}; share of the hits that are true neighbours",
        ),
        (f"mAP@{result.depth}", f"{result.mean_average_precision:.3f}", f"of the true {k} nearest"),
    ]
    if result.radius is not None:
        right = "same label" if result.radius_by_label else "true neighbours"
        meaning = f"{right}; {result.radius_empty:.0%} of queries have no hit, and count as 0"
        rows.append((f"precision, radius ≤ {result.radius}", f"{result.radius_precision:.3f}", meaning))
    if result.label_accuracy is not None:
        meaning = f"exact search gives {result.exact_label_accuracy:.3f}"
        rows.append((f"{k}-NN label accuracy", f"{result.label_accuracy:.3f}", meaning))
    floats = f"the vectors as float32 take {size_text(4 * info['items'] * info['dimensions'])}"
    rows.append(("bundle", size_text(info["total_bytes"]), floats if info["dimensions"] else ""))

    notes = []
    if result.held_out:
        notes.append("The queries are items, each left out of its own search. Training may have seen them.")
    if result.recall < 0.02:
        notes.append("Recall is near zero: check that the vectors and --ids are those that were exported.")
    found = Series("found", list(result.found_within), list(result.found_within.values()))
    return Page(
        "Evaluation",
        f"{result.bundle}: {info['items']:,} items, {info['bits']} bits, {info['scoring']} scoring"
        f"{', reranked' * info['rerank']}, {info['metric']}; {result.queries:,} queries",
        [Grid(("measure", "value", "note"), rows, left=("note",))],
        notes=notes,
        plots=[
            Plot("Recall against depth", "hits asked for", f"share of the true {k} found", [found]),
            *training_plots(result.history),
        ],
    )
