"""Each allocator's heap is walked exactly, at rest and under load, or is refused by name."""

import os
import subprocess
from unittest import mock

import pytest

from support import allocators, busy_heaps, servers
from support.groups import need_other_version
from support.processes import TARGETS, heapspy
from support.pythons import PYTHONS, other_python
from support.reports import sites_under

pytestmark = pytest.mark.tools

on_each_allocator = pytest.mark.parametrize(
    "allocator", allocators.OTHERS, ids=lambda allocator: allocator.label
)
STOPPED = ["--scan-stopped", "--max-pause", 30]


def scan(target, *options):
    report = busy_heaps.run("scan", "--pid", target.pid, *options)
    return report, report["processes"][0]["scan"]


def check_against_its_list(target, name):
    """The blocks are one chain, so nothing is lost only if no live block is taken for free."""
    live, _ = target.numbers("list")
    report, held = scan(target)
    assert report["processes"][0]["allocator"] == name and held["whole_heap"]
    assert held["lost_blocks"] == 0 and 0 <= held["in_use_blocks"] - live < live / 10_000
    target.ask("forget")
    _, forgotten = scan(target, *STOPPED)
    assert forgotten["in_use_blocks"] == held["in_use_blocks"]
    assert 0.999 * live <= forgotten["lost_blocks"] <= live


@pytest.mark.x86
@on_each_allocator
def test_the_blocks_are_those_that_the_program_has(start, allocator):
    target = start("mixed_heap", 250_000, env=allocator.env)
    check_against_its_list(target, allocator.name)


@pytest.mark.x86
@pytest.mark.parametrize(
    "name, recipe",
    [
        ("jemalloc", ["gcc", "-l:libjemalloc_pic.a", "-lstdc++", "-lm"]),
        ("tcmalloc", ["gcc", "-static-pie", "-l:libtcmalloc_minimal.a", "-lstdc++", "-lm"]),
        ("musl", ["musl-gcc"]),
        ("musl", ["musl-gcc", "-static"]),
    ],
    ids=["jemalloc", "tcmalloc", "musl", "static musl"],
)
def test_a_stripped_program_with_its_allocator_linked_in(start, build, name, recipe):
    target = start(build("mixed_heap.c", *recipe, "-s"), 250_000)
    check_against_its_list(target, name)


@pytest.mark.parametrize(
    "obstacle, tunables", [("sbrk", ""), ("wall", ""), ("", "glibc.malloc.hugetlb=2")]
)
def test_a_main_arena_in_pieces(start, obstacle, tunables):
    target = start("mixed_heap", 250_000, obstacle, env={"GLIBC_TUNABLES": tunables})
    check_against_its_list(target, "glibc")


@pytest.mark.x86
@on_each_allocator
def test_types_holders_and_older_losses(start, record, allocator):
    target = start("holdings", env=allocator.env)
    for command in ("pointers 300", "lost-objects 30", "cached 2", "packed 100", "interior 100"):
        target.ask(command)
    report = record(target, "pointers 20", "objects 100")
    groups = report["processes"][0]["scan"]["lost_groups"]
    lost = {group.get("type"): group["blocks"] for group in groups}
    assert len(groups) <= 2
    assert 318 <= lost[None] <= 320 and 28 <= lost["Session"] <= 30
    [holding] = sites_under(report, "hold_objects")
    assert holding["held_by"] == ["g_objects", f"Session of {allocator.sizes_for(112)[0]} B"]
    [losing] = sites_under(report, "lose_pointers")
    assert 298 <= losing["older_lost_blocks"] <= 300


@pytest.mark.x86
@on_each_allocator
@pytest.mark.parametrize("way", [("table", 20_000), ("ring", 20_000), ("bursts", 20_000)], ids=str)
@pytest.mark.long
def test_a_restless_heap_gives_its_true_losses_and_no_others(allocator, way):
    with busy_heaps.restless(*way, allocator=allocator) as scan_once:
        score = scan_once()
    assert score.false_blocks == 0 and score.found >= 0.99


@pytest.mark.x86
@on_each_allocator
def test_a_heap_that_is_stopped_in_use_gives_no_false_loss(start, allocator):
    target = start("workload", 3, 1, env=allocator.env)
    target.tell("work 100000000000")
    lost = [scan(target, *STOPPED)[1]["lost_blocks"] for _ in range(5)]
    assert max(lost) == 0


@pytest.mark.x86
def test_several_heaps_at_once(start, build):
    libraries = ["-lc", "-ljemalloc", "-lmimalloc", "-ltcmalloc_minimal"]
    target = start(build("several_heaps.c", "gcc", *libraries), env={"TCMALLOC_SKIP_SBRK": "1"})
    report, totals = scan(target)
    lost = busy_heaps.lost_by_size(report)
    assert totals["whole_heap"] and lost.keys() == {200, 320, 640, 1024}
    assert all(98 <= lost[size] <= 100 for size in (200, 320, 640, 1024))


def gate(*command, options=(), **how):
    how = how or {"stdin": subprocess.DEVNULL}
    return heapspy("run", *options, "--fail-on", "lost", "--", *command, **how).returncode


@pytest.mark.x86
@pytest.mark.parametrize(
    "allocator", [allocators.GLIBC, *allocators.OTHERS], ids=lambda allocator: allocator.label
)
def test_the_gate_fails_on_the_programs_own_loss_alone(allocator):
    """tcmalloc 2.10 drops a block of the same size as it starts."""
    preload = ["env", f"LD_PRELOAD={allocator.preload}"]
    assert gate(*preload, TARGETS / "one_block", "nothing") == 0
    for program, options in [("one_block", []), ("one_new", ["--exact"])]:
        command = [*preload, TARGETS / program]
        assert [gate(*command, way, 8, options=options) for way in ("free", "lose")] == [0, 1]


@pytest.mark.x86
@pytest.mark.parametrize("name", ["glibc", "jemalloc", "tcmalloc", "mimalloc"])
def test_a_heap_that_the_program_has_not_used_is_checked(start, name):
    [allocator], _ = allocators.among([name])
    report, totals = scan(start("one_block", "nothing", env=allocator.env))
    assert report["processes"][0]["allocator"] == name
    assert totals["whole_heap"] and totals["lost_blocks"] == 0


@pytest.mark.x86
def test_an_interpreter_that_has_freed_every_object_is_checked():
    assert gate(other_python("3.14"), "-c", "pass") == 0


@pytest.mark.x86
def test_a_copy_of_an_allocator_counts_once_it_is_used(start):
    target = start("spare_allocator")

    def seen():
        report = busy_heaps.run("scan", "--pid", target.pid)
        status = heapspy("scan", "--pid", target.pid, "--fail-on", "lost").returncode
        name = report["processes"][0]["allocator"]
        assert f"functions of {name}." in heapspy("doctor", "--pid", target.pid).stdout
        return name, "heap-not-found" in [notice["kind"] for notice in report["notices"]], status

    assert seen() == ("glibc", False, 0)
    target.ask("use")
    assert seen() == ("mimalloc", True, 3)
    program = TARGETS / "spare_allocator"
    assert (gate(program), gate(program, input="use\n")) == (0, 3)


@pytest.mark.x86
@pytest.mark.parametrize("name", sorted(PYTHONS.keys() & {"3.13", "3.14", "3.15"}))
def test_pythons_mimalloc_and_tracer_are_reported_as_they_are(start, name):
    idle = [PYTHONS[name], "-c", "print('ready', flush=True); input()"]
    for setting, allocator in [("pymalloc", "glibc"), ("mimalloc", "mimalloc")]:
        report, totals = scan(start(*idle, env={"PYTHONMALLOC": setting}), "--no-holders")
        assert report["processes"][0]["allocator"] == allocator and totals["whole_heap"]
    assert "reuses tuples" not in heapspy("doctor", "--pid", start(*idle).pid).stdout
    tracing = start(*idle, env={"PYTHONTRACEMALLOC": "1"})
    assert "was not free" in heapspy("doctor", "--pid", tracing.pid).stdout


def test_an_unknown_layout_is_refused_by_name_and_its_samples_are_checked(start, record):
    unusual = {**allocators.JEMALLOC.env, "MALLOC_CONF": "slab_sizes:1-4096:17"}
    target = start("holdings", env=unusual)
    report = record(target, "pointers 2000", "list 3000", "cached 2")
    assert [finding["function"] for finding in report["findings"]] == ["lose_pointers"]
    assert sum(site.get("lost_bytes", 0) for site in report["sites"][1:]) == 0
    alone = busy_heaps.run("scan", "--pid", target.pid)
    assert "scan" not in alone["processes"][0]
    for notice in (report["notices"][0], alone["notices"][0]):
        assert notice["kind"] == "heap-not-found" and "jemalloc" in notice["message"]


@pytest.mark.x86
@pytest.mark.parametrize(
    "name, remedy",
    [
        ("jemalloc", "dirty_decay_ms"),
        ("tcmalloc", "TCMALLOC_RELEASE_RATE"),
        ("mimalloc", "mi_collect"),
        ("musl", "long-lived blocks"),
    ],
)
def test_free_memory_is_counted_and_has_its_own_remedy(start, name, remedy):
    [allocator], _ = allocators.among([name])
    target = start("mixed_heap", 100_000, env=allocator.env)
    before = scan(target)[1]
    target.ask("thin")
    after = scan(target)[1]
    freed = before["in_use_bytes"] - after["in_use_bytes"]
    assert freed > 10 << 20 and after["allocator_free_bytes"] > freed / 2
    text = " ".join(heapspy("scan", "--pid", target.pid).stdout.split())
    assert "Fragmentation" in text and remedy in text and "malloc_trim" not in text


@pytest.mark.x86
def test_a_segment_that_mimalloc_has_released_is_free_memory(start):
    source = "[b'x' * size for size in [5000] * 20000]; print('ready', flush=True); input()"
    env = {"LD_PRELOAD": "libmimalloc.so", "MIMALLOC_DECOMMIT_DELAY": "60000"}
    _, totals = scan(start("/usr/bin/python3", "-c", source, env=env))
    assert totals["whole_heap"] and totals["in_use_bytes"] < 10 << 20


@pytest.mark.x86
@pytest.mark.parametrize("build_of_redis", ["with jemalloc as a library", "with its own copy"])
@pytest.mark.needs("servers")
def test_redis_agrees_on_its_bytes_in_use(keep, build_of_redis):
    path = os.environ["PATH"]
    if build_of_redis == "with its own copy":
        path = f"{need_other_version(allocators.NEWER)}/bin:{path}"
    with mock.patch.dict(os.environ, PATH=path):
        server = keep(servers.Redis())
    fill = ["-p", str(server.port), *"-h 127.0.0.1 -t set -n 400000 -r 9999999 -d 90 -P 99".split()]
    subprocess.run(["redis-benchmark", *fill], stdout=subprocess.DEVNULL, check=True, timeout=60)

    def own_figure():
        answer = servers.exchange(server.port, b"INFO memory\r\n").decode()
        return int(answer.split("used_memory:")[1].split()[0])

    # It goes on rehashing for a while, and then frees the old table.
    for _ in range(20):
        own, (_, totals) = own_figure(), scan(server)
        if abs(own_figure() - own) < 65536:
            break
    # Its figure leaves out the 0.3 MB that Lua and the libraries have.
    assert own > 20 << 20 and totals["in_use_bytes"] == pytest.approx(own, rel=0.01)
    assert totals["whole_heap"] and totals["lost_bytes"] < 4096
