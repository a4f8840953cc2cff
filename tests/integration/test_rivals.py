"""Of two heapspys that start together exactly one attaches, and a heapspy's own children cannot
keep it waiting or cost it its report."""

import random
import signal
import time

import pytest

from support import inspection
from support.processes import TARGETS, heapspy, wait_until
from support.reports import total


@pytest.mark.jumps
@pytest.mark.parametrize("kinds", [("jump", "jump"), ("jump", "trap"), ("trap", "trap")], ids=str)
@pytest.mark.long
def test_exactly_one_attaches(start, spy, kinds):
    target = start("turmoil")
    target.ask("check")
    code = inspection.code(target.pid)
    moments = random.Random(5)
    for _ in range(8):
        both = []
        for kind in moments.sample(kinds, 2):
            both.append(spy(target, "--breakpoints", kind, "--scan", "never", wait=False))
            time.sleep(moments.uniform(0, 0.02) * moments.randrange(2))
        attached = [each.await_message("heapspy: attached") for each in both]
        assert sorted(attached) == [False, True], [each.messages for each in both]
        winner, loser = both if attached[0] else both[::-1]
        assert loser.wait() == 3 and "heapspy" in loser.messages[-1].split("already")[1]
        assert winner.finish()["processes"][0]["restored"]
        assert inspection.code(target.pid) == code and not inspection.stub_mappings(target.pid)
    assert target.ask("check") == "alive 0"


@pytest.mark.jumps
def test_one_that_has_read_the_others_jumps_as_code_is_refused(start, spy, kind):
    target = start("holdings")
    stop = {"HEAPSPY_FAULT": f"attach.checked:1:{signal.SIGSTOP.value}"}
    late = spy(target, "--breakpoints", kind, env=stop, wait=False)
    wait_until(lambda: inspection.is_stopped(late.pid), "it has found the process free")
    first = spy(target, "--exact")
    late.signal(signal.SIGCONT)
    assert not late.await_message("heapspy: attached") and late.wait() == 3
    assert f"already watched by another heapspy (pid {first.pid})" in late.messages[-1]
    target.ask("pointers 10")
    report = first.finish()
    assert total(report, "lose_pointers", "live_blocks") == 10
    assert report["processes"][0]["restored"]


def test_a_bug_in_the_scan_does_not_cost_the_watch_its_report(start, record):
    report = record(start("holdings"), "pointers 10", env={"HEAPSPY_FAULT": "scan.paused:1:bug"})
    assert total(report, "lose_pointers", "live_blocks") == 10
    assert any("a bug of its own" in warning for warning in report["warnings"])
    assert report["processes"][0]["restored"]


def test_a_report_job_that_hangs_is_ended(start, spy):
    env = {"HEAPSPY_FAULT": "job.started:1:hang", "HEAPSPY_PATIENCE": "0.3"}
    watch = spy(start("holdings"), env=env)
    watch.signal(signal.SIGUSR1)
    assert watch.await_message("heapspy: nothing was saved: a child of heapspy did not answer")
    watch.signal(signal.SIGUSR1)
    assert watch.await_message("heapspy: hanging")
    assert watch.finish()["processes"][0]["restored"]


def test_a_watcher_that_never_attaches_is_ended(start):
    env = {"HEAPSPY_FAULT": "watcher.started:1:hang", "HEAPSPY_PATIENCE": "0.3"}
    target = start("idle")
    for words in (["--pid", target.pid, "--follow-children"], ["run", "--", TARGETS / "idle"]):
        result = heapspy(*words, env=env, input="")
        assert result.returncode == 3 and "did not answer in time" in result.stderr
    assert target.ask("hello") == "ok"
