"""Similarity search that fits on a phone."""
