"""The vector unit being compiled for. The compiler sets these before it imports the rest of the kernel."""

FAMILY = "x86"  # or "arm64", "arm32", "wasm"
WIDTH = 16  # bytes in a vector register

# numba compiles for the host on the way, and the host may lack a target's intrinsics. They carry this
# prefix, which makes them plain calls, until the compiler strips it.
DISGUISE = "edgehash.intrinsic."
