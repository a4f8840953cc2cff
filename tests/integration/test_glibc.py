"""glibc's heap is walked exactly, on the system's release and on the newest ones."""

import subprocess
from pathlib import Path

import pytest

from support import busy_heaps, cores
from support.glibcs import GLIBCS
from support.machine import PAGE
from support.processes import TARGETS, heapspy
from support.reports import sites_under

pytestmark = [pytest.mark.tools, pytest.mark.parametrize("glibc", GLIBCS)]

MIB = 1 << 20
STOPPED = ["--scan-stopped", "--max-pause", 30]
ALIGNMENTS = [0, 32, 64, 256, PAGE, 4 * PAGE, 2 * MIB, 16 * MIB]


@pytest.fixture
def launch(start, glibc):
    def run(name, *arguments, tunables="", **options):
        env = {"GLIBC_TUNABLES": tunables}
        return start(name, *arguments, prefix=GLIBCS[glibc], env=env, **options)

    return run


def scan(*what):
    totals = busy_heaps.run("scan", "--no-holders", *what)["processes"][0]["scan"]
    assert totals["whole_heap"] and totals["unchecked_blocks"] == 0
    return totals


def both_scans(target):
    return [scan("--pid", target.pid), scan("--pid", target.pid, *STOPPED)]


def check_large_blocks(totals, held, held_bytes, lost):
    # Before 2.42, the first allocation also makes the thread's cache.
    assert totals["lost_blocks"] == lost and totals["in_use_blocks"] - held - lost in (0, 1)
    assert 0 <= totals["in_use_bytes"] - totals["lost_bytes"] - held_bytes < 1024


@pytest.mark.parametrize("tunables", ["", "glibc.malloc.perturb=165"], ids=["plain", "perturbed"])
def test_mapped_blocks_however_they_are_aligned_and_resized(launch, tunables):
    target = launch("large_blocks", tunables=tunables)
    target.ask("lose 3")
    for alignment in ALIGNMENTS:
        answer = target.numbers(f"make {alignment} {2 * MIB}")
    check_large_blocks(scan("--pid", target.pid), *answer, lost=3)
    # From 2.43, each mremap puts 16 bytes of error into glibc's total. These come to several pages.
    for command in (f"resize {20 * MIB} 50", f"resize {MIB // 4} 1"):
        answer = target.numbers(command)
        for totals in both_scans(target):
            check_large_blocks(totals, *answer, lost=3)


def test_a_lone_aligned_block_that_has_shrunk(launch):
    target = launch("large_blocks")
    target.ask(f"make 64 {40 * MIB}")
    answer = target.numbers(f"resize {MIB} 1")
    for totals in both_scans(target):
        check_large_blocks(totals, *answer, lost=0)


def test_resized_blocks_in_a_core(launch, tmp_path):
    if reason := cores.why_no_kernel_cores():
        pytest.skip(reason)
    target = launch("large_blocks", cwd=tmp_path, preexec_fn=cores.allow_core)
    for command in ("lose 3", f"make 64 {MIB}", f"make {2 * MIB} {MIB}", f"make 0 {MIB}"):
        target.ask(command)
    answer = target.numbers(f"resize {8 * MIB} 2")
    check_large_blocks(scan("--core", cores.kernel_core(target, tmp_path)), *answer, lost=3)


def test_large_blocks_in_a_threads_cache_are_free(launch):
    target = launch("large_blocks", tunables=f"glibc.malloc.tcache_max={MIB}")
    target.ask("cache 5")
    for totals in both_scans(target):
        assert (totals["in_use_blocks"], totals["lost_blocks"]) == (1, 0)


@pytest.mark.parametrize("tunables", ["", "glibc.malloc.tcache_max=100000"], ids=["", "large bins"])
def test_the_blocks_of_several_threads(launch, tunables):
    """They are one chain, so nothing is lost only if no live block is taken for free."""
    target = launch("mixed_heap", 60_000, tunables=tunables)
    live, _ = target.numbers("list")
    held = scan("--pid", target.pid)
    # Each of the four threads has a cache, and a table of its thread-local data.
    assert held["lost_blocks"] == 0 and 0 <= held["in_use_blocks"] - live <= 8
    target.ask("forget")
    forgotten = scan("--pid", target.pid, *STOPPED)
    assert forgotten["in_use_blocks"] == held["in_use_blocks"]
    assert 0.999 * live <= forgotten["lost_blocks"] <= live


@pytest.mark.parametrize(
    "arguments, status",
    [(["nothing"], 0), (["free", 8], 0), (["lose", 8], 1), (["lose", MIB], 1)],
    ids=str,
)
def test_the_gate(glibc, arguments, status):
    command = [*GLIBCS[glibc], TARGETS / "one_block", *arguments]
    result = heapspy("run", "--fail-on", "lost", "--", *command, stdin=subprocess.DEVNULL)
    assert result.returncode == status, result.stderr


@pytest.mark.parametrize("last, status", [("lose 0", 0), ("lose 1", 1)])
def test_the_gate_after_a_large_realloc(glibc, last, status):
    commands = (f"make 0 {MIB}", f"make 64 {MIB}", f"resize {8 * MIB} 1", last)
    result = heapspy(
        *("run", "--fail-on", "lost", "--", *GLIBCS[glibc], TARGETS / "large_blocks"),
        input="".join(command + "\n" for command in commands),
    )
    assert result.returncode == status and result.stdout.count("done") == 4, result.stderr


def test_the_search_for_arenas_touches_no_unused_page(launch):
    """The reservation lies just below the libraries, where a false arena's heap would start."""
    target = launch("reserver", 8)

    def page_tables():
        status = Path(f"/proc/{target.pid}/status").read_text().splitlines()
        return [line for line in status if line.startswith("VmPTE")]

    before = page_tables()
    assert scan("--pid", target.pid)["lost_blocks"] >= 9 and page_tables() == before


def test_a_watch_names_what_is_lost(launch, record, kind):
    report = record(launch("holdings"), "pointers 50", "cached 2", options=["--breakpoints", kind])
    [process] = report["processes"]
    assert process["allocator"] == "glibc" and process["scan"]["whole_heap"]
    [losing] = sites_under(report, "lose_pointers")
    assert losing["live_blocks"] == 50 and 48 <= process["scan"]["lost_blocks"] <= 50
