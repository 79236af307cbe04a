"""The arguments and options that several commands share."""

from typing import Annotated, Any

from typer import Argument, Option

VECTORS_HELP = "A file of vectors, such as items.parquet, vectors.npy or sets.npz:base."

Bundle = Annotated[str, Argument(metavar="BUNDLE", help="A folder that `export` wrote.")]
Vectors = Annotated[str, Argument(metavar="VECTORS", help=VECTORS_HELP)]
OptionalVectors = Annotated[str | None, Argument(metavar="VECTORS", help=VECTORS_HELP)]
OptionalQueries = Annotated[str | None, Argument(metavar="QUERIES", help="A file of query vectors.")]

Text = str | None
NewBundle = Annotated[str, Option("--output", "-o", metavar="BUNDLE", help="The folder to write.")]
Column = Annotated[Text, Option(metavar="NAME", help="The column or array that holds the vectors.")]
Ids = Annotated[Text, Option(metavar="COLUMN|FILE", help="The items' ids: integers or text.")]
Groups = Annotated[Text, Option(metavar="COLUMN|FILE", help="Each item's group, such as its document.")]
Payloads = Annotated[Text, Option(metavar="COLUMN|FILE", help="A short text to keep with each item.")]
Labels = Annotated[Text, Option(metavar="COLUMN|FILE", help="A class label for each row.")]
Examples = Annotated[Text, Option("--queries", metavar="FILE", help="Sample queries, if unlike the items.")]
Metric = Annotated[str, Option(metavar="euclidean|cosine|dot", help="What nearness means.")]
Embedder = Annotated[Text, Option(metavar="NAME", help="The embedding model that made the vectors.")]
Changes = Annotated[Text, Option(metavar="DIR", help="Where the changes to a read-only bundle are kept.")]
K = Annotated[int, Option("-k", help="Hits for each query.")]
Probes = Annotated[
    Text, Option(metavar="N|all", help="Partitions to read: more find more, fewer are faster.")
]
Rerank = Annotated[int | None, Option(metavar="N", help="Candidates to rerank for each hit; 0 for none.")]
Seed = Annotated[int, Option(help="Fixes the result.")]
Threads = Annotated[int | None, Option(help="By default, one for each core.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Html = Annotated[Text, Option(metavar="FILE", help="Also write a page with plots.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the bundle in a folder that is not empty.")]
DiscardAdded = Annotated[bool, Option("--discard-added", help="Replace it even if items were added to it.")]

Device = Annotated[Text, Option(metavar="NAME|FILE", help="A device profile: built in, or your own TOML.")]
Memory = Annotated[Text, Option(metavar="SIZE", help="The memory budget, such as 24MB.")]
Storage = Annotated[Text, Option(metavar="SIZE", help="The storage budget, such as 50MB.")]
Latency = Annotated[Text, Option(metavar="TIME", help="The latency budget, such as 10ms.")]
Deadline = Annotated[Text, Option(metavar="TIME", help="Stop each query then, with its best hits so far.")]
ReserveMemory = Annotated[str, Option(metavar="SIZE", help="Memory that the embedding model needs.")]
ReserveStorage = Annotated[str, Option(metavar="SIZE", help="Storage that the embedding model needs.")]
ReserveTime = Annotated[str, Option(metavar="TIME", help="Time that the embedding model takes for a query.")]


def number_or_word(text: str | None) -> Any:
    return int(text) if text and text.isdecimal() else text
