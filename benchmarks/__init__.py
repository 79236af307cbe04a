"""The source of every published figure. Each of these modules has a `run(bench)`; see docs/benchmarks.md."""

QUALITY = (
    "recall", "robustness", "answers", "weighted_ablation", "hamming_recall", "cuts_ablation", "planted",
    "labels", "continuous", "adopted_recall", "reproduction", "runtime_costs",
)  # fmt: skip
SPEED = (
    "hamming_speed", "weighted_speed", "partitions", "scale", "changes", "cold_search", "features", "plan",
    "flow_speed", "paper_speed", "wasm_speed",
)  # fmt: skip
NAMES = QUALITY + SPEED
