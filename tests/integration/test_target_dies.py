"""When a signal ends the target, the report names it, and says whether heapspy was the cause."""

import json
import os
import signal

import pytest

from support import inspection
from support.processes import heapspy, wait_until


def text_of(report):
    return " ".join(heapspy("report", "-", input=json.dumps(report)).stdout.split())


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL])
def test_the_signal_is_named(start, spy, kind, number):
    target = start("holdings", prefix=["prlimit", "--core=0"])
    watch = spy(target, "--breakpoints", kind)
    target.ask("list 10")
    target.signal(number)
    report = watch.report()
    death = report["processes"][0]["death"]
    assert (death["signal"], death["in_stub"]) == (number, False)
    assert number.name in text_of(report) and "stub" not in text_of(report)


def test_a_death_just_after_the_detach_is_named_too(start, spy):
    target = start("holdings", prefix=["prlimit", "--core=0"])
    watch = spy(target, "-d", 0.1, env={"HEAPSPY_FAULT": f"report:1:{signal.SIGSTOP.value}"})
    wait_until(lambda: inspection.is_stopped(watch.pid), "heapspy has detached")
    target.signal(signal.SIGSEGV)
    wait_until(lambda: inspection.status(target.pid)["State"].startswith("Z"), "it has died")
    watch.signal(signal.SIGCONT)
    process = watch.report()["processes"][0]
    assert (process["end"], process["death"]["name"]) == ("detached", "SIGSEGV")


def test_an_ordinary_exit_is_no_death(start, spy):
    watch = spy(target := start("holdings"))
    assert target.finish() == 0 and "death" not in watch.report()["processes"][0]


@pytest.mark.x86
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can add a filter without prctl")
def test_a_death_in_the_stub_is_owned_up_to(start, spy):
    target = start("sandbox", prefix=["prlimit", "--core=0"])
    watch = spy(target, "--exact")
    watch.signal(signal.SIGSTOP)  # Or it might see the new filter in time.
    target.tell("sneak 310")
    assert target.wait() == -signal.SIGSYS
    watch.signal(signal.SIGCONT)
    report = watch.report()
    assert report["processes"][0]["death"]["in_stub"] and "heapspy's stub" in text_of(report)
