"""The target behaves the same during a watch, and is left as it was."""

import os
import random
import signal

import pytest

from support import inspection
from support.processes import heapspy, wait_until
from support.reports import leaks, sites_under, total

BLOCKING_CALLS = [
    "read",
    "nanosleep",
    "futex",
    "poll",
    "select",
    "pause",
    "sigsuspend",
    "epoll_wait",
    "sigtimedwait",
]


def cycle(spy, target, count, *options):
    moments = random.Random(1)
    for _ in range(count):
        watch = spy(target, "-d", moments.uniform(0.001, 0.02), *options)
        assert watch.report()["processes"][0]["restored"], watch.messages
        watch.close()


def asleep(pid):
    wait_until(lambda: inspection.status(pid)["State"].startswith("S"), "it blocks")


def test_an_idle_process_is_the_same_afterwards_and_its_heap_is_never_touched(start, spy, kind):
    target = start("idle")
    asleep(target.pid)

    def heap():
        [mapping] = [each for each in inspection.mappings(target.pid) if each.path == "[heap]"]
        return inspection.read_memory(target.pid, mapping)

    before, heap_before = inspection.everything(target.pid), heap()
    watch = spy(target, "--breakpoints", kind)
    assert inspection.code(target.pid) != before["code"]
    assert heap() == heap_before
    assert watch.finish()["processes"][0]["restored"]
    assert inspection.everything(target.pid) == before and heap() == heap_before
    assert target.ask("hello") == "ok" and target.finish() == 0


@pytest.mark.jumps
def test_a_watch_with_jumps_leaves_the_process_untraced(start, spy):
    target = start("idle")
    spy(target)
    assert inspection.status(target.pid)["TracerPid"] == "0"


@pytest.mark.long
def test_attaching_at_random_moments(start, spy, kind):
    target = start("turmoil")
    target.ask("check")
    code, descriptors = inspection.code(target.pid), inspection.descriptors(target.pid)
    cycle(spy, target, 15, "--breakpoints", kind)
    cycle(spy, target, 15, "--breakpoints", kind, "--exact")
    assert target.ask("check") == "alive 0"
    assert inspection.code(target.pid) == code
    assert inspection.descriptors(target.pid) == descriptors
    assert inspection.stub_mappings(target.pid) == []


def test_a_stopped_process_stays_stopped(start, spy, kind):
    target = start("steady_load", "quiet")
    target.signal(signal.SIGSTOP)
    wait_until(lambda: inspection.is_stopped(target.pid), "it has stopped")
    before = inspection.everything(target.pid)
    assert spy(target, "-d", 0.1, "--breakpoints", kind).report()["watch"]["samples"] == 0
    wait_until(lambda: inspection.is_stopped(target.pid), "it is stopped still")
    assert inspection.everything(target.pid) == before
    target.signal(signal.SIGCONT)
    assert target.ask("hello") == "ok"


@pytest.mark.long
def test_a_throttled_process_obeys_its_owner(start, spy, kind):
    target = start("turmoil")
    watch = spy(target, "--breakpoints", kind)
    for _ in range(20):
        target.signal(signal.SIGSTOP)
        assert os.waitid(os.P_PID, target.pid, os.WSTOPPED).si_status == signal.SIGSTOP
        target.signal(signal.SIGCONT)
        assert target.ask("check").startswith("alive")
    assert watch.finish()["watch"]["samples"] > 0
    assert target.ask("check").startswith("alive")


def test_its_own_trap_handler_gets_its_own_traps(start, spy, kind):
    target = start("own_traps")
    watch = spy(target, "--exact", "--breakpoints", kind)
    assert target.ask("run 200") == "traps 200"
    assert watch.finish()["watch"]["samples"] == 200
    assert target.ask("run 1") == "traps 201"


@pytest.mark.parametrize("call", BLOCKING_CALLS)
def test_the_borrowed_thread_goes_back_to_its_blocking_call(start, spy, kind, call):
    target = start("blocked", call)
    asleep(target.pid)
    cycle(spy, target, 2, "--breakpoints", kind)
    asleep(target.pid)
    target.signal(signal.SIGUSR1)
    assert target.answer() == "right"


def test_blocking_calls_go_on_while_children_exit(start, spy, kind):
    target = start("blocked", "all")
    cycle(spy, target, 25, "--breakpoints", kind)
    assert target.ask("wake") == "wrong 0"


def test_registers_flags_red_zone_and_errno_are_kept(start, spy, kind):
    target = start("leaf_state")
    cycle(spy, target, 15, "--breakpoints", kind, "--exact")
    target.signal(signal.SIGUSR1)
    assert target.answer() == "intact"


@pytest.mark.parametrize("way", ["park", "slow"])
@pytest.mark.jumps
@pytest.mark.long
def test_a_thread_stuck_in_the_stub_leaves_one_mapping_that_is_reused(start, spy, way):
    target = start("stuck")
    code = inspection.code(target.pid)
    watch = spy(target)
    [island] = [each for each in inspection.stub_mappings(target.pid) if "x" in each.permissions]
    target.ask(f"{way} {island.start}")
    report = watch.finish()
    assert not report["processes"][0]["restored"]
    assert "a thread is still inside it" in report["warnings"][0]
    left = inspection.stub_mappings(target.pid)
    assert code.items() <= inspection.code(target.pid).items()

    spy(target, "-d", 0.01).report()
    assert inspection.stub_mappings(target.pid) == left
    assert target.ask("release") == "done"
    assert heapspy("clean", "--pid", target.pid).returncode == 0
    assert inspection.code(target.pid) == code and inspection.stub_mappings(target.pid) == []


def test_traps_come_out_from_under_a_slow_call(start, spy):
    target = start("stuck")
    code = inspection.code(target.pid)
    watch = spy(target, "--breakpoints", "trap")
    target.ask("slow")
    assert watch.finish()["processes"][0]["restored"] and inspection.code(target.pid) == code
    assert target.ask("release") == "done"


@pytest.mark.long
def test_no_hang_on_the_allocators_or_the_loaders_lock(start, spy, kind):
    target = start("lock_contention")
    cycle(spy, target, 8, "--breakpoints", kind)
    cycle(spy, target, 8, "--breakpoints", kind, "--exact")
    assert target.ask("check") == "alive"


def test_children_work_and_stay_out_of_the_ledger(start, spy, kind):
    target = start("family")
    watch = spy(target, "--exact", "--breakpoints", kind)
    assert target.ask("spawn 10") == "done"
    report = watch.finish()
    assert total(report, "in_parent", "live_blocks") == 10 and not sites_under(report, "in_child")


@pytest.mark.parametrize("way", ["child", "daemon"])
def test_children_that_outlive_the_watch_are_restored(start, spy, kind, way):
    target = start("family")
    code = inspection.code(target.pid)
    watch = spy(target, "--breakpoints", kind)
    [child] = target.numbers(way)
    assert watch.finish()["processes"][0]["restored"]
    assert inspection.code(child) == code and inspection.stub_mappings(child) == []
    assert target.ask("open-gate") == "allocated"


@pytest.mark.parametrize("when", ["before", "during"])
def test_the_main_thread_exits_first(start, spy, kind, when):
    target = start("family")
    watch = spy(target, "--exact", "--breakpoints", kind) if when == "during" else None
    assert target.ask("main-exits") == "ready"
    wait_until(lambda: inspection.status(target.pid)["State"].startswith("Z"), "it has exited")
    watch = watch or spy(target, "--exact", "--breakpoints", kind)
    target.ask("spawn 3")
    report = watch.finish()
    assert total(report, "in_parent", "live_blocks") == 3 and report["processes"][0]["restored"]
    assert target.ask("spawn 1") == "done" and target.finish() == 0


def test_another_thread_calls_exec(start, spy, kind):
    target = start("family")
    watch = spy(target, "--exact", "--breakpoints", kind)
    target.ask("spawn 2")
    assert target.ask("exec") == "ready"
    report = watch.report()
    assert report["processes"][0]["end"] == "exec"
    assert total(report, "in_parent", "live_blocks") == 2
    assert target.ask("spawn 1") == "done" and target.finish() == 0


def test_exec_races_with_attach_and_detach(start, spy, kind):
    target = start("family")
    for _ in range(30):
        watch = spy(target, "-d", 0.002, "--breakpoints", kind, wait=False)
        while watch.is_running():
            assert target.ask("exec") == "ready"
        assert watch.wait() in (0, 3)
    assert target.ask("spawn 1") == "done" and target.finish() == 0


def test_exceptions_longjmp_fibers_and_cancellation(start, spy, kind):
    target = start("unusual_exits")
    target.ask("run 1")
    watch = spy(target, "--exact", "--breakpoints", kind)
    assert target.ask("run 50") == "recovered 200"
    report = watch.finish()
    assert leaks(report) == [] and sum(site["live_blocks"] for site in report["sites"]) == 0
    assert total(report, "on_fiber", "allocated_blocks") == 50


@pytest.mark.parametrize("entry", ["with_endbr", "early_branch", "rip_relative", "early_call"])
@pytest.mark.x86
def test_awkward_entries_are_hooked(start, spy, kind, entry):
    target = start("odd_entries")
    watch = spy(
        target, "--exact", "--breakpoints", kind, "--alloc", f"{entry}:1", "--free", "one_byte:1"
    )
    target.ask("run 10")
    report = watch.finish()
    assert (total(report, entry, "allocated_blocks"), total(report, entry, "live_blocks")) == (
        10,
        5,
    )


@pytest.mark.parametrize(
    "option, name, why",
    [
        ("--alloc", "loop_to_byte_2", "it branches back to its byte 2"),
        ("--free", "one_byte_tight", "it is too short to hold a jump"),
    ],
)
@pytest.mark.x86
def test_entries_that_cannot_take_a_jump_are_refused_by_name(start, spy, option, name, why):
    target = start("odd_entries")
    code = inspection.code(target.pid)
    result = heapspy("--pid", target.pid, option, f"{name}:1")
    assert result.returncode == 3 and f"cannot hook {name}" in result.stderr
    assert why in result.stderr and inspection.code(target.pid) == code
    watch = spy(target, option, f"{name}:1", "--breakpoints", "trap")
    assert target.ask("run 3") == "done" and watch.finish()["processes"][0]["restored"]


@pytest.mark.x86
def test_a_thread_stopped_inside_the_first_five_bytes(start, spy):
    target = start("odd_entries")
    target.ask("spin")
    cycle(spy, target, 15, "--alloc", "slow_start:1")
    assert target.ask("run 1") == "done"
