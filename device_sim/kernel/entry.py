"""The functions of `abi.FUNCTIONS`, gathered for the compiler."""
# ruff: noqa: F401

from device_sim.kernel.checksum import checksum
from device_sim.kernel.compaction import compact, compaction_workspace_size, plan_compaction
from device_sim.kernel.lookup import (
    filter_size,
    find_groups,
    find_items,
    list_items,
    make_filter,
    read_codes,
    read_values,
)
from device_sim.kernel.opening import describe, index_size, open_index, seal, set_window, verify
from device_sim.kernel.records import encode_items, make_record, record_size
from device_sim.kernel.replay import attach_journal, overlay_size
from device_sim.kernel.results import finish_search
from device_sim.kernel.search import begin_search, search, step_search
from device_sim.kernel.self_test import project, self_test
from device_sim.kernel.workspace import workspace_size
