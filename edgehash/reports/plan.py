"""The page of a plan."""

from typing import Any

from device_sim.units import size_text, time_text
from edgehash.planning.plan import Plan
from edgehash.planning.trials import Option
from edgehash.reports.history import training_plots
from edgehash.reports.page import Grid, Page, Plot, Series, budget_line
from edgehash.simulation.advice import embedder_note


def plan_page(result: Plan) -> Page:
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
        _verdict(result),
        is_failure=result.best is None,
        commands=result.commands,
        notes=_notes(result),
        plots=[*_plots(result), *training_plots(result.history)],
    )


def _verdict(result: Plan) -> str:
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


def _notes(result: Plan) -> list[str]:
    profile = result.profile
    notes = [
        f"Recall is from {result.queries:,} held-out queries. ~ marks a rough figure, from a quick training."
    ]
    if result.items > result.measured_items:
        notes.append(f"Recall and latency are extrapolated from {result.measured_items:,} items.")
    if profile.scan_ns is not None:
        notes.append(f"Latency is an estimate, scaled from this machine's ({profile.speed_basis}).")
    return [*notes, embedder_note(profile)]


def _plots(result: Plan) -> list[Plot]:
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
            x_limit=budget_line(result.profile.storage, 1e-6),
            y_limit=("wanted", result.wanted_recall) if result.wanted_recall else None,
        ),
        Plot(
            "Latency against code length",
            "bits",
            "p95, ms",
            lines(lambda option: option.bits, lambda option: 1000 * option.latency, labelled=False),
            y_limit=budget_line(result.profile.latency, 1000),
        ),
    ]
