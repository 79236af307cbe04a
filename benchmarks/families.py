"""Seeded families of ordinary data, most of them unlike embeddings. Each gives its rows in one array."""

from typing import NamedTuple

import numpy as np


def gaussian(rng, rows, dimensions, decay=0.0):
    return rng.standard_normal((rows, dimensions), np.float32) * np.arange(1, dimensions + 1) ** -decay


def turned(rng, points):
    return points @ np.linalg.qr(rng.normal(size=(points.shape[1],) * 2))[0]


def decaying(rng, rows, dimensions):
    return turned(rng, gaussian(rng, rows, dimensions, 0.5))


def uniform(rng, rows, dimensions):
    return rng.uniform(size=(rows, dimensions))


def clusters(count, spread):
    def draw(rng, rows, dimensions):
        centres = gaussian(rng, count, dimensions)
        return centres[rng.integers(count, size=rows)] + spread * gaussian(rng, rows, dimensions)

    return draw


def uneven_clusters(rng, rows, dimensions):
    """Their sizes follow a power law, and their spreads differ a hundredfold."""
    cluster = rng.zipf(1.5, rows) % 60
    spreads = 10 ** rng.uniform(-2, 0, (60, 1))
    return gaussian(rng, 60, dimensions)[cluster] + spreads[cluster] * gaussian(rng, rows, dimensions)


def unscaled(rng, rows, dimensions):
    return gaussian(rng, rows, dimensions) * 10 ** rng.uniform(-1, 4, dimensions)


def turned_unscaled(rng, rows, dimensions):
    return turned(rng, unscaled(rng, rows, dimensions))


def one_large_column(rng, rows, dimensions):
    return clusters(40, 0.6)(rng, rows, dimensions) * np.r_[100, np.ones(dimensions - 1)]


def far_from_origin(rng, rows, dimensions):
    return decaying(rng, rows, dimensions) + 1000


def student(rng, rows, dimensions):
    return rng.standard_t(2, (rows, dimensions))


def lognormal(rng, rows, dimensions):
    return rng.lognormal(0, 1.5, (rows, dimensions))


def uneven_lengths(rng, rows, dimensions):
    return decaying(rng, rows, dimensions) * rng.lognormal(0, 1, (rows, 1))


def rectified(rng, rows, dimensions):
    return np.maximum(gaussian(rng, rows, 24) @ gaussian(rng, 24, dimensions) - 3, 0)


def sparse(rng, rows, dimensions):
    """Weighted words of short texts."""
    points, frequencies = np.zeros((rows, dimensions), np.float32), 1 / np.arange(5, dimensions + 5)
    words = rng.choice(dimensions, (rows, 10), p=frequencies / frequencies.sum())
    np.put_along_axis(points, words, np.log(words + 5) * rng.uniform(0.5, 1.5, words.shape), axis=1)
    return points[:, rng.permutation(dimensions)]


def counts(rng, rows, dimensions):
    rates = rng.gamma(0.3, 6, (20, dimensions))[rng.integers(20, size=rows)]
    return rng.poisson(rates) + 0.01 * gaussian(rng, rows, dimensions)


def table(rng, rows, dimensions):
    """Two numbers, then categories of eight values, one-hot."""
    categories = np.eye(8)[rng.integers(8, size=(rows, dimensions // 8))].reshape(rows, -1)
    return np.c_[rng.normal(40, 12, rows), rng.lognormal(0, 1, rows), categories[:, 2:]]


def near_copies(copies, noise):
    def draw(rng, rows, dimensions):
        originals = decaying(rng, rows // copies, dimensions)
        chosen = originals[rng.integers(len(originals), size=rows)]
        return chosen + noise * originals.std() * gaussian(rng, rows, dimensions)

    return draw


def curve(rng, rows, dimensions):
    """A smooth surface of three dimensions."""
    return np.sin(uniform(rng, rows, 3) @ rng.normal(0, 3, (3, dimensions)) + rng.uniform(0, 6, dimensions))


def random_walks(rng, rows, dimensions):
    return gaussian(rng, rows, dimensions).cumsum(axis=1)


class Family(NamedTuple):
    name: str
    draw: object
    rows: int
    dimensions: int
    size: int  # bytes an item
    metric: str = "euclidean"
    is_sorted: bool = False

    def __str__(self):
        return f"{self.name}, {self.rows} x {self.dimensions}, {self.metric}, {self.size} B"

    def split(self, queries=1000, seed=0):
        """(items, queries), as float32."""
        rng = np.random.default_rng([seed, self.rows, self.dimensions])
        points = self.draw(rng, self.rows + queries, self.dimensions).astype(np.float32)
        items, queries = np.split(points, [self.rows])
        return items[items[:, 0].argsort()] if self.is_sorted else items, queries


FAMILIES = (
    Family("Gaussian", gaussian, 300, 8, 8),
    Family("Gaussian", gaussian, 300, 768, 16, "cosine"),
    Family("Gaussian", gaussian, 1000, 3072, 32, "dot"),
    Family("Gaussian", gaussian, 5000, 32, 32),
    Family("Gaussian", gaussian, 20_000, 128, 16),
    Family("Uniform", uniform, 50_000, 2, 8),
    Family("Uniform", uniform, 5000, 3, 16, "cosine"),
    Family("Uniform", uniform, 10_000, 16, 16, "dot"),
    Family("Decaying spectrum", decaying, 500, 384, 8),
    Family("Decaying spectrum", decaying, 2000, 1536, 16, "cosine"),
    Family("Decaying spectrum", decaying, 50_000, 96, 24, "dot"),
    Family("Decaying spectrum", decaying, 10_000, 256, 32, "cosine"),
    Family("Tight clusters", clusters(30, 0.002), 5000, 2, 16),
    Family("Tight clusters", clusters(10, 0.01), 3000, 16, 8),
    Family("Tight clusters", clusters(50, 0.05), 10_000, 128, 16, "cosine"),
    Family("Tight clusters", clusters(20, 0.02), 2000, 64, 32, "dot"),
    Family("Many clusters", clusters(500, 0.2), 20_000, 64, 8),
    Family("Loose clusters", clusters(40, 0.7), 4000, 3072, 16, "cosine"),
    Family("Uneven clusters", uneven_clusters, 8000, 32, 16),
    Family("Sorted clusters", clusters(100, 0.3), 50_000, 24, 8, is_sorted=True),
    Family("Sorted walks", random_walks, 10_000, 128, 16, is_sorted=True),
    Family("Unscaled columns", unscaled, 5000, 6, 16),
    Family("Unscaled columns", unscaled, 20_000, 40, 8),
    Family("Unscaled columns", unscaled, 3000, 200, 32, "cosine"),
    Family("Unscaled, turned", turned_unscaled, 5000, 16, 16),
    Family("One large column", one_large_column, 2000, 32, 8),
    Family("One large column", one_large_column, 10_000, 256, 32),
    Family("Far from the origin", far_from_origin, 3000, 48, 16),
    Family("Far from the origin", far_from_origin, 3000, 48, 16, "dot"),
    Family("Student's t", student, 10_000, 16, 8),
    Family("Student's t", student, 5000, 128, 32, "cosine"),
    Family("Student's t", student, 3000, 64, 16, "dot"),
    Family("Log-normal", lognormal, 20_000, 32, 16),
    Family("Uneven lengths", uneven_lengths, 5000, 128, 16, "dot"),
    Family("Uneven lengths", uneven_lengths, 10_000, 64, 8),
    Family("Rectified", rectified, 8000, 512, 16, "cosine"),
    Family("Sparse", sparse, 5000, 2048, 16, "cosine"),
    Family("Sparse", sparse, 20_000, 256, 32),
    Family("Sparse", sparse, 1000, 1000, 8, "dot"),
    Family("Counts", counts, 6000, 100, 24),
    Family("Table", table, 10_000, 48, 8),
    Family("Near-copies", near_copies(4, 0.01), 8000, 128, 16, "cosine"),
    Family("Near-copies", near_copies(30, 0.03), 6000, 64, 32),
    Family("Surface", curve, 30_000, 64, 8),
    Family("Surface", curve, 700, 300, 16, "cosine"),
)
