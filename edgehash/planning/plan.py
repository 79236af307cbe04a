"""`plan`: which bundle to build for a device.

Every code length gets a quick trial. The option that looks best is then trained in full and measured, so
the advice never rests on a rough figure.
"""

import math
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from device_sim.encoder import Metric
from device_sim.errors import InputError
from device_sim.format import MAX_BITS, MAX_ITEMS
from device_sim.parallel import thread_count
from device_sim.profiles import Amount, Profile, load_profile
from device_sim.values import whole_number
from edgehash.data import read_table, read_vectors
from edgehash.evaluation.evaluate import MAX_K
from edgehash.hashing.inputs import check_metric, checked_queries, checked_vectors
from edgehash.hashing.workers import workers
from edgehash.planning.commands import commands_for
from edgehash.planning.trials import Option, Trials, logit, shifted

SHORTEST, ALWAYS_TRIED = 64, 256
USUAL_LONGEST = 512  # longer codes are tried only to reach a wanted recall
DOUBLING_GAIN = 1.5  # the most that twice the bits add to the logit of recall
BITS_A_DIMENSION = 4  # beyond this, reranking is the better use of the bytes
AS_GOOD = 0.01  # of recall: among options this close to the highest, the smallest is best
ROUGH_ERROR = 0.02  # how far a rough recall must be ahead, to be worth a second training


@dataclass(frozen=True)
class Plan:
    profile: Profile
    items: int
    measured_items: int  # recall and latency for more items than this are extrapolated
    queries: int
    k: int
    wanted_recall: float | None
    options: tuple[Option, ...]
    best: Option | None  # None if nothing fits
    commands: tuple[str, ...]
    history: list[dict[str, Any]]  # of the best option's training

    def broken(self, option: Option) -> list[str]:
        """The budgets that an option breaks."""
        return _broken(option, self.profile)


def plan(
    vectors: Any,
    *,
    device: str | PathLike[str] | Profile | None = None,
    memory: Amount | None = None,
    storage: Amount | None = None,
    latency: Amount | None = None,
    reserve_memory: Amount = 0,
    reserve_storage: Amount = 0,
    reserve_time: Amount = 0,
    recall: float | None = None,
    items: int | None = None,
    k: int = 10,
    metric: Metric = "euclidean",
    queries: Any = None,
    column: Any = None,
    ids: Any = None,
    groups: Any = None,
    payloads: Any = None,
    seed: int = 0,
    threads: int | None = None,
) -> Plan:
    """Find the smallest bundle that fits and reaches `recall` or, without one, the highest recall that fits.

    device     a profile's name or TOML file; `memory`, `storage` and `latency` replace its budgets
    reserve_*  what the app's embedding model needs, which is taken off the budgets
    items      how many the bundle will come to hold; by default, as many as there are vectors
    queries    sample queries, if they are unlike the items
    ids        with `groups` and `payloads`, as in `export`: their bytes are counted
    """
    limits: dict[str, Any] = {
        "memory": memory,
        "storage": storage,
        "latency": latency,
        "reserve_memory": reserve_memory,
        "reserve_storage": reserve_storage,
        "reserve_time": reserve_time,
    }
    profile = load_profile(device, **limits)
    check_metric(metric)
    if recall is not None and not 0 < recall <= 1:
        raise InputError(f"the wanted recall must be above 0 and at most 1, not {recall}")
    if seed < 0:
        raise InputError(f"the seed cannot be negative, but is {seed}")
    k, threads = whole_number(k, "k", MAX_K), thread_count(threads)
    table = read_table(vectors, column=column, ids=ids, groups=groups, payloads=payloads)
    rows, dimensions = checked_vectors(table.vectors, metric, "the vectors").shape
    items = rows if items is None else whole_number(items, "items", MAX_ITEMS)
    if k >= min(rows, items):
        raise InputError(f"k is {k}, so planning needs more than {min(rows, items)} items")
    examples = None
    if queries is not None:
        examples = checked_queries(read_vectors(queries, features=table.features), metric, dimensions)

    with workers(threads) as pool:
        trials = Trials(table, examples, metric, profile, items=items, k=k, seed=seed, pool=pool)
        options = _survey(trials, dimensions, profile, recall)
        options, best = _confirm(trials, options, profile, recall)

    settings = {"device": device, **limits, "metric": metric, "queries": queries, "seed": seed, "k": k}
    settings |= {"column": column, "ids": ids, "groups": groups, "payloads": payloads}
    return Plan(
        profile=profile,
        items=items,
        measured_items=trials.measured_items,
        queries=len(trials.queries),
        k=k,
        wanted_recall=recall,
        options=tuple(options),
        best=best,
        commands=commands_for(best, vectors, rows, profile, settings) if best else (),
        history=trials.trained[best.bits, best.regions].history if best else [],
    )


def _broken(option: Option, profile: Profile) -> list[str]:
    breaks = {
        "storage": profile.storage is not None and option.bytes > profile.storage,
        "memory": option.encoder is None,
        "latency": profile.latency is not None and option.latency > profile.latency,
    }
    return [name for name, is_broken in breaks.items() if is_broken]


def _survey(trials: Trials, dimensions: int, profile: Profile, wanted: float | None) -> list[Option]:
    """Ever longer codes, until a longer one could not be the answer."""
    longest = min(BITS_A_DIMENSION * dimensions, USUAL_LONGEST if wanted is None else MAX_BITS)
    bits, options = SHORTEST, []
    while True:
        plain, reranked = trials.quick(bits)
        options += [plain, reranked]
        if 2 * bits > longest or _broken(plain, profile) or plain.recall >= (wanted or 1):
            return options
        if profile.storage is not None and trials.least_bytes(2 * bits) > profile.storage:
            return options
        reached = max(option.recall for option in options if not _broken(option, profile))
        hope = shifted(plain.recall, DOUBLING_GAIN * math.log2(longest / bits))
        if bits >= ALWAYS_TRIED and hope < (wanted or 1 - 2 * AS_GOOD) <= reached:
            return options
        bits *= 2


def _confirm(
    trials: Trials, options: list[Option], profile: Profile, wanted: float | None
) -> tuple[list[Option], Option | None]:
    """Train the favourite in full, and correct the rough figures by what that shows, until it stays so."""
    while (best := _favourite(options, profile, wanted)) and not best.is_trained:
        measured = trials.full(best)
        options = [_corrected(option, best, measured) for option in options]
    return options, best if best and best.recall >= (wanted or 0) else None


def _corrected(option: Option, rough: Option, measured: Option) -> Option:
    if option is rough or option.is_trained:
        return measured if option is rough else option
    error = logit(measured.recall) - logit(rough.recall) if option.rerank == rough.rerank else 0
    grown = (
        measured.bytes - rough.bytes if (option.bits, option.regions) == (rough.bits, rough.regions) else 0
    )
    # A trial's bundle fits in memory. One that does not is slower, and so is every larger one.
    slowed = max(0, measured.latency - rough.latency) if option.bytes >= rough.bytes else 0
    return replace(
        option,
        recall=shifted(option.recall, error),
        bytes=option.bytes + grown,
        latency=option.latency + slowed,
    )


def _favourite(options: list[Option], profile: Profile, wanted: float | None) -> Option | None:
    """If none seems to reach the wanted recall, the nearest: a rough figure may be too low."""
    fitting = [option for option in options if not _broken(option, profile)]
    if not fitting:
        return None
    is_settled = any(option.is_trained and option.recall >= (wanted or 0) for option in fitting)

    def credited(option: Option) -> float:
        return option.recall - ROUGH_ERROR * (is_settled and not option.is_trained)

    goal = wanted or max(map(credited, fitting)) - AS_GOOD
    enough = [option for option in fitting if credited(option) >= goal]
    return min(enough, key=lambda option: option.bytes) if enough else max(fitting, key=credited)
