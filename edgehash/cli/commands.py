"""The commands. Most hand their options, as `locals()`, straight to the Python function of the same name."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import edgehash
from edgehash.cli import BROKEN_BUDGET, DEFAULT_K
from edgehash.cli import options as o
from edgehash.reports.text import printable

app = typer.Typer(
    help="Similarity search that fits on a phone. The usual path: plan, train, export, simulate, runtime.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def demo(
    output: Annotated[o.Text, Option("--output", "-o", metavar="DIR", help="Keep its files here.")] = None,
) -> None:
    """Run the whole job on built-in data, offline."""
    from edgehash.demo import run_demo

    run_demo(output)


@app.command()
def plan(
    vectors: o.Vectors,
    device: o.Device = None,
    memory: o.Memory = None,
    storage: o.Storage = None,
    latency: o.Latency = None,
    recall: Annotated[float | None, Option(help="The recall that you want, from 0 to 1.")] = None,
    items: Annotated[int | None, Option(help="How many items there will be.")] = None,
    metric: o.Metric = "euclidean",
    k: o.K = DEFAULT_K,
    queries: o.Examples = None,
    column: o.Column = None,
    ids: o.Ids = None,
    groups: o.Groups = None,
    payloads: o.Payloads = None,
    reserve_memory: o.ReserveMemory = "0",
    reserve_storage: o.ReserveStorage = "0",
    reserve_time: o.ReserveTime = "0",
    seed: o.Seed = 0,
    as_json: o.Json = False,
    html: o.Html = None,
) -> None:
    """Try code lengths and reranking, and print the commands for the best that fits."""
    if _report(edgehash.plan, **locals()).best is None:
        raise typer.Exit(BROKEN_BUDGET)


@app.command()
def train(
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    vectors: o.OptionalVectors = None,
    bits: Annotated[int, Option(help="Bits an item, from 4 to 1,024. Storage rounds up to 64.")] = 128,
    metric: o.Metric = "euclidean",
    scoring: Annotated[
        str,
        Option(
            metavar="weighted|hamming",
            help="By default, weighted unless Hamming validates better.",
            show_default=False,
        ),
    ] = "auto",
    objective: Annotated[
        str,
        Option(
            metavar="neighbors|ssd|l1",
            help="By default, neighbors; ssd for labels or a matrix.",
            show_default=False,
        ),
    ] = "auto",
    queries: o.Examples = None,
    labels: o.Labels = None,
    distances: Annotated[o.Text, Option(metavar="FILE", help="A matrix of distances to match.")] = None,
    affinities: Annotated[o.Text, Option(metavar="FILE", help="A matrix of affinities to match.")] = None,
    balance: Annotated[
        float | None, Option(help="For ssd and l1: the least share on each side of a bit.")
    ] = None,
    effort: Annotated[float, Option(help="Scales the training time.")] = 1.0,
    regions: Annotated[bool, Option(help="Allow up to 1.4 MB of regional metrics in the model.")] = True,
    embedder: o.Embedder = None,
    column: o.Column = None,
    seed: o.Seed = 0,
    threads: o.Threads = None,
) -> None:
    """Learn a model."""
    _show(edgehash.train(**locals()).info())


@app.command()
def export(
    model: Annotated[str, Argument(metavar="MODEL", help="A file that `train` wrote.")],
    bundle: o.NewBundle,
    vectors: o.OptionalVectors = None,
    ids: o.Ids = None,
    groups: o.Groups = None,
    payloads: o.Payloads = None,
    rerank: Annotated[bool, Option("--rerank", help="Keep a byte a dimension to rerank with.")] = False,
    partitions: Annotated[str, Option(metavar="N|auto", help="How many; 0 for none.")] = "auto",
    queries: o.Examples = None,
    device: o.Device = None,
    storage: o.Storage = None,
    embedder: o.Embedder = None,
    column: o.Column = None,
    overwrite: o.Overwrite = False,
    discard_added: o.DiscardAdded = False,
    threads: o.Threads = None,
) -> None:
    """Write the bundle that an app ships. Without VECTORS it starts empty, or holds a matrix's codes."""
    partitions = o.number_or_word(partitions)
    _show(edgehash.Index(edgehash.export(**locals())).info())


@app.command()
def simulate(
    bundle: o.Bundle,
    queries: o.OptionalQueries = None,
    device: o.Device = None,
    memory: o.Memory = None,
    storage: o.Storage = None,
    latency: o.Latency = None,
    k: o.K = DEFAULT_K,
    encoder: Annotated[
        o.Text, Option(metavar="onnx|raw", help="Encode by ONNX model or raw weights.")
    ] = None,
    probes: o.Probes = None,
    rerank: o.Rerank = None,
    deadline: o.Deadline = None,
    batch: Annotated[int, Option(help="Queries in each call.")] = 1,
    stream: Annotated[o.Text, Option(metavar="FILE", help="JSON Lines of adds, removes and queries.")] = None,
    results: Annotated[o.Text, Option(metavar="FILE", help="Write the hits here, as JSON Lines.")] = None,
    reserve_memory: o.ReserveMemory = "0",
    reserve_storage: o.ReserveStorage = "0",
    reserve_time: o.ReserveTime = "0",
    changes: o.Changes = None,
    embedder: o.Embedder = None,
    column: o.Column = None,
    as_json: o.Json = False,
    html: o.Html = None,
) -> None:
    """Search under a device's limits. Exits 1 if a budget is broken."""
    probes = o.number_or_word(probes)
    if not _report(edgehash.simulate, **locals()).passed:
        raise typer.Exit(BROKEN_BUDGET)


@app.command()
def runtime(
    target: Annotated[str, Option(metavar="NAME", help="Such as android-arm64, ios-arm64 or wasm32.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    benchmark: Annotated[
        bool, Option("--benchmark", help="Also write the index that times a device.")
    ] = False,
) -> None:
    """Compile the search library that an app links."""
    print(*edgehash.write_runtime(target, output, benchmark=benchmark), sep="\n")


@app.command()
def search(
    bundle: o.Bundle,
    queries: o.OptionalQueries = None,
    k: o.K = DEFAULT_K,
    ids: Annotated[list[str] | None, Option("--id", metavar="ID", help="Search by a stored item.")] = None,
    radius: Annotated[float | None, Option(help="All hits at most this far, in place of k.")] = None,
    allow: Annotated[o.Text, Option(metavar="FILE", help="Return only these ids.")] = None,
    by_group: Annotated[bool, Option("--by-group", help="Only the nearest item of each group.")] = False,
    also: Annotated[list[str] | None, Option(metavar="BUNDLE", help="Search this bundle too.")] = None,
    probes: o.Probes = None,
    rerank: o.Rerank = None,
    deadline: o.Deadline = None,
    changes: o.Changes = None,
    embedder: o.Embedder = None,
    column: o.Column = None,
    as_json: o.Json = False,
) -> None:
    """Find the nearest items to each query."""
    probes = o.number_or_word(probes)
    options = dict(locals())
    from edgehash.cli.searching import print_search

    print_search(**options)


@app.command()
def evaluate(
    bundle: o.Bundle,
    vectors: o.Vectors,
    queries: o.OptionalQueries = None,
    k: o.K = DEFAULT_K,
    radius: Annotated[int, Option(help="The Hamming radius to measure precision within.")] = 2,
    ids: o.Ids = None,
    labels: o.Labels = None,
    query_labels: o.Labels = None,
    model: Annotated[o.Text, Option("--model", metavar="MODEL", help="Adds its training record.")] = None,
    column: o.Column = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
    html: o.Html = None,
) -> None:
    """Measure recall against exact search. Without QUERIES, items stand in for them."""
    _report(edgehash.evaluate, **locals())


@app.command()
def add(
    bundle: o.Bundle,
    vectors: o.Vectors,
    ids: o.Ids = None,
    groups: o.Groups = None,
    payloads: o.Payloads = None,
    replace: Annotated[bool, Option("--replace", help="Give ids that are in use to the new items.")] = False,
    changes: o.Changes = None,
    embedder: o.Embedder = None,
    column: o.Column = None,
) -> None:
    """Add items, all or none, and print their ids."""
    index = edgehash.Index(bundle, changes=changes, embedder=embedder)
    added = index.add(vectors, ids, groups=groups, payloads=payloads, replace=replace, column=column)
    sys.stdout.writelines(f"{printable(key)}\n" for key in added.tolist())
    print(f"The model suits {index.info()['suited']:.1%} of the whole bundle.", file=sys.stderr)


@app.command()
def remove(
    bundle: o.Bundle,
    ids: Annotated[o.Text, Option(metavar="FILE", help="A file of the ids to remove.")] = None,
    one: Annotated[list[str] | None, Option("--id", metavar="ID", help="Or name each.")] = None,
    groups: Annotated[list[str] | None, Option("--group", metavar="NAME", help="Or a whole group.")] = None,
    changes: o.Changes = None,
) -> None:
    """Remove items, all or none. `compact` erases them."""
    from edgehash.data import read_ids

    if (ids is None) + (not one) + (not groups) != 2:
        raise edgehash.InputError("give one of --ids, --id and --group")
    index = edgehash.Index(bundle, changes=changes)
    _show({"removed": index.remove(one or None if ids is None else read_ids(ids), groups=groups or None)})


@app.command()
def compact(
    bundle: o.Bundle,
    salvage: Annotated[
        bool, Option("--salvage", help="Skip a damaged journal's unreadable records.")
    ] = False,
    changes: o.Changes = None,
) -> None:
    """Fold the journal into the index, and erase what was removed."""
    kept = edgehash.salvage(bundle, changes=changes) if salvage else None
    index = edgehash.Index(bundle, changes=changes)
    index.compact()
    _show(index.info() | {"old_journal": kept})


@app.command()
def info(
    path: Annotated[Path, Argument(metavar="BUNDLE|MODEL")],
    changes: o.Changes = None,
    as_json: o.Json = False,
) -> None:
    """Describe a bundle, checking every block of it, or a model."""
    subject = edgehash.Model.load(path) if path.is_file() else edgehash.Index(path, changes=changes)
    if isinstance(subject, edgehash.Index):
        subject.verify()
    _show(subject.info(), as_json)


@app.command()
def adopt(
    codes: Annotated[str, Argument(metavar="CODES", help="A Hamming bundle, or a file of codes.")],
    sample: Annotated[str, Argument(metavar="VECTORS", help="The vectors of a random sample of its items.")],
    bundle: o.NewBundle,
    sample_ids: Annotated[o.Text, Option(metavar="COLUMN|FILE", help="Whose vectors those are.")] = None,
    ids: o.Ids = None,
    tool: Annotated[
        o.Text, Option("--from", metavar="TOOL", help="What packed the codes, such as faiss.")
    ] = None,
    bits: Annotated[int | None, Option(help="The code length, if it does not fill its bytes.")] = None,
    metric: Annotated[
        o.Text, Option(metavar="euclidean|cosine|dot", help="By default, the bundle's or euclidean.")
    ] = None,
    embedder: o.Embedder = None,
    column: o.Column = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
    discard_added: o.DiscardAdded = False,
) -> None:
    """Make a bundle from existing Hamming codes whose encoder is gone or outdated."""
    adopted = edgehash.adopt(**locals())
    _show({"method": adopted.method, "expected_recall@10": adopted.recall})


def _report(verb: Any, as_json: bool, html: str | None, **options: Any) -> Any:
    result = verb(**options)
    edgehash.show(result, as_json=as_json, html=html)
    return result


def _show(facts: dict[str, Any], as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(facts))
        return
    for name, value in facts.items():
        if name == "retrain" and value:
            value = "yes: many items are unlike the training data"
        if name == "suited":
            value = f"{value:.1%} of the items"
        if value is not None and not isinstance(value, list):
            print(f"{name.replace('_', ' '):<20}{printable(_text(value))}")


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return format(value, "," if isinstance(value, int) else ".3g" if isinstance(value, float) else "")
