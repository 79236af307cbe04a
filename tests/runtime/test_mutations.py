"""No damaged file or journal, even with its checksums repaired, makes the runtime leave its buffers."""

import re

import pytest

from device_sim import format as fmt
from tests.runtime.tools import HERE, IS_LONG, MACHINES, NATIVE, run

NATIVE_COUNT, EMULATED_COUNT = (20_000, 200) if IS_LONG else (500, 40)  # for each bundle


def mutate(command, folder, first_seed, count):
    files = folder / "bundle/index.bin", folder / "changes/journal.bin"
    return [int(figure) for figure in run(*command, *files, first_seed, count).split()]


def test_the_mutator_knows_the_format():
    claimed = re.findall(
        r"(?:HEADER_WORDS|SECTIONS|RECORD_HEAD) = (\d+)", (HERE / "mutate.c").read_text("utf-8")
    )
    assert list(map(int, claimed)) == [fmt.HEADER_BYTES // 8, fmt.SECTIONS, fmt.RECORD_BYTES]


@pytest.mark.parametrize("target", MACHINES)
def test_every_function_gives_the_same_bytes_on_sound_files(target, program, bundles):
    for name, folder in bundles.items():
        *reached, digest = mutate(program(target, HERE / "mutate.c"), folder, 0, 1)
        assert reached == [1, 1, 1, 1], name
        assert digest == mutate(program(NATIVE, HERE / "mutate.c"), folder, 0, 1)[-1], name


@pytest.mark.parametrize("target", MACHINES)
def test_damaged_files_stay_within_guard_pages(target, program, bundles):
    count = NATIVE_COUNT if target == NATIVE else EMULATED_COUNT
    for number, (name, folder) in enumerate(bundles.items()):
        first_seed = 1 + 1_000_000 * (number + 10 * list(MACHINES).index(target))
        opened, *deeper, _ = mutate(program(target, HERE / "mutate.c"), folder, first_seed, count)
        assert opened < count and min(deeper) > count / 10, f"{name}: the damage is too light or too heavy"
