"""What nothing points to is lost, what anything may point to is not, and the target is unharmed."""

import json
import signal
import subprocess

import pytest

from support import inspection, valgrind
from support.machine import PAGE, WORD, usable_size
from support.processes import FIXED_ADDRESSES, TARGETS, heapspy, wait_until
from support.reports import sites_under, total, verdicts

# What the blocks of tests/targets/holdings.cpp take up.
POINTER, SESSION, NODE = usable_size(200), usable_size(WORD + 100), usable_size(WORD + 48)
LARGE = (1 << 20) + PAGE - 2 * WORD

HELD = [
    "list",
    "objects",
    "interior",
    "tagged",
    "packed",
    "thread-local",
    "mapping",
    "shared",
    "unforked",
    "wiped",
    "epoll",
    "cached",
]


@pytest.fixture
def scan(validate):
    def run(target, *options, **how):
        result = heapspy("scan", "--pid", target.pid, "--json", "-", *options, **how)
        assert result.returncode == 0, result.stderr
        report = json.loads(result.stdout)
        validate(report)
        return report

    return run


def totals(report):
    return report["processes"][0]["scan"]


def groups(report):
    return {
        (group["size"], group.get("type")): group["blocks"]
        for group in totals(report)["lost_groups"]
    }


def test_dropped_blocks_are_lost_and_held_ones_never(start, record, kind):
    commands = [f"{way} 100" for way in ["pointers", "cycles", "records", *HELD] if way != "cached"]
    report = record(
        start("holdings"),
        *commands,
        "register 1",
        "stack 1",
        options=["--breakpoints", kind, "--scan", "always"],
    )
    for function in ("lose_pointers", "lose_cycles", "lose_records"):
        assert verdicts(report, function) == {"lost"}
    lost = sum(
        total(report, name, "live_blocks")
        for name in ("lose_pointers", "lose_cycles", "lose_records")
    )
    assert lost == 500 and lost - 3 <= totals(report)["lost_blocks"] <= lost
    assert (
        sum(site.get("lost_bytes", 0) for site in report["sites"] if site["verdict"] != "lost") == 0
    )
    assert {finding["function"] for finding in report["findings"]} == {
        "lose_pointers",
        "lose_cycles",
        "lose_records",
    }
    assert report["processes"][0]["diagnosis"] == "leak" and totals(report)["whole_heap"]

    def holder(function):
        return max(sites_under(report, function), key=lambda site: site["live_blocks"])["held_by"]

    assert holder("hold_objects") == ["g_objects", f"Session of {SESSION} B"]
    assert holder("hold_in_list")[0] == "g_sessions" and len(holder("hold_in_list")) == 2
    assert holder("hold_in_list")[1].startswith(f"heap block of {NODE} B (a chain of ")
    assert holder("hold_thread_local")[0].startswith("thread-local data of thread")
    assert holder("hold_on_stack")[0].startswith("stack of thread")
    assert holder("hold_in_register")[0].startswith("registers of thread")
    assert holder("hold_in_epoll")[0] == "an epoll registration"


def test_what_leaked_before_is_grouped_by_size_and_type(start, scan):
    target = start("holdings")
    for command in [
        "pointers 100",
        "lost-objects 30",
        "large 3",
        "ended-thread 1",
        *(f"{way} 50" for way in HELD),
    ]:
        target.ask(command)
    before = inspection.everything(target.pid)
    report = scan(target)
    assert groups(report) == {(POINTER, None): 101, (SESSION, "Session"): 30, (LARGE, None): 3}
    assert report["processes"][0]["diagnosis"] == "leak" and report["sites"] == []
    assert inspection.everything(target.pid) == before and inspection.children(target.pid) == []

    result = heapspy("scan", "--pid", target.pid, "--fail-on-leak")
    assert result.returncode == 1 and "have no stacks" in " ".join(result.stdout.split())
    assert "secret" not in result.stdout and b"secret".hex() not in json.dumps(report)
    assert "a secret" in heapspy("scan", "--pid", target.pid, "--show-contents").stdout


def test_cached_free_blocks_count_as_free(start, scan):
    target = start("holdings")
    target.ask("cached 1")
    before = totals(scan(target))
    target.ask("cached 5")
    assert totals(scan(target))["in_use_blocks"] == before["in_use_blocks"] < 5
    assert before["lost_blocks"] == 0 and before["allocator_free_bytes"] > 20000


def test_older_losses_are_shown_beside_their_site_and_set_no_headline(start, record):
    target = start("holdings")
    target.ask("pointers 300")
    quiet = record(target, "list 5")
    assert totals(quiet)["lost_blocks"] == 300 and quiet["processes"][0]["diagnosis"] != "leak"
    [site] = sites_under(record(target, "pointers 20"), "lose_pointers")
    assert (site["live_blocks"], site["older_lost_blocks"], site["older_lost_bytes"]) == (
        20,
        300,
        300 * POINTER,
    )


@pytest.mark.parametrize("recipe", [["-static"], ["-static", "-s"], ["-no-pie"]], ids=" ".join)
def test_other_builds(start, build, scan, recipe):
    # These heaps are at low addresses. At some of them, other numbers look like pointers.
    program = build("holdings.cpp", "g++", "-std=c++20", *recipe)
    target = start(program, prefix=FIXED_ADDRESSES)
    for command in ("pointers 100", "list 100", "lost-objects 10", "cached 2"):
        target.ask(command)
    assert groups(scan(target)) == {(200, None): 100, (120, "Session"): 10}


@pytest.mark.parametrize(
    "library", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so"]
)
@pytest.mark.tools
def test_other_allocators_have_their_heaps_checked(start, record, scan, library):
    target = start("holdings", env={"LD_PRELOAD": library})
    report = record(target, "pointers 2000", *(f"{way} 300" for way in HELD[:5]))
    assert [finding["function"] for finding in report["findings"]] == ["lose_pointers"]
    assert sum(site.get("lost_bytes", 0) for site in report["sites"][1:]) == 0
    assert totals(report)["whole_heap"] and report["warnings"] == []
    alone = scan(target)
    assert totals(alone)["whole_heap"] and 1990 <= max(groups(alone).values()) <= 2000


def test_a_corrupt_heap_gives_no_false_loss(start, record):
    report = record(start("holdings"), "list 100", "corrupt 1", "objects 100", "pointers 100")
    assert [finding["function"] for finding in report["findings"]] == ["lose_pointers"]
    assert not totals(report)["whole_heap"] and "corrupt" in report["warnings"][0]


@pytest.mark.parametrize("command", [["turmoil"], ["workload", 1, 1], ["workload", 6, 1]], ids=str)
@pytest.mark.long
def test_a_heap_caught_in_use_gives_no_false_loss(start, scan, command):
    target = start(*command)
    if command[0] == "workload":
        target.tell("work 100000000000")
    unchecked = {"lost_blocks": 0, "whole_heap": False}
    results = [scan(target)["processes"][0].get("scan", unchecked) for _ in range(25)]
    assert [result["lost_blocks"] for result in results] == [0] * 25
    assert sum(result["whole_heap"] for result in results) >= 20


def test_a_stopped_process_is_scanned_and_stays_stopped(start, scan):
    target = start("holdings")
    target.ask("pointers 10")
    target.signal(signal.SIGSTOP)
    wait_until(lambda: inspection.is_stopped(target.pid), "it has stopped")
    assert totals(scan(target))["lost_blocks"] == 10
    wait_until(lambda: inspection.is_stopped(target.pid), "it has stopped again")
    assert inspection.children(target.pid) == []


@pytest.mark.long
def test_a_scan_keeps_to_the_pause_that_it_is_allowed(start, record, kind):
    target = start("large_heap", "list", 1_000_000)
    stopped = ["--breakpoints", kind, "--scan-stopped"]
    report = record(target, "go", options=stopped)
    assert "scan" not in report["processes"][0] and "--max-pause" in report["warnings"][0]
    assert "scan" not in record(target, "go", options=["--scan", "never"])["processes"][0]
    for options in (["--scan-stopped", "--max-pause", "0.1"], ["--max-pause", "0.01ms"]):
        refused = heapspy("scan", "--pid", target.pid, *options)
        assert refused.returncode == 3 and "--max-pause" in refused.stderr
    forced = totals(record(target, "go", options=[*stopped, "--scan", "always"]))
    assert 999 <= forced["lost_blocks"] <= 1000 and forced["stopped"]
    running = totals(record(target, "go", options=["--breakpoints", kind]))
    assert 999 <= running["lost_blocks"] <= 1000 and not running["stopped"]


@pytest.mark.tools
def test_the_time_until_the_memory_limit(start, spy, limit_memory):
    watch = spy(target := start("corpus", "mappings", prefix=limit_memory(100 << 20)), "-d", 2.5)
    target.ask("go")
    memory = watch.report()["processes"][0]["memory"]
    assert memory["limit_bytes"] == 100 << 20
    assert memory["seconds_to_limit"] == pytest.approx((97 << 20) / (50 * 16384), rel=0.2)


@pytest.mark.parametrize(
    "name, command, text", valgrind.PROGRAMS, ids=lambda value: str(value)[:12]
)
@pytest.mark.tools
@pytest.mark.long
@pytest.mark.needs("readers")
def test_lost_bytes_at_exit_agree_with_valgrind(name, command, text):
    ours, certain = valgrind.compare_losses(command, text)
    assert 0.98 * certain <= ours <= certain


def test_run_fails_on_a_single_lost_block(kind):
    def status(commands):
        return heapspy(
            "run",
            "--breakpoints",
            kind,
            "--fail-on-leak",
            "--",
            TARGETS / "holdings",
            input=commands,
        ).returncode

    assert (status("pointers 1\n"), status("list 100\n")) == (1, 0)


@pytest.mark.tools
def test_a_list_that_is_freed_at_exit_was_growing(tmp_path):
    source = """#include <list>
        #include <unistd.h>
        std::list<long> g_log;
        int main() { for (int n = 0; n < 1500; ++n) g_log.push_back(n), usleep(1000); }"""
    subprocess.run(
        ["g++", "-O2", "-g", "-xc++", "-o", tmp_path / "log", "-"],
        input=source,
        text=True,
        check=True,
    )
    report = json.loads(heapspy("run", "--json", "-", "--", tmp_path / "log").stdout)
    site = report["sites"][0]
    assert (site["verdict"], site["live_bytes"], site["held_by"][0]) == ("growing", 0, "g_log")
    # Neither the scans at its exit nor the making of the report are time watched.
    assert report["watch"]["seconds"] == report["processes"][0]["seconds"]
    assert site["growth_bytes_per_second"] == pytest.approx(
        1500 * 24 / report["watch"]["seconds"], rel=0.2
    )
