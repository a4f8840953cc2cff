"""Each leak is one finding at the right function and rate, and no look-alike is accused."""

import json

import pytest

from support import cases, corpus, valgrind
from support.processes import heapspy
from support.reports import functions, line_of, sites_under


@pytest.fixture(scope="module")
def outcomes():
    """Samples and loads are random, and about one watch in a hundred is wrong. So a case that is
    wrong once has to be right in both of two more watches. scripts/corpus gives the real rates."""
    names = (case.name for case in corpus.CASES)
    first = dict(zip(names, cases.watch_all((case, 1) for case in corpus.CASES)))
    wrong = [
        case
        for case in corpus.CASES
        if cases.faults(case, first[case.name]) and case.name not in corpus.KNOWN_MISSES
    ]
    assert len(wrong) <= 5, [case.name for case in wrong]
    again = iter(cases.watch_all((case, seed) for case in wrong for seed in (2, 3)))
    for case, *both in zip(wrong, again, again):
        first[case.name] = max(both, key=lambda outcome: len(cases.faults(case, outcome)))
    return first


@pytest.fixture(scope="module")
def reports(outcomes):
    return {name: outcome.report for name, outcome in outcomes.items()}


@pytest.fixture
def text(reports, tmp_path):
    def render(name):
        (tmp_path / "report.json").write_text(json.dumps(reports[name]))
        return " ".join(heapspy("report", tmp_path / "report.json").stdout.split())

    return render


@pytest.mark.parametrize("case", corpus.CASES, ids=lambda case: case.name)
def test_case(outcomes, validate, case):
    validate({**outcomes[case.name].report, "sites": outcomes[case.name].report["sites"][:5]})
    faults = cases.faults(case, outcomes[case.name])
    if faults and case.name in corpus.KNOWN_MISSES:
        pytest.xfail(f"{corpus.KNOWN_MISSES[case.name]}: {faults}")
    assert faults == []


@pytest.mark.tools
@pytest.mark.parametrize("name", ["a shared_ptr cycle", "threads never joined", "a dropped tree"])
def test_rules_that_valgrind_generates_hide_the_finding(reports, name):
    [case] = [case for case in corpus.CASES if case.name == name]
    assert valgrind.findings_left(reports[name], "") == 1
    assert valgrind.findings_left(reports[name], valgrind.generate_rules(case, 0.5)) == 0


@pytest.mark.parametrize(
    "name, first_under, rest_under",
    [
        ("redis's scripts", "luaCreateFunction", "readQueryFromClient"),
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
        ("a rare loss on a hot line", "Its other blocks are freed by serve_hot at loads.cpp"),
        ("a vector with room to spare", "a block from before the attach"),
        ("shared memory that is first touched", "is in shared memory that it already had"),
    ],
)
def test_the_text_says_what_to_do(text, name, words):
    assert words in text(name)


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


def test_a_full_cache_says_how_long_to_wait(reports):
    [process] = reports["a full cache"]["processes"]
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
