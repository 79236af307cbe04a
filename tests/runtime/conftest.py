from functools import cache

import numpy as np
import pytest

import edgehash
from device_sim.encoder import Affine, Encoder, Normalize
from edgehash.bundling import partitions
from tests.runtime import tools


@pytest.fixture(scope="session")
def shipped(tmp_path_factory):
    """`shipped(target)` is the folder that `edgehash runtime` writes, made once."""

    @cache
    def folder(target):
        if target.startswith(("android", "wasm")):
            tools.need_linker()
        path = tmp_path_factory.mktemp(target)
        edgehash.write_runtime(target, path, benchmark=target == tools.NATIVE)
        return path

    return folder


@pytest.fixture(scope="session")
def program(shipped, tmp_path_factory):
    """`program(target, *sources)` is the command that runs them, built once."""

    @cache
    def command(target, *sources):
        compiler, emulator = tools.MACHINES[target]
        tools.need_x86_linux()
        tools.need(compiler, *emulator[:1])
        return tools.build(target, shipped(target), tmp_path_factory.mktemp("program") / "main", *sources)

    return command


def _hyperplanes(items, bits, steps=()):
    weights = np.random.default_rng(bits).normal(size=(items.shape[1], bits)).astype("f4")
    centre = np.zeros(items.shape[1], "f4") if steps else items.mean(axis=0)
    return edgehash.Model(bits, Encoder("euclidean", centre, weights, np.zeros(bits, "f4"), steps))


@pytest.fixture(scope="session")
def bundles(trained, items, queries, tmp_path_factory):
    """Between them: each scan loop, kind of encoder step and section. Each has changes/ beside it."""
    base, count, width = items[:1500].copy(), 1500, items.shape[1]
    base[::50] = 8 - 3 * base[::50]  # outliers
    base[1:60:2] = queries[0] + 0.001 * items[:30]  # a crowd, and in it the copy of a query
    base[59] = queries[0]
    texts = {
        "ids": [f"doc-{row * 7919 % count}-ü" for row in range(count)],
        "groups": [f"group {row // 4}" for row in range(count)],
        "payloads": [f"“{row}”" * (row % 3) for row in range(count)],
    }
    sparse = {"ids": np.uint64(2**63) + 3 * np.arange(count, dtype=np.uint64)[::-1]}
    turn = np.random.default_rng(0).normal(size=(width, width)).astype("f4")
    steps = Affine(np.full(width, 2, "f4"), -2 * items.mean(axis=0)), Affine(turn, turn[0]), Normalize()
    recipes = {
        "weighted": (trained("weighted"), {}),
        "weighted-everything": (
            trained("weighted", "cosine", 128),
            {"partitions": 16, "rerank": True, **texts},
        ),
        "weighted-residuals": (trained("weighted"), {"partitions": 32}),
        "product": (trained("product", "cosine"), {"partitions": 16, "rerank": True}),
        "product-refined": (trained("product", "euclidean", 256), {}),
        "product-dot": (trained("product", "dot"), {}),
        "hamming": (trained("hamming"), {"partitions": 16, **sparse}),
        "hamming-128": (_hyperplanes(items, 128, steps), {"rerank": True}),
        "hamming-256": (_hyperplanes(items, 256), texts),
        "hamming-1000": (_hyperplanes(items, 1000), {}),
    }
    folders = {name: tmp_path_factory.mktemp(name) for name in recipes}
    for name, (model, options) in recipes.items():
        with pytest.MonkeyPatch.context() as patch:
            if name == "weighted-residuals":
                patch.setattr(partitions, "FEWEST_FOR_RESIDUALS", 0)
                patch.setattr(partitions, "LEAST_GAIN", -np.inf)
            edgehash.export(model, base, folders[name] / "bundle", **options)
        index = edgehash.Index(folders[name] / "bundle", changes=folders[name] / "changes")
        assert index.info()["residuals"] == (name == "weighted-residuals")
        ids = index.ids()
        new = [f"note {row}" for row in range(100)] if ids.dtype == object else None
        index.add(
            np.vstack([items[1500:1590], -items[:10]]), new, groups=[f"group {row}" for row in range(100)]
        )
        index.remove(ids[100:400:7])
        index.add(items[1600:1610], ids[500:510], payloads=["replaced"] * 10, replace=True)
    return folders
