import numpy as np
import pytest

import edgehash
from device_sim.encoder import Encoder


@pytest.fixture(scope="session")
def hyperplanes(items):
    weights = np.random.default_rng(0).standard_normal((items.shape[1], 128), np.float32)
    return edgehash.Model(128, Encoder("euclidean", items.mean(axis=0), weights, np.zeros(128, np.float32)))


@pytest.fixture
def small(hyperplanes, items, tmp_path):
    return edgehash.export(hyperplanes, items, tmp_path / "small")
