"""What only ARM has: its instructions, its unwind tables, and a host that reports for it."""

import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import inspection
from support.machine import HAS_JUMPS, IS_EMULATED, IS_X86
from support.processes import HEAPSPY, TARGETS, Child, Lines, heapspy, wait_until
from support.reports import functions, total

pytestmark = pytest.mark.skipif(IS_X86, reason="scripts/test-arm runs these")

CHAIN = ["static_keeper", "with_variable_frame", "keep_ten"]


def test_any_first_instruction_can_be_moved(start, spy, kind):
    symbols = (TARGETS / "first_instructions").read_bytes()
    names = {name.decode() for name in re.findall(rb"starts_with_\w+", symbols)}
    target = start("first_instructions")
    if " bti" in Path("/proc/cpuinfo").read_text():
        assert target.ask("guard") == "guarded 1"
    hooks = [word for name in names for word in ("--alloc", f"{name}:1")]
    watch = spy(target, "--exact", "--breakpoints", kind, "--scan", "never", *hooks)
    assert target.numbers("run 3") == [len(names)]
    report = watch.finish()
    assert report["watch"]["samples"] == total(report, "call_each", "live_blocks") == 3 * len(names)
    assert report["processes"][0]["restored"] and target.numbers("run 1") == [len(names)]


def test_stacks_in_every_build(start, record, kind):
    builds = sorted(TARGETS.glob("leaker-*"))
    assert len(builds) >= 4
    for program in builds:
        report = record(start(program), "go", options=["--breakpoints", kind, "--scan", "never"])
        sites = [site for site in report["sites"] if site["live_bytes"] == 1000]
        stacks = [[name.split(".")[0] for name in functions(site)] for site in sites]
        assert [[name for name in stack if name in CHAIN] for stack in stacks] == [
            CHAIN
        ] * 2, program
        assert sorted("main" in stack for stack in stacks) == [False, True], program
        assert all(site["stack_complete"] for site in sites), program


@pytest.mark.skipif(HAS_JUMPS, reason="aarch64 programs always have tables")
def test_without_unwind_tables_the_caller_is_shown_and_the_flag_named(start, record):
    report = record(start("leaker_without_tables"), "go")
    [site] = [site for site in report["sites"] if site["live_bytes"] == 2000]
    assert functions(site) == ["malloc", "static_keeper"] and not site["stack_complete"]
    [advice] = [warning for warning in report["warnings"] if "-funwind-tables" in warning]
    assert "leaker_without_tables" in advice


@pytest.mark.skipif(HAS_JUMPS, reason="aarch64 has both kinds")
def test_traps_are_the_default_and_say_their_limits(start, spy):
    target = start("idle")
    watch = spy(target)
    assert "SIGKILL kills the target" in watch.messages[0]
    assert watch.finish()["watch"]["breakpoints"] == "trap"
    refused = heapspy("--pid", target.pid, "--breakpoints", "jump")
    assert refused.returncode == 3 and "no jump breakpoints on 32-bit ARM" in refused.stderr


def test_a_signal_during_a_pause_still_interrupts_the_call(start, spy):
    target = start("blocked", "epoll_wait")
    wait_until(lambda: inspection.status(target.pid)["State"].startswith("S"), "it blocks")
    # The tracer stops itself in the pause, and heapspy's timer wakes it.
    fault = {"HEAPSPY_FAULT": f"pause.stopped:1:{signal.SIGSTOP:d}"}
    spy(target, "--scan", "never", env=fault, wait=False)
    wait_until(lambda: inspection.status(target.pid)["State"].startswith("t"), "it is paused")
    target.signal(signal.SIGUSR1)
    assert target.answer() == "right"


@pytest.mark.skipif(not IS_EMULATED, reason="tests/arm/test_on_the_host.py reads it")
def test_a_leak_is_recorded(start):
    target = start("crossing_threads")
    options = ("--exact", "--scan", "always", "--record", "/results/leak.rec")
    with Child([HEAPSPY, "--pid", target.pid, *options], stderr=subprocess.PIPE) as watch:
        messages = Lines(watch.process.stderr)
        while not messages.next().startswith("heapspy: attached"):
            pass
        target.ask("run 60")
        watch.signal(signal.SIGINT)
        assert watch.wait() == 0
    assert target.finish() == 0


def lasting_state(target):
    assert target.ask("check").startswith("alive")
    status = inspection.status(target.pid)
    return [
        inspection.code(target.pid),
        inspection.stub_mappings(target.pid),
        inspection.descriptors(target.pid),
        [status[name] for name in ("SigIgn", "SigCgt", "TracerPid")],
    ]


def brief_watch(dice):
    # heapspy ends itself after the detach, since naming the stacks would take most of the time.
    scan = "auto" if dice.random() < 0.1 else "never"
    options = ["-d", dice.uniform(0.001, 0.03), "--scan", scan, *["--exact"] * dice.randrange(2)]
    return options, {"HEAPSPY_FAULT": f"report:1:{signal.SIGKILL:d}"}


def test_200_attach_cycles(start, spy, kind):
    target, dice = start("turmoil"), random.Random(1)
    before = lasting_state(target)
    for cycle in range(200):
        options, fault = brief_watch(dice)
        with spy(target, *options, "--breakpoints", kind, env=fault) as watch:
            assert watch.wait() == -signal.SIGKILL
        assert cycle % 20 != 0 or lasting_state(target) == before, cycle
    assert lasting_state(target) == before and target.ask("check") == "alive 0"


@pytest.mark.jumps
def test_100_kills(start, spy):
    target, dice = start("turmoil"), random.Random(2)
    before = lasting_state(target)
    began = time.monotonic()
    spy(target, "-d", 0.015, "--scan", "never", env=brief_watch(dice)[1]).wait()
    length = time.monotonic() - began
    kills = left_a_stub = 0
    while kills < 100:
        options, fault = brief_watch(dice)
        with spy(target, *options, env=fault, wait=False) as watch:
            time.sleep(dice.uniform(0, length))
            kills += watch.is_running()
        assert target.ask("check").startswith("alive")
        left_a_stub += bool(inspection.stub_mappings(target.pid))
        # Otherwise the next attach has to clean up.
        if dice.random() < 0.5 or kills == 100:
            assert heapspy("clean", "--pid", target.pid).returncode == 0
            assert lasting_state(target) == before, kills
    assert left_a_stub >= 10
