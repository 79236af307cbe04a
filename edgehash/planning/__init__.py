"""Choosing a bundle for a budget, by trying some."""
