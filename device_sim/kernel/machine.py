"""The vector unit being compiled for. The compiler sets these before it imports the rest of the kernel."""

FAMILY = "x86"  # or "arm64", "arm32", "wasm"
WIDTH = 16  # bytes in a vector register
