"""A process is scanned while it runs: it comes to no harm, and no held block is called lost."""

import json
import signal
from pathlib import Path

import pytest

from support import busy_heaps, inspection
from support.machine import WORD
from support.processes import heapspy
from support.reports import sites_under

pytestmark = pytest.mark.tools


@pytest.mark.parametrize(
    "way",
    [
        ("table", 100_000, "main"),
        ("ring", 20_000, "main"),
        ("moves", 5_000),
        ("handover", 1),
        ("bursts", 20_000),
        ("bursts", 20_000, "main"),
    ],
    ids=str,
)
@pytest.mark.long
def test_a_restless_heap_gives_its_true_losses_and_no_others(way):
    with busy_heaps.restless(*way) as scan:
        scores = [scan() for _ in range(3)]
    assert [score.false_blocks for score in scores] == [0, 0, 0]
    assert min(score.found for score in scores) >= 0.99


def test_a_pointer_that_hops_over_pages_that_never_seem_to_change_holds_its_block():
    with busy_heaps.restless("timers", 2_000_000) as scan:
        scores = [scan() for _ in range(8)]
    assert [score.false_blocks for score in scores] == [0] * 8
    assert min(score.found for score in scores) >= 0.99


def test_stale_words_in_free_memory_hide_no_more_than_they_do_in_a_stopped_scan():
    with busy_heaps.restless("text", 5_000, "main") as scan:
        scores = [scan() for _ in range(4)]
    assert [(score.false_blocks, score.unchecked) for score in scores] == [(0, 0)] * 4
    assert min(score.found for score in scores) >= 0.99


def test_stale_pointers_that_come_into_use_cast_no_doubt_on_other_blocks():
    with busy_heaps.restless("records", 500_000, "main") as scan:
        score = scan()
    assert (score.false_blocks, score.unchecked) == (0, 0) and score.found >= 0.79


@pytest.mark.parametrize("name", ["redis", "nginx", "python3"])
@pytest.mark.needs("servers")
def test_a_server_under_load_gives_its_true_losses_and_no_others(name):
    with busy_heaps.under_load(name) as scan:
        score = scan()
    assert score.false_blocks == 0 and score.found >= 0.99


@pytest.mark.parametrize("library", ["", "libjemalloc.so.2"])
def test_a_sample_that_is_freed_during_the_scan_is_not_lost(start, spy, library):
    target = start("restless", "ring", 20_000, env={"LD_PRELOAD": library})
    report = spy(target, "-d", 0.5, "--sample-interval", 4096).report()
    assert report["watch"]["samples"] > 1000 and "scan" in report["processes"][0]
    assert [site for site in report["sites"] if site.get("lost_bytes")] == []


@pytest.mark.long
def test_a_process_near_its_limit_is_scanned_and_lives(start, limit_memory):
    target = start("restless", "rewrite", 150 * 256, prefix=limit_memory(175 << 20))
    for _ in range(2):
        score = busy_heaps.scan(target.pid, 5000, {})
        assert score.false_blocks == 0 and score.found >= 0.99
    assert target.ask("there") == "alive" and inspection.children(target.pid) == []


def test_heapspy_gives_up_before_it_reaches_a_limit_that_they_share(start, limit_memory):
    inside = limit_memory(350 << 20)
    target = start("large_heap", "array", 2_800_000, prefix=inside)
    result = heapspy("scan", "--pid", target.pid, prefix=inside)
    assert result.returncode == 3 and "close to the memory limit" in result.stderr
    assert target.ask("there") == "done 1"


def memory(pid, file, name):
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(name + ":"))


def test_a_forked_workers_pages_stay_shared(start):
    [worker] = start("reserver", 1).numbers("fork")
    before = memory(worker, "smaps_rollup", "Private_Dirty")
    scan = busy_heaps.run("scan", "--pid", worker)["processes"][0]["scan"]
    assert scan["in_use_bytes"] > 63 << 20
    assert memory(worker, "smaps_rollup", "Private_Dirty") <= before + 65536


@pytest.mark.skipif(WORD < 8, reason="needs a 64-bit address space")
@pytest.mark.parametrize("options", [[], ["--scan-stopped"]], ids=str)
def test_only_the_resident_pages_of_a_reservation_are_read(start, options):
    target = start("reserver", 60_000)
    before = [memory(target.pid, "status", name) for name in ("VmPTE", "RssAnon")]
    lost = busy_heaps.lost_by_size(busy_heaps.run("scan", "--pid", target.pid, *options))
    assert lost.keys() == {busy_heaps.LOST_SIZE} and lost[busy_heaps.LOST_SIZE] >= 9
    assert [memory(target.pid, "status", name) for name in ("VmPTE", "RssAnon")] == before


def test_a_sanitized_program_is_scanned(start, build):
    target = start(build("idle.cpp", "g++", "-std=c++20", "-fsanitize=address"))
    report = busy_heaps.run("scan", "--pid", target.pid)
    assert report["processes"][0]["diagnosis"] == "undecided" and target.is_running()


def test_a_scan_needs_no_system_call_in_the_process(start):
    target = start("holdings")
    target.ask("pointers 10")
    result = heapspy("scan", "--pid", target.pid, "--json", "-", env={"HEAPSPY_FAULT": "list"})
    assert json.loads(result.stdout)["processes"][0]["scan"]["lost_blocks"] == 10
    points = {line.split()[3].split(":")[0].split(".")[0] for line in result.stderr.splitlines()}
    assert points == {"pause", "scan"}


@pytest.mark.jumps
def test_a_watch_makes_four_pauses_at_most(start, spy):
    target = start("holdings")
    watch = spy(target, env={"HEAPSPY_FAULT": "list"})
    target.ask("pointers 100")
    assert sites_under(watch.finish(), "lose_pointers")[0]["verdict"] == "lost"
    assert 0 < sum("pause.stopped" in message for message in watch.messages) <= 4


def test_ctrl_c_gives_up_on_the_scan_and_keeps_the_report(start, spy):
    watch = spy(start("large_heap", "graph", 2_000_000), "-d", 0.1)
    assert watch.await_message("heapspy: scanning")
    watch.signal(signal.SIGINT)
    report = watch.report()
    assert "scan" not in report["processes"][0] and "interrupted" in report["warnings"][0]
    assert report["processes"][0]["restored"]
