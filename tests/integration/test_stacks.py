"""Stacks are whole and the same, whether the thread left a copy or waited."""

import pytest

from support.machine import WORD
from support.processes import heapspy
from support.reports import functions, sites_under

CHAIN = ["malloc", "at_the_bottom", "with_alloca", "realigned", "begin"]


@pytest.mark.parametrize("where", ["main", "thread"])
def test_any_depth_gives_the_same_stack(start, spy, kind, where):
    target = start("deep_stacks")
    watch = spy(target, "--exact", "--breakpoints", kind)
    for kibibytes in (1, 40, 2000, 1):
        target.ask(f"{where} {kibibytes}")
    [site] = sites_under(watch.finish(), "at_the_bottom")
    assert functions(site)[:5] == CHAIN and site["stack_complete"] and site["live_blocks"] == 80


def test_a_handler_on_another_stack(start, spy, kind):
    target = start("deep_stacks")
    watch = spy(target, "--exact", "--breakpoints", kind)
    target.ask("handler")
    [site] = sites_under(watch.finish(), "at_the_bottom")
    assert functions(site)[:6] == [*CHAIN, "in_handler"]
    assert "main" in functions(site) and site["stack_complete"]


def chains_by_size(report):
    """Each site's size, and the size that its stack spells."""
    for site in sites_under(report, "main"):
        digits = [name[-1] for name in functions(site) if name.startswith("digit_")]
        spelled = int("1" + "".join(reversed(digits)), 4)
        yield site["allocated_bytes"] / site["allocated_blocks"], spelled


@pytest.mark.jumps
def test_a_stack_that_is_known_is_not_taken_for_another(start, record):
    report = record(start("repeated_stacks"), "run 40000", options=["--free-stacks"])
    sizes = list(chains_by_size(report))
    assert sorted(sizes) == [(size, size) for size in range(256, 512)]
    assert sum(site["allocated_blocks"] for site in report["sites"]) == 40000
    for site in report["sites"]:
        [place] = site["freed_at"]
        assert functions(place)[1:] == functions(site)[1:]


@pytest.mark.x86
def test_libunwind_ptrace_agrees_with_the_stacks_that_are_known(start, record):
    target = start("repeated_stacks")
    known, plain = (
        {tuple(functions(site)) for site in record(target, command, options=options)["sites"]}
        for command, options in [("run 40000", []), ("run 40", ["--unwinder", "ptrace"])]
    )
    assert len(plain) > 20 and plain <= known


@pytest.mark.libunwind
def test_libunwind_ptrace_gives_the_same_stacks(start, record):
    target = start("deep_stacks")
    commands = ["main 1", "thread 40", "handler"]
    target.ask("thread 1")
    reports = [
        record(target, *commands, options=["--unwinder", name]) for name in ("cached", "ptrace")
    ]
    cached, plain = (
        sorted(functions(site) for site in sites_under(report, "at_the_bottom"))
        for report in reports
    )
    assert plain == cached and [stack[:5] for stack in plain] == [CHAIN] * 3
    assert reports[1]["watch"]["breakpoints"] == "trap"


@pytest.mark.libunwind
def test_libunwind_ptrace_says_where_blocks_are_freed(start, record):
    report = record(start("quirky"), "run", options=["--unwinder", "ptrace", "--free-stacks"])
    [site] = report["sites"]
    assert "main" in functions(site["freed_at"][0])


@pytest.mark.skipif(WORD == 8, reason="needs 32-bit ARM")
def test_libunwind_ptrace_is_refused_where_it_cannot_unwind(start):
    target = start("deep_stacks")
    result = heapspy("--pid", target.pid, "--unwinder", "ptrace")
    assert result.returncode == 2 and "not available on 32-bit ARM" in result.stderr
    target.ask("main 1")


def test_libunwind_ptrace_needs_traps():
    for options in (["--unwinder=ptrace", "--breakpoints=jump"], ["--unwinder=other"]):
        for order in (options, options[::-1]):
            result = heapspy("--pid", 4194305, *order)
            assert result.returncode == 2 and "--unwinder" in result.stderr
