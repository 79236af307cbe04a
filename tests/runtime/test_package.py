import re
import sys

import numpy as np
import pytest

import edgehash
from device_sim import abi
from device_sim.runtime import address
from device_sim.snapshot import Snapshot
from edgehash import host
from edgehash_export.runtime.targets import TARGETS
from tests.runtime.tools import IS_LONG, MACHINES, need, run

BUILT = list(TARGETS) if IS_LONG else [*MACHINES, "ios-arm64", "wasm32"]


@pytest.mark.parametrize("target", BUILT)
def test_each_library_is_under_100_kb(target, shipped):
    libraries = [file for file in shipped(target).rglob("*") if file.suffix in (".o", ".so", ".wasm")]
    assert libraries and all(file.stat().st_size < 100_000 for file in libraries)


@pytest.mark.parametrize("target", [target for target in BUILT if target != "wasm32"])
def test_the_object_offers_the_interface_and_needs_nothing(target, shipped):
    need("llvm-nm")
    symbols = [line.split()[-2:] for line in run("llvm-nm", shipped(target) / "edgehash.o").splitlines()]
    prefix = "_eh_" if target.startswith("ios") else "eh_"
    assert {name: kind for kind, name in symbols if kind.isupper()} == {
        prefix + name: "T" for name in abi.FUNCTIONS
    }
    assert not [name for kind, name in symbols if kind in "bd"], (
        "writable data would be shared between threads"
    )


@pytest.mark.parametrize("target", [target for target in BUILT if target.startswith("android")])
def test_android_libraries_suit_16_kb_pages_and_need_no_other(target, shipped):
    need("readelf")
    [library] = shipped(target).glob("jniLibs/*/libedgehash.so")
    layout = run("readelf", "--wide", "--segments", "--dynamic", library)
    assert set(re.findall(r"LOAD .* (\w+)$", layout, re.MULTILINE)) == {"0x4000"}
    assert "NEEDED" not in layout and "TEXTREL" not in layout


def test_an_unknown_target_is_refused_with_the_known_ones(tmp_path):
    with pytest.raises(edgehash.InputError, match=r"no target 'android'.*android-arm64"):
        edgehash.write_runtime("android", tmp_path / "runtime")
    assert not (tmp_path / "runtime").exists()


def test_a_missing_linker_is_named_with_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(edgehash.InputError, match="pip install"):
        edgehash.write_runtime("wasm32", tmp_path)


def test_a_filtered_search_of_a_million_items_needs_under_1_mb(tmp_path):
    codes = np.random.default_rng(0).integers(2**64, size=(1_000_000, 2), dtype=np.uint64)
    bundle = edgehash.export(edgehash.Model(128), None, tmp_path / "bundle", codes=codes, partitions=0)
    index = Snapshot(host.runtime(), np.fromfile(bundle / "index.bin", np.uint8))
    request = np.zeros((), abi.REQUEST)
    request["count"], request["k"] = 1, 100
    sizes = index.call("workspace_size", address(request)), index.call("filter_size")
    assert host.runtime().index_size(len(index.file)) + sum(sizes) < 1_000_000
