"""The commands behind every published figure. docs/benchmarks.md says how to run them."""
