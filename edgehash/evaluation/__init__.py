"""How good an index is, and which one to build: metrics, plans and their reports."""
