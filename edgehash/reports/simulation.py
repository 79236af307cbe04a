"""The page of a simulation."""

from device_sim.report import Simulation
from device_sim.units import size_text, time_text
from edgehash.reports.page import Grid, Page, Plot, Series, budget_line


def simulation_page(result: Simulation) -> Page:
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
            y_limit=budget_line(result.profile.latency, 1000) if action == "search" else None,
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
