"""Code is changed and put back, whichever threads come and go.

From Linux 7.1, /proc/PID/mem writes to code only while the writer traces the thread whose file it
opened. scripts/test-forced-writes runs these tests on a kernel with that rule.
"""

import errno
import json
import signal

import pytest

from support import inspection
from support.launchers import GATE, PROGRAM
from support.libraries import LIBRARIES
from support.machine import IS_EMULATED, IS_X86
from support.processes import heapspy, wait_until
from support.reports import total


def live_threads(target):
    def is_live(tid):
        try:
            return inspection.status(tid)["State"][0] not in "ZX"
        except (FileNotFoundError, ProcessLookupError):
            return False

    return list(filter(is_live, inspection.threads(target.pid)))


def code(target):
    """A main thread that has exited shows no mappings, so any two states would look the same."""
    digests = inspection.code(live_threads(target)[0])
    assert digests
    return digests


def changed(original, now):
    """New mappings do not count: pthread_exit may load a library."""
    return [mapping.path for mapping, digest in original.items() if now.get(mapping) != digest]


def replace_thread(target, times):
    """The only thread of `family` starts another, and exits."""
    for _ in range(times):
        [old] = live_threads(target)
        assert target.ask("main-exits") == "ready"
        wait_until(lambda: old not in live_threads(target), "it has exited")


def finish_cleanly(watch):
    report = watch.finish()
    assert report["warnings"] == [] and report["processes"][0]["restored"]
    return report


def exits(*names):
    """How many threads exit before the watch and during it. The main thread is the first."""
    counts = {
        "none_exits": (0, 0),
        "main_exits_before": (1, 0),
        "main_exits_during": (0, 1),
        "its_heir_exits_during": (1, 1),
    }
    cases = [pytest.param(*counts[name], id=name) for name in names or counts]
    return pytest.mark.parametrize("before, during", cases)


@pytest.mark.skipif(not (IS_EMULATED and IS_X86), reason="only that kernel is known to refuse")
def test_the_kernel_refuses_to_force_an_untraced_write(start):
    target = start("family")
    program = next(iter(code(target)))
    with pytest.raises(OSError) as refusal:
        inspection.write_memory(target.pid, program.start, b"\0")
    assert refusal.value.errno == errno.EIO


@exits()
def test_a_watch_restores_the_code(start, spy, kind, before, during):
    target = start("family")
    replace_thread(target, before)
    original = code(target)
    watch = spy(target, "--exact", "--breakpoints", kind)
    assert changed(original, code(target))
    replace_thread(target, during)
    assert target.ask("spawn 1") == "done"
    assert total(finish_cleanly(watch), "in_parent", "live_blocks") == 1
    assert changed(original, code(target)) == []
    assert inspection.stub_mappings(live_threads(target)[0]) == []
    assert target.ask("spawn 1") == "done" and target.finish() == 0


def test_other_threads_exit_while_the_main_thread_stays(start, spy, kind):
    target = start("short_threads")
    original = code(target)
    watch = spy(target, "--exact", "--breakpoints", kind)
    assert target.ask("run 8") == "done"
    assert total(finish_cleanly(watch), "per_thread", "allocated_blocks") == 16
    assert code(target) == original
    assert target.ask("run 8") == "done" and target.finish() == 0


@exits("none_exits", "main_exits_during")
@pytest.mark.jumps
def test_clean_restores_the_code_after_a_kill(start, spy, before, during):
    target = start("family")
    replace_thread(target, before)
    original = code(target)
    with spy(target):
        replace_thread(target, during)
        [child] = target.numbers("child")
    assert changed(original, code(target))
    result = heapspy("clean", "--pid", target.pid)
    assert result.returncode == 0, result.stderr
    for task in (live_threads(target)[0], child):
        assert changed(original, inspection.code(task)) == []
        assert inspection.stub_mappings(task) == []
    assert target.ask("open-gate") == "allocated"
    assert target.ask("spawn 1") == "done" and target.finish() == 0


@exits("none_exits", "main_exits_before", "main_exits_during")
def test_with_traps_a_crash_restores_the_code(start, spy, before, during):
    target = start("family")
    replace_thread(target, before)
    original = code(target)
    watch = spy(target, "--breakpoints", "trap")
    replace_thread(target, during)
    assert target.ask("spawn 1") == "done"
    watch.signal(signal.SIGSEGV)
    assert watch.wait() == -signal.SIGSEGV
    assert target.ask("spawn 1") == "done"
    assert changed(original, code(target)) == []
    assert target.finish() == 0


def test_an_allocator_that_is_loaded_during_the_watch_is_restored(start, spy, kind):
    target, unwatched = (start("plugin_host", LIBRARIES["mimalloc"]) for _ in range(2))
    watch = spy(target, "--exact", "--breakpoints", kind)
    target.ask("allocate 1")
    unwatched.ask("allocate 1")
    assert total(finish_cleanly(watch), "from_late_allocator", "live_bytes") == 500
    assert sorted(code(target).values()) == sorted(code(unwatched).values())
    assert target.ask("allocate 1").startswith("at ") and target.finish() == 0


def test_children_are_handed_to_their_own_watchers(kind, tmp_path):
    output = tmp_path / "report.json"
    steps = ["children", 1, "fork", "leak"]
    result = heapspy(*GATE, "--breakpoints", kind, "--json", output, "--", PROGRAM, *steps)
    assert result.returncode == 1, result.stderr
    report = json.loads(output.read_text())
    assert [each["end"] for each in report["processes"]] == ["exited"] * 3
    assert [each["function"] for each in report["findings"]] == ["parse_header"]
    assert report["warnings"] == []
