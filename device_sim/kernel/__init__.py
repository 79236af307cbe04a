"""The one implementation of encoding and search, as numba source. It is imported only to be compiled.

Nothing here allocates, raises or calls numpy. Memory is reached through addresses, which are int64, and is
always the caller's. Float sums run in a fixed order, so every target computes the same bits.
"""
