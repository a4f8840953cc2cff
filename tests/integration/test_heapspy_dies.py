"""Whatever happens to heapspy, and whenever, the target goes on."""

import os
import random
import signal
import time

import pytest

from support import inspection
from support.processes import heapspy, wait_until
from support.reports import total


def fault_points(spy, target, kind):
    watch = spy(target, "-d", 0.01, "--breakpoints", kind, env={"HEAPSPY_FAULT": "list"})
    watch.report()
    points = [line.split()[-1] for line in watch.messages if " fault point " in line]
    return [point for point in points if not point.startswith("trap.hit") or point.endswith(":3:")]


def break_at(spy, target, point, action, kind="jump"):
    fault = {"HEAPSPY_FAULT": point + (action if isinstance(action, str) else str(int(action)))}
    return spy(target, "-d", 0.01, "--breakpoints", kind, env=fault, wait=False)


def clean(target):
    result = heapspy("clean", "--pid", target.pid)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("call", ["read", "nanosleep", "epoll_wait", "sigsuspend"])
@pytest.mark.parametrize("action", [signal.SIGKILL, "fail"])
@pytest.mark.jumps
@pytest.mark.long
def test_every_step_can_be_the_last(start, spy, call, action):
    target = start("blocked", call)

    def is_back_in_its_call():
        # It also counts as asleep inside heapspy's last wait4, where all signals are masked.
        status = inspection.status(target.pid)
        return status["State"].startswith("S") and status["SigBlk"] != "fffffffffffbfeff"

    def state():
        wait_until(is_back_in_its_call, "it blocks")
        return inspection.everything(target.pid)

    before = state()
    points = fault_points(spy, target, "jump")
    assert len(points) > 40
    for point in points:
        with break_at(spy, target, point, action) as watch:
            assert watch.wait() in ((0, 3) if action == "fail" else (-signal.SIGKILL,)), point
            if watch.wait() == 3:
                assert state() == before, point
        if call == "epoll_wait" and point.startswith("pause.interrupted") and action != "fail":
            # The one effect that a kill may have: the EINTR that STOP and CONT would give.
            target = start("blocked", call)
            before = state()
            continue
        now = state()
        assert (now["descriptors"], now["signals"]) == (before["descriptors"], before["signals"])
        clean(target)
        assert state() == before, point
    target.signal(signal.SIGUSR1)
    assert target.answer() == "right"


@pytest.mark.parametrize("call", ["pause", "poll", "select"])
@pytest.mark.jumps
def test_a_signal_during_set_up_still_wakes_the_thread_after_a_kill(start, spy, call):
    target = start("blocked", call)
    wait_until(lambda: inspection.status(target.pid)["State"].startswith("S"), "it blocks")
    with break_at(spy, target, "call.opened:1:", "hang") as watch:
        assert watch.await_message("heapspy: hanging")
        target.signal(signal.SIGUSR1)
    assert target.answer() == "right"


@pytest.mark.parametrize("action", [signal.SIGKILL, signal.SIGSEGV, signal.SIGSTOP])
@pytest.mark.jumps
@pytest.mark.long
def test_a_busy_target_survives_every_step(start, spy, action):
    target = start("turmoil")
    target.ask("check")
    code = inspection.code(target.pid)
    for point in fault_points(spy, target, "jump")[:: 1 if action == signal.SIGKILL else 3]:
        with break_at(spy, target, point, action) as watch:
            wait_until(
                lambda: not watch.is_running() or inspection.is_stopped(watch.pid), "it ends"
            )
            assert target.ask("check").startswith("alive"), point
    clean(target)
    assert inspection.code(target.pid) == code and inspection.stub_mappings(target.pid) == []


@pytest.mark.jumps
def test_a_kill_at_random_instants(start, spy):
    target = start("turmoil")
    target.ask("check")
    code, descriptors = inspection.code(target.pid), inspection.descriptors(target.pid)
    moments = random.Random(2)
    for round_ in range(60):
        with spy(target, "-d", 0.01, *["--exact"] * (round_ % 2), wait=False):
            time.sleep(moments.uniform(0, 0.04))
        assert target.ask("check").startswith("alive")
    assert spy(target, "-d", 0.1).report()["watch"]["samples"] > 0
    assert inspection.code(target.pid) == code and inspection.descriptors(target.pid) == descriptors


@pytest.mark.jumps
def test_clean_reaches_children_and_a_new_attach_cleans_too(start, spy):
    target = start("family")
    code = inspection.code(target.pid)
    with spy(target):
        family = [target.pid, *target.numbers("child"), *target.numbers("daemon")]
    assert target.ask("spawn 2") == "done"
    assert all(inspection.stub_mappings(pid) for pid in family)
    assert clean(target).splitlines() == [f"Removed the stub from process {pid}." for pid in family]
    assert all(inspection.code(pid) == code for pid in family)
    assert "holds nothing" in clean(target)

    spy(target).close()
    watch = spy(target, "--exact")
    assert "heapspy: removed what an earlier heapspy left behind" in watch.messages
    target.ask("spawn 2")
    assert total(watch.finish(), "in_parent", "live_blocks") == 2
    assert inspection.code(target.pid) == code


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "PIPE", "QUIT", "ALRM"])
def test_a_signal_ends_the_watch_with_a_report(start, spy, kind, name):
    target = start("turmoil")
    code = inspection.code(target.pid)
    watch = spy(target, "--breakpoints", kind)
    watch.signal(getattr(signal, "SIG" + name))
    assert watch.report()["processes"][0]["end"] == "detached"
    assert target.ask("check") == "alive 0" and inspection.code(target.pid) == code


@pytest.mark.parametrize("action", [signal.SIGSEGV, signal.SIGABRT, signal.SIGHUP, "fail"])
@pytest.mark.long
def test_with_traps_a_crash_at_any_step_restores_the_target_first(start, spy, action):
    target = start("turmoil")
    target.ask("check")
    code = inspection.code(target.pid)
    for point in fault_points(spy, target, "trap"):
        with break_at(spy, target, point, action, "trap") as watch:
            watch.wait()
        assert target.ask("check").startswith("alive"), point
        assert inspection.code(target.pid) == code, point


def test_with_traps_a_crash_at_random_instants(start, spy):
    target = start("turmoil")
    moments = random.Random(3)
    for _ in range(25):
        watch = spy(target, "--breakpoints", "trap")
        assert "SIGKILL kills the target" in watch.messages[0]
        time.sleep(moments.uniform(0, 0.02))
        watch.signal(signal.SIGSEGV)
        assert watch.wait() == -signal.SIGSEGV
        assert target.ask("check").startswith("alive")


@pytest.mark.parametrize("stop", [signal.SIGSTOP, signal.SIGTSTP])
def test_a_stopped_heapspy_does_not_hold_the_target(start, spy, kind, stop):
    target = start("many_stacks")
    watch = spy(target, "--exact", "--breakpoints", kind)
    wakes_itself = kind == "trap" and stop == signal.SIGSTOP
    watch.signal(stop)
    if not wakes_itself:
        os.waitid(os.P_PID, watch.pid, os.WSTOPPED)
    assert target.ask("hold 500" if wakes_itself else "hold 100000") == "done"
    watch.signal(signal.SIGCONT)
    report = watch.finish()
    assert report["processes"][0]["restored"] and report["watch"]["exact"] == wakes_itself
    assert wakes_itself or any("missed" in warning for warning in report["warnings"])
