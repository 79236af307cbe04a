"""Up to ten million real vectors: patches of 16 x 8 pixels, cut at random from the Fashion-MNIST images."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.common import fashion_images

HEIGHT, WIDTH = 16, 8
LEAST_CONTRAST = 20  # a standard deviation; flatter patches are mostly background, and all alike


def _cut(images, out):
    windows = sliding_window_view(images.reshape(-1, 28, 28), (HEIGHT, WIDTH), axis=(1, 2))
    places, done = np.random.default_rng(0).permutation(np.prod(windows.shape[:3])), 0
    for start in range(0, len(places), 100_000):
        patches = windows[np.unravel_index(places[start : start + 100_000], windows.shape[:3])]
        patches = patches.reshape(len(patches), -1).astype(np.float32)
        patches = patches[patches.std(axis=1) > LEAST_CONTRAST][: len(out) - done]
        out[done : done + len(patches)] = patches
        done += len(patches)
        if done == len(out):
            return out
    raise ValueError(f"the images have only {done:,} patches")


def patch_file(folder, count):
    """A .npy file of patches from the training images, made once."""
    path = folder / f"patches-{count}.npy"
    if not path.exists():
        draft = path.with_suffix(".draft")
        _cut(
            fashion_images("train"),
            np.lib.format.open_memmap(draft, "w+", np.float32, (count, HEIGHT * WIDTH)),
        ).flush()
        draft.replace(path)
    return path


def patch_queries(count=1000):
    """From the test images."""
    return _cut(fashion_images("t10k"), np.empty((count, HEIGHT * WIDTH), np.float32))
