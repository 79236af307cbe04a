import numpy as np
import pytest

from device_sim.errors import InputError
from device_sim.profiles import DEVICES, load_profile
from device_sim.units import as_bytes, as_seconds, rounded_up, size_text, time_text


@pytest.mark.parametrize(
    ("given", "size"),
    [
        ("24MB", 24_000_000),
        ("24 mb", 24_000_000),
        ("24M", 24_000_000),
        ("1.5 GiB", 3 << 29),
        (" 512kib ", 1 << 19),
        ("1000", 1000),
        (2e6, 2_000_000),
        (np.int64(7), 7),
    ],
)
def test_sizes_are_read_in_any_letter_case(given, size):
    assert load_profile(memory=given).memory == size


@pytest.mark.parametrize("given", ["10ms", "10 MS", "0.01s", ".01 s", "10000us", "1e4 µs", 0.01])
def test_times_are_seconds_or_carry_a_unit(given):
    assert load_profile(latency=given).latency == pytest.approx(0.01)


@pytest.mark.parametrize("name", ["memory", "storage", "latency"])
@pytest.mark.parametrize(
    "given", ["lots", "", "-5MB", -1, 0, "0MB", "1,5 MB", "1e99MB", np.nan, np.inf, True]
)
def test_a_senseless_budget_is_refused_by_name(name, given):
    with pytest.raises(InputError, match=name):
        load_profile(**{name: given})


def test_a_time_in_text_needs_its_unit():
    with pytest.raises(InputError, match="with its unit"):
        load_profile(latency="10")


def test_a_suggested_budget_reads_back_as_enough():
    for amount in 10 ** np.random.default_rng(0).uniform(0, 11, 500):
        assert int(amount) <= as_bytes(size_text(rounded_up(amount)), "size") <= 1.02 * amount + 1
        assert 1 <= as_seconds(time_text(rounded_up(amount / 1e7)), "time") / (amount / 1e7) <= 1.02


def test_budgets_replace_the_devices_and_reserves_come_off_them():
    profile = load_profile(
        "iOS-Extension", latency="20ms", reserve_memory="4MB", reserve_storage="90MB", reserve_time="15ms"
    )
    assert (profile.memory, profile.storage) == (20_000_000, 110_000_000)
    assert profile.latency == pytest.approx(0.005)
    assert load_profile(profile) == profile
    assert load_profile(reserve_storage="90MB", reserve_time="0").storage is None


def test_a_reserve_that_takes_the_whole_budget_is_refused():
    with pytest.raises(InputError, match="90 MB leaves nothing of the memory budget, 24 MB"):
        load_profile("ios-extension", reserve_memory="90MB")


def test_an_unknown_device_lists_the_known_ones():
    with pytest.raises(InputError, match=", ".join(DEVICES)):
        load_profile("iphone")


def test_a_file_changes_its_base_and_a_measured_speed_replaces_the_assumed_basis(tmp_path):
    (tmp_path / "kiosk.toml").write_text('base = "pi-zero-2w"\nmemory = "64 MiB"\nscan_ns = 11.5\n')
    profile = load_profile(tmp_path / "kiosk.toml")
    assert (profile.name, profile.memory, profile.threads, profile.scan_ns) == ("kiosk", 1 << 26, 4, 11.5)
    assert "not measured" in DEVICES["pi-zero-2w"].speed_basis
    assert "not measured" not in profile.speed_basis


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"memroy = 5", "'memroy' is not a setting"),
        (b"memory = 24MB", "line 1"),
        (b"memory = [1]", "memory must be"),
        (b"threads = 0", "threads must be"),
        (b"vector_bytes = 128", "16, 32 or 64"),
        (b"scan_ns = nan", "scan_ns must be"),
        (b'scan_ns = "fast"', "scan_ns must be"),
        (b'base = "other.toml"', "base must be"),
        (b"\xff\xfe", "utf-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, text, cause):
    (tmp_path / "device.toml").write_bytes(text)
    with pytest.raises(InputError, match=rf"device\.toml: .*{cause}"):
        load_profile(tmp_path / "device.toml")
