"""What grows is called growing, at the right rate and line; what only looks like it is not."""

import json
import subprocess

import pytest

from support.machine import release_of
from support.processes import BUILD, HEAPSPY, ROOT, Child, heapspy, wait_until
from support.reports import functions, leaks, line_of, sites_under, total, verdicts
from support.servers import Jq, Nginx


def test_the_leaking_line_is_named(start, spy, kind):
    report = spy(start("steady_load", "leak", "quiet"), "-d", 2, "--breakpoints", kind).report()
    [finding] = report["findings"]
    assert finding["sites"] == [0] and finding["line"] == line_of(
        "steady_load.cpp", "The leaking line"
    )
    assert finding["growth_bytes_per_second"] == pytest.approx(400_000, rel=0.1)
    site = report["sites"][0]
    assert site["stack_complete"] and site["oldest_age_seconds"] > 1.5
    allocator, inlined, caller = site["stack"][:3]
    assert allocator["function"] == "malloc" and allocator["module"].endswith("libc.so.6")
    assert inlined["inlined"] and "inlined_copy" in inlined["function"]
    assert inlined["file"] == str(ROOT / "tests" / "targets" / "steady_load.cpp")
    assert caller["function"] == "leak" and caller["line"] == line_of(
        "steady_load.cpp", "memset(inlined_copy()"
    )
    assert report["processes"][0]["diagnosis"] == "leak"
    assert verdicts(report, "churn") == {"transient"}


def test_only_the_leaks_are_accused_among_look_alikes(start, spy):
    target = start("steady_load", "churn", "cache", "sawtooth", "leak", "buffer", "sometimes-leak")
    report = spy(target, "-d", 6).report()
    assert [finding["function"].split("::")[-1] for finding in report["findings"]] == [
        "sometimes_leak",
        "inlined_copy",
        "grow_buffer",
    ]
    assert total(report, "grow_buffer", "growth_bytes_per_second") == pytest.approx(1e5, rel=0.1)
    assert verdicts(report, "churn") == {"transient"}


def test_a_cache_that_fills_at_the_start_is_not_accused_beside_a_leak(start, spy):
    watches = [spy(start(BUILD / "examples/leaky_service"), "-d", 3) for _ in range(4)]
    for watch in watches:
        assert [finding["function"] for finding in watch.report()["findings"]] == ["copy_header"]


def test_a_cache_that_has_filled_is_steady(start, spy):
    report = spy(start("steady_load", "cache"), "-d", 2, "--exact").report()
    assert verdicts(report, "fill_cache") == {"steady"}
    assert report["processes"][0]["diagnosis"] == "steady"


@pytest.mark.long
def test_a_full_cache_that_replaces_old_entries_is_steady_once_it_is_counted(start, spy):
    target = start("steady_load", "full-cache")
    spy(target, "-d", 0.3).report()
    report = spy(target, "-d", 2, "--no-holders").report()
    assert verdicts(report, "replace_old_entries") == {"undecided"}
    assert any("replacing" in warning for warning in report["warnings"])
    report = spy(target, "-d", 3).report()
    assert verdicts(report, "replace_old_entries") == {"steady"}


def test_a_full_pool_is_not_accused_during_the_watch(start, tmp_path):
    path = tmp_path / "so-far.json"
    target = start("owners", "full-pool")
    command = [HEAPSPY, "--pid", target.pid, "--snapshot-every", "0.3s", "--json", path]

    def is_steady():
        report = json.loads(path.read_text())
        assert report["findings"] == []
        return report["processes"][0]["diagnosis"] == "steady"

    with Child(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_until(lambda: path.exists() and is_steady(), "the pool has been counted twice")


def test_young_blocks_are_not_suspects(start, spy):
    target = start("steady_load", "leak")
    report = spy(target, "-d", 1.5, "--min-age", "1m").report()
    [site] = sites_under(report, "leak")
    assert site["verdict"] == "undecided" and site["suspect_bytes"] == 0 < site["live_bytes"]
    [site] = leaks(spy(target, "-d", 2, "--min-age", "0.5").report())
    assert site["suspect_bytes"] == pytest.approx(site["live_bytes"] * 0.75, rel=0.15)


def test_seeing_no_leak_is_never_a_bare_all_clear(start):
    def text(*command):
        return " ".join(heapspy("-p", start(*command).pid, "-d", 1.5).stdout.split())

    idle = text("idle")
    assert "Undecided: no allocation was seen" in idle
    clean = text("steady_load", "churn")
    assert "Steady:" in clean and "A steady leak may not have shown if it was under" in clean
    private = text("steady_load", "private", "quiet")
    assert "Unexplained growth: the process grows by 6." in private


@pytest.mark.long
def test_jq_loses_its_error_message(keep, spy):
    jq = keep(Jq(records_per_second=20000, one_bad_in=10))
    report = spy(jq, "-d", 10).report()
    if release_of("jq") >= (1, 7, 1):  # By then the leak is mended.
        assert leaks(report) == [] and report["processes"][0]["diagnosis"] == "steady"
        return
    first = report["sites"][:2]
    assert leaks(report) == first
    assert {functions(site)[2] for site in first} == {"jv_invalid_with_msg", "jv_string_sized"}
    assert all("jq_next" in functions(site) and site["stack_complete"] for site in first)
    assert sum(site["growth_bytes_per_second"] for site in first) == pytest.approx(
        jq.lost_per_second, rel=0.3
    )
    assert any("function" not in frame for frame in first[0]["stack"]), "jq is stripped"


@pytest.mark.needs("servers")
def test_nginx_under_load_is_not_called_leaking(keep, spy, tmp_path):
    nginx = keep(Nginx(tmp_path))
    keep(nginx.load(30))
    report = spy(nginx.workers()[0], "-d", 5).report()
    assert report["watch"]["samples"] > 500 and leaks(report) == []
    assert report["processes"][0]["diagnosis"] == "steady"
    assert nginx.answers()


@pytest.mark.long
def test_one_leaking_allocation_in_a_million(start, spy):
    report = spy(start("steady_load", "rare-leak", "cache"), "-d", 7).report()
    assert [finding["function"] for finding in report["findings"]] == ["rare_leak"]
    assert functions(report["sites"][0])[:3] == ["malloc", "xmalloc", "rare_leak"]
    assert report["watch"]["samples"] < 30000


def test_a_quiet_process_is_recorded_in_full(start, spy):
    target = start("many_stacks")
    watch = spy(target)
    target.ask("hold 150")
    [site] = watch.finish()["sites"]
    assert site["samples"] == 150 and site["live_bytes_low"] == site["live_bytes_high"] == 150 * 48
