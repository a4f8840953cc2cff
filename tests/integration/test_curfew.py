"""Where counting every allocation is over the budget, busy code is counted for part of the time."""

import time

import pytest

from support.reports import total, verdicts

pytestmark = [pytest.mark.jumps]

TURN = 20_000


def work(target, seconds):
    """Returns how many blocks that has made."""
    end = time.monotonic() + seconds
    turns = 0
    while time.monotonic() < end:
        target.ask(f"work {TURN}")
        turns += 1
    return turns * TURN


@pytest.mark.long
def test_estimates_hold_under_a_curfew_and_the_floor_is_reported(start, spy):
    target = start("workload", 1, 0)
    watch = spy(target, "--scan", "never")
    made = work(target, 5)
    report = watch.finish()
    figures = report["watch"]
    assert figures["counted_share"] < 0.6
    assert 0 < figures["overhead_floor"] < figures["overhead"]
    assert total(report, "main", "allocated_blocks") == pytest.approx(made, rel=0.4)
    assert verdicts(report, "main") == {"transient"} and report["processes"][0]["restored"]


@pytest.mark.parametrize("options", [("--max-overhead", 90), ("--sample-interval", "1m")], ids=str)
def test_no_curfew_is_imposed_within_the_budget_or_without_one(start, spy, options):
    target = start("workload", 1, 400)
    watch = spy(target, "--scan", "never", *options)
    work(target, 1.5)
    assert "counted_share" not in watch.finish()["watch"]


@pytest.mark.x86
def test_a_leak_beside_busy_code_keeps_its_rate(start, spy):
    target = start("steady_load", "heavy-churn", "leak")
    report = spy(target, "-d", 4, "--no-drops").report()
    assert report["watch"]["counted_share"] < 0.6 and verdicts(report, "leak") == {"lost"}
    assert total(report, "leak", "growth_bytes_per_second") == pytest.approx(400_000, rel=0.1)


@pytest.mark.x86
@pytest.mark.parametrize("release", ["free", "unmap"])
@pytest.mark.long
def test_releases_that_no_thinning_spares_leave_the_samples_their_budget(start, spy, release):
    target = start("busy_releases")
    watch = spy(target, "-d", 4, "--no-drops", "--scan", "never")
    target.ask(release)
    report = watch.report()
    assert total(report, "leak", "growth_bytes_per_second") == pytest.approx(400_000, rel=0.2)
    assert report["watch"]["sampling_overhead"] < 0.01
