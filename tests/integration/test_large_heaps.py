"""Heaps that are large enough for the scan's helpers, its reading ahead, and its ways with long
lists and arrays."""

import pytest

from support import allocators

pytestmark = [pytest.mark.tools]

BLOCKS = 400_000


@pytest.mark.parametrize(
    "shape, holder, name, count",
    [
        ("table", "g_table", "Account", BLOCKS // 4),
        ("tokens", "g_table", "Account", BLOCKS // 4),
        ("tree", "g_tree", "Account", BLOCKS // 4),
        ("array", "g_array", "Item", BLOCKS),
        ("list", "g_list", None, BLOCKS),
        ("sorted", "g_list", None, BLOCKS),
        ("stack", "g_stack", "Item", BLOCKS),
        ("shuffled", "g_stack", "Item", BLOCKS),
    ],
)
@pytest.mark.long
def test_any_number_of_threads_gives_the_same_answer(start, scan, shape, holder, name, count):
    target = start("ordinary_heap", shape, BLOCKS, 50)
    alone, helped = (scan(target, "--jobs", jobs) for jobs in (1, 4))
    for field in ("holders", "types", "lost_groups", "in_use_bytes"):
        assert alone[field] == helped[field]
    first = helped["holders"][0]
    assert (first["path"], first["entries"], first["certain"]) == (holder, count, True)
    assert first["retained_bytes"] > 0.99 * helped["in_use_bytes"]
    assert helped["lost_blocks"] == 50
    if name:
        assert [each["blocks"] for each in helped["types"] if each["name"] == name] == [count]


def test_a_scattered_list_on_slabs(start, scan):
    target = start("ordinary_heap", "sorted", BLOCKS, env=allocators.JEMALLOC.env)
    found = scan(target, "--jobs", 4)
    assert found["lost_blocks"] == 0 and found["holders"][0]["entries"] == BLOCKS


@pytest.mark.parametrize("options", [[], ["--scan-stopped", "--max-pause", "30s"]], ids=str)
def test_long_fast_bins_are_free_memory(start, scan, options):
    found = scan(start("freed_table", BLOCKS, 50), *options)
    assert found["lost_blocks"] == 50
    assert 0 <= found["in_use_blocks"] - (BLOCKS // 4 + 50) <= 5


def test_a_long_fast_bin_with_a_cycle_makes_up_no_loss(start, scan):
    found = scan(start("freed_table", BLOCKS, 50, "twice"))
    assert found["lost_blocks"] == 50
    # Only that bin's chunks pass for blocks.
    assert found["in_use_blocks"] == pytest.approx(BLOCKS // 2, rel=0.02)
