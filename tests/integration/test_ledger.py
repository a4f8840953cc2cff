"""The ledger holds what the target allocated and has not freed, and nothing else."""

import os
import signal
import statistics

import pytest

from support import inspection
from support.processes import wait_until
from support.reports import functions, leaks, sites_under, total, verdicts

FIGURES = ("allocated_blocks", "allocated_bytes", "live_blocks", "live_bytes")


def exact_run(start, spy, kind, name, command, **options):
    target = start(name, **options)
    watch = spy(target, "--exact", "--breakpoints", kind)
    answer = target.numbers(command)
    report = watch.finish()
    assert report["watch"]["exact"] and report["watch"]["dropped_events"] == 0
    assert target.finish() == 0
    return report, answer


def test_blocks_that_cross_threads(start, spy, kind):
    rounds = 20000 if kind == "jump" else 300
    report, _ = exact_run(start, spy, kind, "crossing_threads", f"run {rounds}")
    [kept] = [site for site in report["sites"] if site["live_blocks"]]
    assert functions(kept)[:3] == ["malloc", "keep_block", "work"]
    assert kept["stack_complete"]
    assert kept["live_blocks"] == 100
    assert kept["live_bytes_low"] == kept["live_bytes"] == kept["live_bytes_high"] == 7200
    assert total(report, "pass_block", "allocated_blocks") == 16 * rounds


def test_an_address_that_realloc_releases_is_reused_at_once(start, spy, kind):
    rounds = 100000 if kind == "jump" else 1500
    tuning = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1"}
    report, held = exact_run(start, spy, kind, "realloc_race", f"run {rounds}", env=tuning)
    assert held == [
        total(report, function, field)
        for function in ("resize_block", "replace_block")
        for field in ("live_blocks", "live_bytes")
    ]
    assert total(report, "resize_block", "allocated_blocks") == 2 * rounds


# From every_call.cpp. Blocks and bytes allocated, then blocks and bytes still live.
EVERY_CALL = {
    "plain": (1, 100, 1, 100),
    "empty": (1, 0, 1, 0),
    "large": (1, 3 << 20, 1, 3 << 20),
    "freed": (1, 50, 0, 0),
    "zeroed": (1, 210, 1, 210),
    "failing": (0, 0, 0, 0),
    "from_null": (1, 60, 1, 60),
    "to_zero": (1, 1, 0, 0),
    "in_place": (2, 3500, 1, 1500),
    "moving": (2, 20 + (1 << 20), 1, 1 << 20),
    "failed_resize": (1, 300, 1, 300),
    "array": (1, 99, 1, 99),
    "posix_aligned": (2, 77, 2, 77),
    "aligned": (4, 315, 4, 315),
    "paged": (2, 30, 2, 30),
    "older": (1, 900, 1, 900),
}


def test_every_kind_of_call(start, spy, kind):
    report, _ = exact_run(start, spy, kind, "every_call", "run 1")
    assert {
        function: tuple(total(report, function, field) for field in FIGURES)
        for function in EVERY_CALL
    } == EVERY_CALL
    assert report["watch"]["samples"] == sum(row[0] for row in EVERY_CALL.values())


@pytest.mark.parametrize(
    "name, command", [("every_call", "run 3"), ("many_stacks", "stacks 300"), ("rhythm", "run 2")]
)
@pytest.mark.jumps
def test_both_kinds_of_breakpoint_give_the_same_ledger(start, spy, name, command):
    def ledger(kind):
        report, _ = exact_run(start, spy, kind, name, command)
        # A frame has its line's text only if a finding blames it, which depends on timing.
        return {
            str([{**frame, "source": None} for frame in site["stack"]]): [
                site[field] for field in (*FIGURES, "stack_complete")
            ]
            for site in report["sites"]
        }

    assert ledger("jump") == ledger("trap") != {}


@pytest.mark.jumps
def test_nested_calls_give_a_block_one_chance(start, spy):
    rounds = 4000
    target = start("every_call")
    watch = spy(target, "--sample-interval", 200, "--seed", 1)
    target.ask(f"run {rounds}")
    report = watch.finish()
    for function in ("from_null", "array", "posix_aligned", "aligned", "zeroed"):
        assert total(report, function, "live_bytes") == pytest.approx(
            rounds * EVERY_CALL[function][3], rel=0.12
        ), function


def test_frees_by_exiting_threads(start, spy, kind):
    count = 4000 if kind == "jump" else 1200
    report, _ = exact_run(start, spy, kind, "short_threads", f"run {count}")
    assert total(report, "per_thread", "allocated_blocks") == 2 * count
    assert total(report, "per_thread", "live_blocks") == 0
    assert all(site["stack_complete"] for site in report["sites"])


@pytest.mark.long
def test_dead_threads_leave_no_state_in_heapspy(start, spy, kind):
    target = start("short_threads")
    watch = spy(target, "--exact", "--breakpoints", kind)
    # The first count of the heap takes memory too. Its thread starts before any progress is shown.
    while " live from " not in watch.messages[-1]:
        assert watch.await_message("heapspy: ")
    wait_until(lambda: len(os.listdir(f"/proc/{watch.pid}/task")) == 1, "the count has ended")

    def after(count):
        target.ask(f"run {count}")
        return (
            int(inspection.status(watch.pid)["RssAnon"].split()[0]),
            len(os.listdir(f"/proc/{watch.pid}/fd")),
        )

    early, late = after(1000), after(6000)
    assert late[0] - early[0] < 200 and late[1] <= early[1] + 1


RHYTHM = {"small_blocks": (1024, 16), "medium_blocks": (16, 1024), "large_block": (1, 256 << 10)}


@pytest.mark.parametrize("options", [("--sample-interval", "288k"), ()], ids=["fixed", "budget"])
@pytest.mark.jumps
@pytest.mark.long
def test_a_rhythm_does_not_fool_the_sampler(start, spy, options):
    periods, seeds = 400, 40
    target = start("rhythm")
    ratios = {(function, field): [] for function in RHYTHM for field in ("bytes", "blocks")}
    covered = 0
    for seed in range(seeds):
        watch = spy(target, *options, "--seed", seed, "--scan", "never")
        target.ask(f"run {periods}")
        report = watch.finish()
        watch.close()
        for function, (count, size) in RHYTHM.items():
            truth = periods * count * size
            ratios[function, "bytes"].append(total(report, function, "live_bytes") / truth)
            ratios[function, "blocks"].append(total(report, function, "live_blocks") * size / truth)
            covered += (
                total(report, function, "live_bytes_low")
                <= truth
                <= total(report, function, "live_bytes_high")
            )
    for key, values in ratios.items():
        error = statistics.stdev(values) / seeds**0.5
        assert abs(statistics.mean(values) - 1) <= 4.5 * error + 0.005, key
    assert covered >= 0.88 * seeds * len(RHYTHM)


def test_a_seed_repeats_a_run(start, spy, kind):
    def figures(seed):
        target = start("rhythm")
        watch = spy(target, "--sample-interval", 300, "--seed", seed, "--breakpoints", kind)
        target.ask("run 2")
        return total(watch.finish(), "small_blocks", "live_bytes")

    assert figures(7) == figures(7) != figures(8)


@pytest.mark.parametrize("options", [(), ("--exact", "--top", 1)], ids=["budget", "exact"])
@pytest.mark.jumps
@pytest.mark.long
def test_a_new_leak_shows_after_very_many_stacks(start, spy, options):
    target = start("many_stacks")
    watch = spy(target, *options, "--duration", 3)
    target.ask("stacks 200000" if not options else "stacks 30000")
    target.ask("leak")
    report = watch.report()
    assert [functions(site)[1] for site in leaks(report)] == ["new_leak"]
    assert leaks(report)[0] is report["sites"][0]


@pytest.mark.parametrize("options", [("--exact",), ("--sample-interval", 64)])
@pytest.mark.jumps
def test_missed_frees_are_stated_and_never_a_leak(start, spy, options):
    target = start("many_stacks")
    watch = spy(target, *options)
    target.ask("hold 100000")
    watch.signal(signal.SIGSTOP)
    wait_until(lambda: inspection.is_stopped(watch.pid), "heapspy has stopped")
    target.ask("release")
    watch.signal(signal.SIGCONT)
    report = watch.finish()
    [site] = sites_under(report, "hold_block")
    assert site["live_bytes"] == 0 and site["unknown_bytes"] > 0
    assert not report["watch"]["exact"] and report["watch"]["dropped_events"] > 0
    assert any("missed" in warning for warning in report["warnings"])
    assert verdicts(report, "hold_block") == {"undecided"}
