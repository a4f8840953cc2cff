"""Pointers in unusual forms and places hold their blocks, and stale ones do not."""

import pytest

from support import busy_heaps
from support.busy_heaps import LOST_SIZE

pytestmark = pytest.mark.tools


def scan(target):
    return busy_heaps.run("scan", "--pid", target.pid)


@pytest.mark.parametrize("attempt", range(3))
def test_a_low_heap_at_a_random_address_has_no_false_loss(start, attempt):
    report = scan(start("low_heap"))
    lost = busy_heaps.lost_by_size(report)
    assert lost.keys() <= {LOST_SIZE, LOST_SIZE + 16}
    # The table's 32,768 hashes are random numbers, and each hits a given block once in 5 million.
    assert 950 <= sum(lost.values()) <= 1000
    assert "low-heap" in [notice["kind"] for notice in report["notices"]]


def test_shared_huge_pages_are_roots(start):
    target = start("hidden_roots", "huge")
    if target.ask("") != "supported":
        pytest.skip("the machine has no huge pages to spare")
    [process] = scan(target)["processes"]
    assert process["scan"]["lost_blocks"] == 0 and process["scan"]["in_use_blocks"] >= 100
    assert process["memory"]["resident"]["shared_bytes"] == 2 << 20


def test_stacks_are_told_apart_by_their_guard_regions(start):
    target = start("hidden_roots", "stacks")
    if target.ask("") != "supported":
        pytest.skip("the kernel has no guard regions")
    [process] = scan(target)["processes"]
    assert 792 <= process["scan"]["lost_blocks"] <= 800
    assert process["memory"]["resident"]["stack_bytes"] == pytest.approx(8 << 20, rel=0.05)
