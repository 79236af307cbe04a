"""The hashing methods that the two papers compare with. docs/reproduction.md says how each is simplified.

Each is a function `(vectors, bits, rng) -> encode`, and `encode(rows)` is a (rows, bits) array of booleans.
"""
