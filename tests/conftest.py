import os

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__

import edgehash
from edgehash import host
from edgehash.hashing import choice


def pytest_addoption(parser):
    parser.addoption("--vector-bytes", type=int, choices=[16, 32, 64], help="the widest vectors to use")


def pytest_configure(config):
    """Hide the wider instructions from numpy, which `host` asks, here and in every child process."""
    if not (width := config.getoption("--vector-bytes")):
        return
    wider = {16: ("AVX", "X86_V3", "X86_V4"), 32: ("AVX512", "X86_V4"), 64: ()}[width]
    hidden = [name for name in __cpu_dispatch__ if name.startswith(wider)]
    os.environ["NPY_DISABLE_CPU_FEATURES"] = " ".join(hidden)
    host.cpu_features.update(dict.fromkeys(hidden, False))  # this process's numpy has already started
    if host.widest_vector() != width:
        raise pytest.UsageError(f"this machine cannot run with {width}-byte vectors")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests share compiled code and trained models, so they run in one process."""
    for test in items:
        test.add_marker(pytest.mark.xdist_group(test.path.parent.name))


def clustered(rows, dimensions=24, seed=0):
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(99).normal(size=(20, dimensions))
    spread = np.linspace(0.9, 0.2, dimensions)
    return (3 + centres[rng.integers(20, size=rows)] + spread * rng.normal(size=(rows, dimensions))).astype(
        "f4"
    )


def train_as(kind, vectors, **options):
    """A "hamming", "weighted" or "product" model, whichever validation would prefer."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choice, "signs_suffice", lambda signs, product: kind != "product")
        patch.setattr(choice, "HOPELESS", 0)
        patch.setattr(choice, "RESTORED", (0.5,))
        return edgehash.train(vectors, scoring="hamming" if kind == "hamming" else "weighted", **options)


@pytest.fixture(scope="session")
def items():
    array = clustered(2000)
    array.flags.writeable = False
    return array


@pytest.fixture(scope="session")
def queries():
    return clustered(30, seed=1)


@pytest.fixture(scope="session")
def trained(items):
    """`trained(scoring, metric, bits)` is a model of `items`, made once. "weighted" stands for signs."""
    models = {}

    def model(scoring="weighted", metric="euclidean", bits=64):
        key = scoring, metric, bits
        if key not in models:
            models[key] = train_as(scoring, items, metric=metric, bits=bits, effort=0.2)
        return models[key]

    return model


@pytest.fixture(params=["hamming", "weighted", "product"])
def model(request, trained):
    return trained(request.param)


@pytest.fixture
def bundle(model, items, tmp_path):
    return edgehash.export(model, items, tmp_path / "bundle")


@pytest.fixture(params=[16, 32, 64], ids="{}-byte-vectors".format)
def each_runtime(request):
    if request.param > host.widest_vector():
        pytest.skip("this processor has no vectors that wide")
    return host.runtime(request.param)
