"""The process is made to run no system call that its seccomp filters are not known to allow."""

import json
import os
import signal
import time

import pytest

from support import inspection
from support.machine import HAS_JUMPS, IS_X86, WORD
from support.processes import HEAPSPY, TARGETS, heapspy, wait_until
from support.reports import sites_under, total

RESTART_SYSCALL, FUTEX, PROCESS_VM_READV, REBOOT = (
    (219, 202, 310, 169) if IS_X86 else (128, 98, 270, 142) if WORD == 8 else (0, 240, 376, 88)
)
LOOKS = {
    "scan": ["scan"],
    "doctor": ["doctor"],
    "watch": ["-d", 0.01],
    "trap": ["-d", 0.01, "--breakpoints", "trap"],
}
NO_CORE = [] if not IS_X86 else ["prlimit", "--core=0"]
# With a filter of its own, heapspy cannot read the process's.
BLINDFOLD = [TARGETS / "sandbox", "kill", REBOOT]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can read a filter")


def asleep_under_a_filter(start, forbidden, prefix=()):
    target = start("confined", "prctl", prefix=[*NO_CORE, *prefix])
    assert target.ask(f"confine {forbidden}") == "ok" and target.ask("sleep") == "sleeping"
    pid = inspection.children(target.pid)[0] if prefix else target.pid
    wait_until(lambda: inspection.status(pid)["State"].startswith("S"), "it sleeps")
    return target, pid


def call_of(pid):
    def read():
        with open(f"/proc/{pid}/syscall") as file:
            return file.read().split()[0]

    wait_until(lambda: inspection.status(pid)["State"][0] in "SZ", "it sleeps")
    return int(read())


def assert_wakes(target, pid):
    call_of(pid)
    os.kill(pid, signal.SIGUSR1)
    assert target.answer() == "ok" and target.finish() == 0


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("prefix", [[], BLINDFOLD], ids=["readable", "unreadable"])
def test_a_sleeper_whose_filter_forbids_its_restart(start, look, prefix):
    target, pid = asleep_under_a_filter(start, RESTART_SYSCALL)
    result = heapspy(*LOOKS[look], "--pid", pid, prefix=prefix)
    needs_calls = HAS_JUMPS and look in ("doctor", "watch")
    assert result.returncode == (3 if needs_calls and (prefix or os.geteuid() != 0) else 0)
    assert_wakes(target, pid)


@needs_root
@pytest.mark.x86
def test_a_sleep_keeps_its_time_where_the_restart_is_allowed(start):
    target, pid = asleep_under_a_filter(start, REBOOT)
    assert heapspy("scan", "--pid", pid).returncode == 0
    assert call_of(pid) == RESTART_SYSCALL
    assert_wakes(target, pid)


@pytest.mark.x86
def test_a_kill_just_after_the_sleeper_is_woken(start):
    target, pid = asleep_under_a_filter(start, RESTART_SYSCALL)
    result = heapspy("scan", "--pid", pid, env={"HEAPSPY_FAULT": "pause.interrupted:1:9"})
    assert result.returncode == -signal.SIGKILL
    assert_wakes(target, pid)


def test_under_run_an_ignored_signal_does_not_kill_the_sleeper(start):
    run = [HEAPSPY, "run", "-o", "/dev/null", "--"]
    target, pid = asleep_under_a_filter(start, RESTART_SYSCALL, run)
    for _ in range(3):
        os.kill(pid, signal.SIGWINCH)
        wait_until(lambda: int(inspection.status(pid)["ShdPnd"], 16) == 0, "it has taken that")
        assert call_of(pid) != RESTART_SYSCALL
    assert_wakes(target, pid)


@pytest.mark.parametrize(
    "way",
    [
        "prctl",
        "syscall",
        pytest.param("syscall-only", marks=needs_root),
        pytest.param("own-code", marks=pytest.mark.x86),
    ],
)
@pytest.mark.parametrize("options", [[], ["--exact"]], ids=["budget", "exact"])
@pytest.mark.jumps
def test_a_process_that_confines_itself_is_still_watched(start, spy, way, options):
    target = start("confined", way, prefix=NO_CORE)
    watch = spy(target, *options)
    assert target.ask("confine -1") == "ok" and target.ask("allocate 300") == "ok"
    report = watch.finish()
    assert sites_under(report, "allocate_deep_in_the_stack") and target.finish() == 0
    assert not options or total(report, "allocate_deep_in_the_stack", "live_blocks") == 300
    assert "with the allocator restored" in report["warnings"][0]


@needs_root
@pytest.mark.jumps
def test_the_stub_does_not_sleep_where_job_control_would_make_that_fatal(start, spy):
    target = start("confined", "prctl", prefix=NO_CORE)
    target.ask(f"confine {RESTART_SYSCALL}")
    watch = spy(target, "--exact")
    watch.signal(signal.SIGSTOP)
    # That is more than the queue holds, so the thread waits for heapspy.
    target.tell("allocate 20000")
    for _ in range(30):
        target.signal(signal.SIGSTOP)
        wait_until(lambda: inspection.status(target.pid)["State"][0] in "TZ", "it has stopped")
        target.signal(signal.SIGCONT)
        time.sleep(0.002)
    assert target.answer() == "ok"


@needs_root
@pytest.mark.parametrize("forbidden", [FUTEX, PROCESS_VM_READV])
@pytest.mark.jumps
def test_the_stub_is_silent_even_while_heapspy_is_stopped(start, spy, forbidden):
    target = start("confined", "syscall-only", prefix=NO_CORE)
    watch = spy(target, "--exact")
    watch.signal(signal.SIGSTOP)
    assert target.ask(f"confine {forbidden}") == "ok" and target.ask("allocate 20") == "ok"
    watch.signal(signal.SIGCONT)
    assert watch.finish()["processes"][0]["restored"] and target.finish() == 0


@needs_root
@pytest.mark.jumps
def test_the_stub_speaks_again_once_a_harmless_filter_has_been_tried(start, spy):
    target = start("confined", "syscall")
    watch = spy(target, "--exact", env={"HEAPSPY_FAULT": "list"})
    assert target.ask(f"confine {REBOOT}") == "ok"
    assert watch.await_message("heapspy: fault point pause.stopped:2:")
    # heapspy answers this thread only once it has finished its trial.
    target.ask("allocate 1")
    # With heapspy stopped, only the stub's own copy can give a whole stack.
    watch.signal(signal.SIGSTOP)
    target.ask("allocate 20")
    watch.signal(signal.SIGCONT)
    sites = sites_under(watch.finish(), "allocate_deep_in_the_stack")
    assert sum(site["live_blocks"] for site in sites if site["stack_complete"]) >= 20


@pytest.mark.jumps
def test_strict_mode_ends_the_watch_and_not_the_process(start, spy):
    target = start("confined", "strict", prefix=NO_CORE)
    watch = spy(target, "--exact")
    assert [target.ask(each) for each in ("allocate 3", "confine", "allocate 3")] == ["ok"] * 3
    report = watch.report()
    assert total(report, "allocate_deep_in_the_stack", "live_blocks") == 3
    assert any("strict mode" in warning for warning in report["warnings"])
    assert target.ask("allocate 3") == "ok" and target.finish() == 0


@pytest.mark.jumps
def test_under_run_a_program_that_confines_itself_is_checked_to_its_end(tmp_path):
    words = ["run", "--exact", "--fail-on", "lost", "--json", tmp_path / "out", "--"]
    result = heapspy(*words, TARGETS / "confined", "prctl", input="confine -1\nallocate 50\n")
    assert result.returncode == 1 and result.stdout.startswith("ready\nok\nok\n")
    report = json.loads((tmp_path / "out").read_text())
    assert total(report, "allocate_deep_in_the_stack", "live_blocks") == 50
