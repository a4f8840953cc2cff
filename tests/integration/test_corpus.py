"""Every leak comes first, once, under its own name, and no look-alike is accused."""

import pytest

from support import corpus
from support.reports import sites_under

CASES = corpus.LEAKS + corpus.LOOK_ALIKES


@pytest.fixture(scope="module")
def reports():
    return dict(zip((case.name for case in CASES), corpus.watch_all((case, 1) for case in CASES)))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(reports, case):
    assert corpus.false_leaks(case, reports[case.name]) == []
    assert corpus.is_found_first(case, reports[case.name]) == bool(case.leaks_under)


@pytest.mark.parametrize(
    "name, verdict, function",
    [
        ("through a wrapper", "lost", "through_wrapper"),
        ("a shared_ptr cycle", "lost", "make_cycle"),
        ("a dropped tree", "lost", "grow_tree"),
        ("a global list", "growing", "keep_history"),
        ("a map without eviction", "growing", "never_evict"),
        ("jq's ltrimstr", "lost", "jq_next"),
    ],
)
def test_one_finding_for_one_bug(reports, name, verdict, function):
    [finding] = reports[name]["findings"]
    assert (finding["verdict"], finding["function"]) == (verdict, function)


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
