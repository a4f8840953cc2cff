"""Programs that do unusual things come to no harm."""

import os

import pytest

from support import inspection
from support.control_groups import Cgroup
from support.processes import TARGETS, heapspy, wait_until
from support.reports import sites_under, total

POOL = ["--alloc", "fiber_pool_get:1", "--free", "fiber_pool_put:1"]
MANY_HOOKS = {"LD_PRELOAD": "libjemalloc.so.2:libmimalloc.so"}
pytestmark = pytest.mark.jumps


@pytest.mark.parametrize("quirks, env", [([], MANY_HOOKS), (["far"], {})])
@pytest.mark.tools
def test_islands_that_the_kernel_merges(start, spy, quirks, env):
    target = start("quirky", *quirks, env=env)
    before = inspection.everything(target.pid)
    watch = spy(target)
    islands = [each for each in inspection.stub_mappings(target.pid) if "x" in each.permissions]
    assert max(each.end - each.start for each in islands) > 64 << 10
    assert watch.finish()["processes"][0]["restored"] and target.ask("allocate") == "ok"
    assert inspection.everything(target.pid) == before


def test_nothing_is_unmapped_if_an_island_cannot_be_read(start, spy):
    target = start("quirky")
    watch = spy(target)
    mapped = inspection.stub_mappings(target.pid)
    [island] = [each for each in mapped if "x" in each.permissions]
    inspection.write_memory(target.pid, island.start, b"scribble")
    assert not watch.finish()["processes"][0]["restored"]
    assert inspection.stub_mappings(target.pid) == mapped and target.ask("allocate") == "ok"
    inspection.write_memory(target.pid, island.start, b"heapspyI")
    assert heapspy("clean", "--pid", target.pid).returncode == 0
    assert inspection.stub_mappings(target.pid) == [] and target.ask("allocate") == "ok"


@pytest.mark.x86
def test_nothing_is_unmapped_under_a_debuggers_breakpoint(start, spy):
    target = start("quirky")
    watch = spy(target)
    [island] = [each for each in inspection.stub_mappings(target.pid) if "x" in each.permissions]
    first_patch = int.from_bytes(inspection.read_memory(target.pid, island)[24:32], "little")
    inspection.write_memory(target.pid, first_patch, b"\xcc")
    assert not watch.finish()["processes"][0]["restored"]
    inspection.write_memory(target.pid, first_patch, b"\xe9")
    assert island in inspection.stub_mappings(target.pid) and target.ask("allocate") == "ok"


def test_guard_pages_inside_the_main_stack(start, record):
    report = record(start("quirky"), "guard 20")
    assert total(report, "on_guarded_fiber", "allocated_blocks") == 20


def test_guard_pages_inside_a_threads_stack(start, spy):
    target = start("quirky", "guarded")
    watch = spy(target)
    assert target.ask("check") == "ok"
    assert sites_under(watch.finish(), "on_guarded_fiber") and target.ask("check") == "ok"


@pytest.mark.parametrize("options", [["--exact"], ["--sample-interval", "1GiB"]])
@pytest.mark.x86
def test_a_private_allocator_is_called_from_the_top_of_a_stack(start, spy, options):
    target = start("quirky")
    watch = spy(target, *POOL, *options)
    assert [target.ask("edge") for _ in range(3)] == ["ok"] * 3
    assert total(watch.finish(), "fiber_pool_get", "allocated_blocks") == 3 * (len(options) == 1)


@pytest.mark.parametrize("options", [["--exact"], ["--sample-interval", "1GiB"]])
@pytest.mark.long
def test_a_fiber_that_is_parked_inside_the_allocator(start, spy, options):
    target = start("quirky", "yielding")
    code = inspection.code(target.pid)
    watch = spy(target, *POOL, *options)
    target.ask("check")
    target.ask("empty 1")
    assert not watch.finish()["processes"][0]["restored"]
    left = inspection.stub_mappings(target.pid)
    assert not spy(target, *POOL, "-d", 0.01).report()["processes"][0]["restored"]
    assert inspection.stub_mappings(target.pid) == left and target.ask("empty 0") == "ok"
    assert heapspy("clean", "--pid", target.pid).returncode == 0
    assert inspection.code(target.pid) == code and target.ask("check") == "ok"


@pytest.mark.tools
def test_kernel_threads_are_left_alone(start, spy, kind):
    target = start("quirky", "io_uring")
    workers = set(inspection.threads(target.pid)) - {target.pid}
    if not workers:
        pytest.skip("this kernel has no io_uring")
    before = inspection.everything(target.pid)
    watch = spy(target, "--breakpoints", kind)
    assert [inspection.status(tid)["TracerPid"] for tid in workers] == ["0"]
    assert target.ask("allocate") == "ok"
    report = watch.finish()
    assert report["processes"][0]["restored"] and report["watch"]["samples"] == 1
    assert inspection.everything(target.pid) == before


def test_a_partly_done_receive_is_waited_for(start, spy):
    target = start("quirky")
    watch = spy(target, "--scan", "never")
    assert target.ask("receive") == "half"
    wait_until(lambda: inspection.status(target.pid)["State"].startswith("S"), "it blocks")
    target.tell("")
    watch.finish()
    assert target.answer() == "received 8"


@pytest.mark.x86
def test_syscall_user_dispatch_is_refused(start, spy):
    target = start("quirky")
    if target.ask("dispatch") != "ok" or tuple(map(int, os.uname().release.split(".")[:2])) < (
        6,
        4,
    ):
        pytest.skip("this kernel does not show it")
    for command in (["-d", 0.01], ["doctor"]):
        result = heapspy(*command, "--pid", target.pid)
        assert result.returncode == 3 and "Syscall User Dispatch" in result.stderr
    assert target.ask("allocate") == "ok" and inspection.stub_mappings(target.pid) == []


@pytest.mark.tools
def test_locked_memory_is_named_as_the_cause(start):
    limited = ["prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"]
    target = start("quirky", "locked", prefix=limited if os.geteuid() == 0 else limited[:2])
    before = inspection.everything(target.pid)
    result = heapspy("--pid", target.pid, "-d", 0.01)
    assert result.returncode == 3 and "mlockall" in result.stderr and "--memlock" in result.stderr
    assert inspection.everything(target.pid) == before and target.ask("allocate") == "ok"


@pytest.mark.parametrize("version", [1, 2])
def test_a_frozen_cgroup_is_named_as_the_cause(start, keep, version):
    group = Cgroup.create("freezer", version)
    if group is None:
        pytest.skip("no such cgroup can be made here")
    keep(group)
    target = start("quirky", prefix=group.prefix)
    with group.frozen():
        result = heapspy("--pid", target.pid, "-d", 0.01)
    assert result.returncode == 3 and "frozen cgroup" in result.stderr
    assert target.ask("allocate") == "ok"


@pytest.mark.parametrize("prefix", [[], [TARGETS / "sandbox", "kill", 169]])
@pytest.mark.x86
def test_an_attach_and_a_detach_take_one_pause_each(start, spy, prefix):
    target = start("steady_load", "leak", prefix=prefix)
    options = ["-d", 0.05, "--trust-seccomp"]
    watch = spy(target, *options, "--scan", "never", env={"HEAPSPY_FAULT": "list"})
    watch.report()
    assert sum("pause.stopped" in line for line in watch.messages) == 2
