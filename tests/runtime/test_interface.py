"""The header and the wrapper say what device_sim/abi.py says."""

import re

import pytest

from device_sim import abi
from device_sim.format import METRICS
from edgehash_export.runtime.link import GLUE
from tests.runtime.tools import MACHINES, need, run

STRUCTURES = {
    "value": abi.VALUE,
    "info": abi.INFO,
    "hit": abi.HIT,
    "request": abi.REQUEST,
    "batch": abi.BATCH,
}
CONSTANTS = "VECTORS CODES ITEMS IDS GROUPS PAYLOADS ADD REPLACE REMOVE NUMBER FULL_SCAN MAX_QUERIES MAX_K"
HEADER = (GLUE / "edgehash.h").read_text("utf-8")


def kind_of(parameter):
    if parameter.startswith("eh_index *"):
        return "h"
    return "p" if "*" in parameter else {"size_t": "z", "int32_t": "i"}[parameter.split()[0]]


def test_the_header_declares_each_function_with_its_arguments():
    declared = {
        name: "".join(kind_of(parameter.strip()) for parameter in parameters.split(","))
        for name, parameters in re.findall(r"^intptr_t eh_(\w+)\((.*?)\);", HEADER, re.MULTILINE | re.DOTALL)
    }
    assert declared == abi.FUNCTIONS | {"open_index": "hzpz"}  # which takes an index that is not yet open


@pytest.mark.parametrize("compiler", sorted({compiler for compiler, _ in MACHINES.values()}))
def test_structures_and_constants_are_the_runtimes(compiler):
    need(compiler)
    values = {name: getattr(abi, name) for name in CONSTANTS.split()} | dict(abi.Status.__members__)
    values |= {metric.upper(): number for number, metric in enumerate(METRICS)}
    claims = [f"EH_{name} == {int(value)}" for name, value in values.items()]
    for name, layout in STRUCTURES.items():
        claims.append(f"sizeof(eh_{name}) == {layout.itemsize}")
        for field, (kind, offset) in layout.fields.items():
            claims.append(f"offsetof(eh_{name}, {field}) == {offset}")
            claims.append(
                f"_Generic((eh_{name}){{0}}.{field}, float: 1, default: 0) == {int(kind.kind == 'f')}"
            )
    source = HEADER + "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    run(compiler, "-std=c11", "-Wall", "-Werror", "-fsyntax-only", "-x", "c", "-", given=source)


def test_the_header_is_also_cpp():
    need("c++")
    run("c++", "-Wall", "-Wpedantic", "-Werror", "-fsyntax-only", "-x", "c++", "-", given=HEADER)


def test_messages_are_the_same_in_c_and_javascript():
    assert dict(re.findall(r'case EH_(\w+): return "(.*)";', HEADER)) == {
        status.name: message for status, message in abi.MESSAGES.items()
    }
    listed = re.findall(r'^  "(.*)",$', (GLUE / "edgehash.mjs").read_text("utf-8"), re.MULTILINE)
    assert {-position: message for position, message in enumerate(listed)} == abi.MESSAGES
