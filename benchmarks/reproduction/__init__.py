"""Both papers' experiments, one to a file. They fill docs/reproduction.md."""
