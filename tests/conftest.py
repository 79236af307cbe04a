import numpy as np
import pytest

import edgehash
from edgehash import host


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
    """`trained(scoring, metric, bits)` is a model of `items`, made once."""
    models = {}

    def model(scoring="weighted", metric="euclidean", bits=64):
        key = scoring, metric, bits
        if key not in models:
            models[key] = edgehash.train(items, scoring=scoring, metric=metric, bits=bits, effort=0.2)
        return models[key]

    return model


@pytest.fixture(params=["hamming", "weighted"])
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
