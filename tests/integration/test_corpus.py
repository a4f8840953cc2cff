"""Each leak is one finding at the right function and rate, and no look-alike is accused. The whole
corpus is replayed from frozen evidence, and a few cases are watched to test the gathering too."""

import gzip
import json

import pytest

from support import cases, corpus, frozen, valgrind
from support.processes import heapspy
from support.reports import functions, line_of, sites_under

LIVE = [
    "a shared_ptr cycle",
    "threads never joined",
    "a dropped tree",
    "a rare loss on a hot line",
    "one line under 48 stacks",
    "rows that grow by realloc",
    "a full pool",
    "one stack that fills two holders",
    "blocks that are partly touched",
    "a thread pool's backlog",
    "cycles that the collector cannot see",
]
BY_NAME = {case.name: case for case in corpus.CASES}


@pytest.fixture(scope="module")
def outcomes():
    return {case.name: frozen.replay(case) for case in corpus.CASES}


@pytest.fixture(scope="module")
def reports(outcomes):
    return {name: outcome.report for name, outcome in outcomes.items()}


@pytest.fixture(scope="module")
def watched():
    return dict(zip(LIVE, cases.watch_all((BY_NAME[name], 1) for name in LIVE)))


@pytest.fixture
def text(tmp_path):
    def render(report):
        (tmp_path / "report.json").write_text(json.dumps(report))
        return " ".join(heapspy("report", tmp_path / "report.json").stdout.split())

    return render


def test_the_scorecard_is_as_it_was_committed(outcomes):
    """After a change that is meant, scripts/freeze-corpus writes it again."""
    faults = {case.name: cases.faults(case, outcomes[case.name]) for case in corpus.CASES}
    assert frozen.scorecard(faults) == frozen.SCORECARD.read_text()
    assert set(frozen.FOLDER.glob("*.gz")) == set(map(frozen.path_of, corpus.CASES))


def test_every_finding_has_its_reason(reports, validate):
    for report in reports.values():
        validate({**report, "sites": report["sites"][:2]})
        for finding in report["findings"]:
            reasons = {"lost"} if finding["verdict"] == "lost" else {"grown", "rising"}
            assert finding["reason"] in reasons


@pytest.mark.parametrize("name", LIVE)
@pytest.mark.long
@pytest.mark.needs("python")
def test_a_live_watch(watched, validate, name):
    validate({**watched[name].report, "sites": watched[name].report["sites"][:5]})
    assert cases.faults(BY_NAME[name], watched[name]) == []


@pytest.mark.tools
@pytest.mark.parametrize("name", ["a shared_ptr cycle", "threads never joined", "a dropped tree"])
@pytest.mark.needs("readers")
def test_rules_that_valgrind_generates_hide_the_finding(watched, name):
    report = watched[name].report
    assert valgrind.findings_left(report, "") == 1
    assert valgrind.findings_left(report, valgrind.generate_rules(BY_NAME[name], 0.5)) == 0


@pytest.mark.parametrize(
    "name, first_under, rest_under",
    [
        ("redis's query buffer", "readQueryFromClient", "readQueryFromClient"),
        ("bash's $(<file)", "string_list_internal", "string_list_internal"),
        ("jq's first(.[])", "jv_string_sized", "jv_string_sized"),
    ],
)
def test_a_near_miss_still_has_the_leak_first_and_no_other(reports, name, first_under, rest_under):
    report = reports[name]
    stacks = [
        [functions(report["sites"][index]) for index in finding["sites"]]
        for finding in report["findings"]
    ]
    assert first_under in stacks[0][0]
    assert all(any(rest_under in stack for stack in finding) for finding in stacks)


@pytest.mark.parametrize(
    "name, words",
    [
        ("threads never joined", "Next: Join or detach the threads"),
        ("threads never joined", "That is resident memory. Its address space grows by"),
        ("a library's handle", "look_up at library_user.c:8, calling handle_open"),
        ("a library's handle", "> look_up at library_user.c:8"),
        ("a header library", "> take_order at owners.cpp"),
        ("a header library", "calling notebook::Pages::write"),
        ("a stack with only a framework on it", "Its blocks are of type small_server.Envelope"),
        ("a stack with only a framework on it", "lose_in_framework at owners.py"),
        ("a slow warm-up", "its growth is levelling off, towards about"),
        ("a vector with room to spare", "a block from before the attach"),
        ("shared memory that is first touched", "is in shared memory that it already had"),
    ],
)
def test_the_text_says_what_to_do(reports, text, name, words):
    assert words in text(reports[name])


@pytest.mark.needs("python")
def test_a_leaking_site_says_where_its_other_blocks_are_freed(watched):
    report = watched["a rare loss on a hot line"].report
    [place, *_] = report["sites"][report["findings"][0]["sites"][0]]["freed_at"]
    assert place["stack"][1]["function"] == "serve_hot"


def test_the_line_that_fills_the_container_is_blamed(reports):
    [finding] = reports["records in an object's table"]["findings"]
    assert finding["line"] == line_of("loads.cpp", "office.records[")


@pytest.mark.parametrize("name", ["shared mappings", "shared memory that is first touched"])
def test_shared_memory_is_a_line_of_its_own(outcomes, name):
    memory = outcomes[name].report["processes"][0]["memory"]
    touched = outcomes[name].steps_per_second * 6 * 16384
    assert memory["growth"]["shared_bytes"] == pytest.approx(touched, rel=0.15)
    assert abs(memory["growth"]["file_bytes"]) < 256 << 10
    assert sum(memory["resident"].values()) == pytest.approx(memory["resident_bytes_end"], rel=0.04)


def test_growth_has_a_rate_and_a_holder(reports):
    site = reports["a lagging queue"]["sites"][0]
    assert site["held_by"][0] == "g_queue"
    assert reports["a global list"]["sites"][0]["held_by"][0] == "g_history"
    assert site["growth_bytes_per_second"] == pytest.approx(500 * 300, rel=0.2)


def test_a_full_cache_that_was_not_counted_twice_says_how_long_to_wait(tmp_path):
    evidence = json.loads(gzip.decompress(frozen.path_of(BY_NAME["a full cache"]).read_bytes()))
    evidence["counts"].update(first_at=None, lost_first=None)
    (tmp_path / "evidence.json").write_text(json.dumps(evidence))
    [process] = json.loads(frozen.run_tool("answer", tmp_path / "evidence.json"))["processes"]
    assert process["diagnosis"] == "undecided" and 25 <= process["wait_seconds"] <= 60


@pytest.mark.parametrize(
    "name, diagnosis, part, least",
    [
        ("fragmentation", "fragmentation", "allocator_free_bytes", 30 << 20),
        ("arenas after a burst", "fragmentation", "allocator_free_bytes", 25 << 20),
        ("a mapped file", "steady", "file_bytes", 10 << 20),
        ("mappings never unmapped", "growth", "mapping_bytes", 2 << 20),
        ("a dropped pointer", "leak", "site_bytes", 600 << 10),
    ],
)
def test_growth_is_accounted_for(reports, name, diagnosis, part, least):
    [process] = reports[name]["processes"]
    memory = process["memory"]
    assert process["diagnosis"] == diagnosis and memory["growth"][part] >= least
    grown = memory["resident_bytes_end"] - memory["resident_bytes_start"]
    assert sum(memory["growth"].values()) == pytest.approx(grown, abs=1 << 20)


def test_the_blocks_that_pin_holes_are_named(reports):
    report = reports["fragmentation"]
    pinning = max(report["sites"], key=lambda site: site.get("pinned_bytes", 0))
    assert [pinning] == sites_under(report, "keep_survivor")
    assert pinning["pinned_bytes"] == pytest.approx(600 * 60000, rel=0.25)
