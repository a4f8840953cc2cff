"""Pointers in unusual forms and places hold their blocks, and stale ones do not."""

import json
import os
from pathlib import Path

import pytest

from support import busy_heaps
from support.busy_heaps import LOST_SIZE
from support.machine import usable_size
from support.processes import FIXED_ADDRESSES, heapspy

pytestmark = pytest.mark.tools


def scan(target):
    return busy_heaps.run("scan", "--pid", target.pid)


@pytest.mark.parametrize("attempt", range(3))
@pytest.mark.needs("libraries")
def test_a_low_heap_at_a_random_address_has_no_false_loss(start, attempt):
    report = scan(start("low_heap"))
    lost = busy_heaps.lost_by_size(report)
    assert lost.keys() <= {LOST_SIZE, LOST_SIZE + 16}
    # The table's 32,768 hashes are random numbers, and each hits a given block once in 5 million.
    assert 950 <= sum(lost.values()) <= 1000
    assert "low-heap" in [notice["kind"] for notice in report["notices"]]


@pytest.mark.x86
def test_numbers_that_come_from_the_programs_file_hold_nothing(start, build):
    target = start(build("look_alikes.c", "gcc", "-no-pie", "-fno-pie"), prefix=FIXED_ADDRESSES)
    assert busy_heaps.lost_by_size(scan(target)) == {usable_size(777): 100}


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


@pytest.mark.x86
@pytest.mark.parametrize("options", [[], ["--scan-stopped"]], ids=str)
def test_an_int_written_over_half_of_a_stale_pointer_holds_nothing(start, options):
    report = busy_heaps.run("scan", "--pid", start("hidden_roots", "halves").pid, *options)
    assert {size >> 20: count for size, count in busy_heaps.lost_by_size(report).items()} == {64: 1}


def assert_only_true_losses(report):
    lost = busy_heaps.lost_by_size(report)
    assert lost.keys() == {LOST_SIZE} and 97 <= lost[LOST_SIZE] <= 100
    assert report["processes"][0]["scan"]["unchecked_blocks"] == 0


@pytest.mark.parametrize("options", [[], ["--scan-stopped"]], ids=str)
@pytest.mark.parametrize(
    "way", ["fiber", "fiber-in-thread", "relative-global", "relative-array", "relative-list"]
)
def test_an_odd_holder_holds_its_blocks_and_no_others(start, way, options):
    assert_only_true_losses(
        busy_heaps.run("scan", "--pid", start("odd_holders", way).pid, *options)
    )


@pytest.mark.parametrize("flags", [["-O0", "-fno-omit-frame-pointer"], ["-static"]], ids=str)
def test_so_do_the_frames_below_a_fiber_however_it_is_built(start, build, flags):
    program = build("odd_holders.cpp", "g++", "-std=c++20", *flags)
    lost = busy_heaps.lost_by_size(scan(start(program, "fiber-in-thread")))
    assert lost.keys() == {LOST_SIZE}


def test_a_relative_pointer_names_its_holder(start):
    [process] = scan(start("odd_holders", "relative-global"))["processes"]
    assert any("relatives" in holder["path"] for holder in process["scan"]["holders"])


def shared_bytes(pid):
    return [
        line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if "Shmem" in line
    ]


def scan_without_mapped_files(pid):
    """As in a container, where root may trace, and may not open /proc/PID/map_files."""
    fewer = ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"]
    result = heapspy("scan", "--pid", pid, "--json", "-", prefix=fewer if os.geteuid() == 0 else ())
    return json.loads(result.stdout)


def test_shared_pages_that_only_the_parent_has_touched_hold_blocks_and_stay_unmapped(start):
    [child] = start("odd_holders", "shared").numbers("fork")
    before = shared_bytes(child)
    assert_only_true_losses(busy_heaps.run("scan", "--pid", child))
    assert_only_true_losses(scan_without_mapped_files(child))
    assert shared_bytes(child) == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can open a mapping's file")
def test_so_they_do_after_the_parent_has_exited(start):
    [daemon] = start("odd_holders", "shared").numbers("daemon")
    assert_only_true_losses(busy_heaps.run("scan", "--pid", daemon))


def test_if_they_cannot_be_read_nothing_is_called_lost(start):
    [daemon] = start("odd_holders", "shared").numbers("daemon")
    report = scan_without_mapped_files(daemon)
    result = report["processes"][0]["scan"]
    assert result["lost_blocks"] == 0 and result["unchecked_blocks"] >= 190
    assert "unread-shared-memory" in [notice["kind"] for notice in report["notices"]]


@pytest.mark.parametrize(
    "compiler",
    [["musl-gcc"], ["musl-gcc", "-static"], ["gcc", "-fno-asynchronous-unwind-tables", "-g0"]],
    ids=str,
)
def test_a_stack_that_cannot_be_unwound_hides_no_leak_at_the_exit(build, compiler):
    program = build("deep_loss.c", *compiler)
    for arguments in ([], ["exit"]):
        assert heapspy("run", "--fail-on", "lost", "--", program, *arguments).returncode == 1
