"""This machine reports on what an emulated one has recorded. scripts/test-arm runs it."""

import json
import os
from pathlib import Path

import pytest

from support.processes import Program, Spy, heapspy
from support.reports import functions, line_of, total

FIGURES = ("allocated_blocks", "allocated_bytes", "live_blocks", "live_bytes")


@pytest.fixture(scope="module")
def recorded():
    root = Path(os.environ["GUEST_ROOT"])
    result = heapspy("report", root / "results" / "leak.rec", "--sysroot", root, "--json", "-")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_the_leak_is_named(recorded):
    [site] = [site for site in recorded["sites"] if site["live_blocks"]]
    assert functions(site)[:4] == ["malloc", "keep_block", "work", "start_thread"]
    assert site["stack"][1]["line"] == line_of("crossing_threads.cpp", "malloc(72)")
    assert site["stack_complete"] and site["verdict"] == "lost"
    assert [finding["function"] for finding in recorded["findings"]] == ["keep_block"]


def test_the_ledger_is_the_same_as_here(recorded):
    def ledger(report):
        assert report["watch"]["exact"]
        return [
            total(report, function, field)
            for function in ("keep_block", "pass_block", "malloc")
            for field in FIGURES
        ]

    with Program("crossing_threads") as target, Spy(target.pid, "--exact") as watch:
        target.ask("run 60")
        assert ledger(recorded) == ledger(watch.finish())
