"""The results of `evaluate`, `plan` and `simulate` as a terminal table, as JSON, and as an HTML page."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import asdict
from itertools import product
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from device_sim.errors import InputError
from device_sim.files import replacing
from device_sim.report import Simulation
from device_sim.units import size_text, time_text
from edgehash.advice import embedder_note
from edgehash.evaluation.evaluate import Evaluation
from edgehash.evaluation.html import to_html
from edgehash.evaluation.page import Grid, Page, Plot, Series, print_page

if TYPE_CHECKING:  # planning imports the trainer
    from edgehash.evaluation.plan import Plan
    from edgehash.evaluation.trials import Option

RECORDED = {"recall": "validation recall", "labelled": "share labelled by QPBO", "balance": "bit balance"}


def show(
    result: Evaluation | Plan | Simulation, *, as_json: bool = False, html: str | PathLike[str] | None = None
) -> None:
    """Print the result, and then write its page if `html` names a file."""
    page = _page(result)
    if as_json:
        print(json.dumps(asdict(result)))
    else:
        print_page(page)
    if html is not None:
        _write_html(page, Path(html))


def _write_html(page: Page, path: Path) -> None:
    if path.is_dir() or (path.exists() and path.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{path} exists and is not an HTML page; choose another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(to_html(page).encode())


def _page(result: Evaluation | Plan | Simulation) -> Page:
    if isinstance(result, Evaluation):
        return _evaluation(result)
    return _simulation(result) if isinstance(result, Simulation) else _plan(result)


def _evaluation(result: Evaluation) -> Page:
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
            *_training_plots(result.history),
        ],
    )


def _simulation(result: Simulation) -> Page:
    checks = [
        (
            check.name,
            check.text(check.budget),
            check.text(check.measured),
            "pass" if check.passed else "FAIL",
            check.basis,
        )
        for check in result.checks
    ]
    times = [
        (action, f"{timing.count:,}", *map(time_text, (timing.p50, timing.p95, timing.p99, timing.worst)))
        for action, timing in result.timings.items()
    ]
    if result.cold_start is not None:
        times.append(("cold start", "1", time_text(result.cold_start), "", "", ""))
    failed = [at for at, check in enumerate(result.checks) if not check.passed]
    broken = " and ".join(result.checks[at].name for at in failed)
    judged = [check for check in result.checks if check.budget is not None]
    verdict = f"It breaks the {broken} budget." if failed else "It fits." if judged else "No budget was set."
    plots = [
        Plot(
            f"{action.capitalize()} latency" + " (estimated)" * result.estimated,
            "percentile",
            "ms",
            [Series(action, range(100), [1000 * seconds for seconds in timing.percentiles[:100]])],
            x_limit=("p95", 95) if action == "search" else None,
            y_limit=_limit(result.profile.latency, 1000) if action == "search" else None,
        )
        for action, timing in result.timings.items()
    ]
    baseline = f"The baseline of the interpreter and its libraries, {size_text(result.baseline_memory)},"
    return Page(
        "Simulation",
        f"{result.bundle} on {result.profile.name}: {result.items:,} items, k = {result.k}, "
        f"{result.encoder} encoder",
        [
            Grid(
                ("budget", "limit", "measured", "result", "basis"),
                checks,
                left=("result", "basis"),
                failed=failed,
            ),
            Grid(
                ("estimated time" if result.estimated else "time", "runs", "p50", "p95", "p99", "worst"),
                times,
            ),
        ],
        verdict,
        is_failure=not result.passed,
        advice=result.advice,
        notes=[*result.notes, f"{baseline} is not counted."],
        plots=plots,
    )


def _plan(result: Plan) -> Page:
    profile, options = result.profile, result.options
    budgets = [
        f"{text(limit)} {name}"
        for name, limit, text in (
            ("memory", profile.memory, size_text),
            ("storage", profile.storage, size_text),
            ("latency", profile.latency, time_text),
        )
        if limit is not None
    ]

    def row(option: Option) -> tuple[str, ...]:
        rough = "" if option.is_trained else "~"
        fits = "yes" + ", without regions" * (not option.regions)
        fits += ", with the raw encoder" * (option.encoder == "raw")
        return (
            str(option.bits),
            "yes" if option.rerank else "no",
            f"{option.recall:.3f}" if option.is_trained else f"~{option.recall:.2f}",
            rough + size_text(option.bytes),
            rough + time_text(option.latency),
            f"no: {', '.join(broken)}"
            if (broken := result.broken(option))
            else fits + " ← best" * (option == result.best),
        )

    grid = Grid(
        ("bits", "rerank", f"recall@{result.k}", "bundle", "p95 latency", "fits"),
        [row(option) for option in options],
        left=("rerank", "fits"),
        best=options.index(result.best) if result.best else None,
        failed=[at for at, option in enumerate(options) if result.broken(option)],
    )
    return Page(
        "Plan",
        f"{result.items:,} items on {profile.name}: {', '.join(budgets) or 'no budget'}",
        [grid],
        _plan_verdict(result),
        is_failure=result.best is None,
        commands=result.commands,
        notes=_plan_notes(result),
        plots=[*_plan_plots(result), *_training_plots(result.history)],
    )


def _plan_verdict(result: Plan) -> str:
    def named(option: Option) -> str:
        return f"{option.bits} bits" + " with reranking" * option.rerank

    if best := result.best:
        return f"Best: {named(best)}, for recall {best.recall:.3f} in {size_text(best.bytes)}."
    if fitting := [option for option in result.options if not result.broken(option)]:
        nearest = max(fitting, key=lambda option: option.recall)
        return (
            f"Nothing that fits reaches recall {result.wanted_recall:g}. "
            f"The nearest is {named(nearest)}, at {nearest.recall:.3f}."
        )
    least = min(result.options, key=lambda option: option.bytes)
    return (
        f"Nothing fits. Even {named(least)} breaks the {' and '.join(result.broken(least))} budget: it takes "
        f"about {size_text(least.bytes)} of storage and {time_text(least.latency)} a query."
    )


def _plan_notes(result: Plan) -> list[str]:
    profile = result.profile
    notes = [
        f"Recall is from {result.queries:,} held-out queries. ~ marks a rough figure, from a quick training."
    ]
    if result.items > result.measured_items:
        notes.append(f"Recall and latency are extrapolated from {result.measured_items:,} items.")
    if profile.scan_ns is not None:
        notes.append(f"Latency is an estimate, scaled from this machine's ({profile.speed_basis}).")
    return [*notes, embedder_note(profile)]


def _plan_plots(result: Plan) -> list[Plot]:
    def lines(x: Any, y: Any, *, labelled: bool) -> list[Series]:
        kinds = {
            name: [option for option in result.options if option.rerank == rerank]
            for name, rerank in (("codes alone", False), ("with reranking", True))
        }
        return [
            Series(name, [*map(x, kind)], [*map(y, kind)], [str(option.bits) for option in kind if labelled])
            for name, kind in kinds.items()
        ]

    return [
        Plot(
            "Recall against bytes, by code length",
            "bundle, MB",
            f"recall@{result.k}",
            lines(lambda option: option.bytes / 1e6, lambda option: option.recall, labelled=True),
            is_log_x=True,
            x_limit=_limit(result.profile.storage, 1e-6),
            y_limit=("wanted", result.wanted_recall) if result.wanted_recall else None,
        ),
        Plot(
            "Latency against code length",
            "bits",
            "p95, ms",
            lines(lambda option: option.bits, lambda option: 1000 * option.latency, labelled=False),
            y_limit=_limit(result.profile.latency, 1000),
        ),
    ]


def _training_plots(history: list[dict[str, Any]]) -> list[Plot]:
    plots = []
    for stage in dict.fromkeys(record["stage"] for record in history):
        for y_label, names in (("share", RECORDED), ("energy", {"energy": "energy"})):
            lines: dict[str, list[tuple[int, float, str]]] = defaultdict(list)
            for record, (key, name) in product(history, names.items()):
                if record["stage"] == stage and record.get(key) is not None:
                    among = f" among {record['rows']:,} rows" if "rows" in record else ""
                    lines[name + among].append((record["round"], record[key], record.get("step", "")))
            series = [Series(name, *zip(*points, strict=True)) for name, points in lines.items()]
            if series:
                y_label = y_label if series[1:] else series[0].name
                plots.append(Plot(f"Training: {stage} stage", "round", y_label, series))
    return plots


def _limit(budget: float | None, scale: float) -> tuple[str, float] | None:
    return None if budget is None else ("budget", budget * scale)
