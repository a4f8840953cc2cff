"""The scan has a thread of its own. scripts/test-races runs these under ThreadSanitizer."""

import contextlib
import ctypes
import os
import signal
from pathlib import Path

import pytest

from support import inspection
from support.processes import TARGETS, wait_until
from support.pythons import PYTHONS, SCRIPTS
from support.reports import sites_under

pytestmark = [pytest.mark.tools, pytest.mark.x86]


@contextlib.contextmanager
def scan_thread_held(watch):
    """For a heapspy that stops itself. Its main thread goes on meanwhile."""
    seize, detach, any_thread = 0x4206, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    wait_until(lambda: inspection.status(watch.pid)["State"][0] == "T", "heapspy stops")
    newest = int(os.listdir(f"/proc/{watch.pid}/task")[-1])
    assert newest != watch.pid and ptrace(seize, newest, 0, 0) == 0
    os.waitpid(newest, any_thread)
    watch.signal(signal.SIGCONT)
    try:
        yield
    finally:
        assert ptrace(detach, newest, 0, 0) == 0


def test_a_library_is_loaded_during_the_search_for_holders(start, spy):
    target = start(PYTHONS["debian"], "-S", SCRIPTS / "objects_main.py")
    target.ask("import ctypes; KEPT = [bytes(2000) for _ in range(1000)]")
    library = TARGETS / "libplugin_a.so"
    watch = spy(target, "-d", 0.1, env={"HEAPSPY_FAULT": f"scan.containers:1:{signal.SIGSTOP:d}"})
    with scan_thread_held(watch):
        target.ask(f"len(KEPT), ctypes.CDLL({str(library)!r})")
        maps = Path(f"/proc/{watch.pid}/maps")
        wait_until(lambda: library.name in maps.read_text(), "heapspy has opened the library")
    (process,) = watch.report()["processes"]
    assert process["restored"] and process["scan"]["holders"][0]["entries"] == 1000


@pytest.mark.parametrize("options", [(), ("--scan-stopped", "--max-pause", "600s")], ids=str)
def test_helpers_share_a_scan(start, scan, options):
    found = scan(start("ordinary_heap", "sorted", 30_000, 20), "--jobs", 3, *options)
    assert found["lost_blocks"] == 20 and found["holders"][0]["entries"] == 30_000


@pytest.mark.parametrize(
    "kind, options", [("jump", []), ("trap", ["--scan-stopped", "--max-pause", "60s"])], ids=str
)
def test_scans_go_on_beside_the_events_of_a_watch(start, spy, kind, options):
    target = start("holdings")
    watch = spy(target, "--exact", "--breakpoints", kind, "--scan-every", "0.2s", *options)
    for _ in range(2):
        target.ask("pointers 50")
        assert watch.await_message("heapspy: scanned")
    assert sites_under(watch.finish(), "lose_pointers")[0]["verdict"] == "lost"
