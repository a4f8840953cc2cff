"""Peaks, and processes that are killed at theirs."""

import json
import re
import signal
import subprocess
import time
import urllib.request

import pytest

from support.page import Page
from support.processes import HEAPSPY, ROOT, TARGETS, Program, Spy, heapspy, open_to_anyone

pytestmark = pytest.mark.jumps

MIB = 1 << 20
EXPORTER = open_to_anyone(ROOT / "tests" / "targets" / "python") / "exporter.py"


def text_of(report, folder, *options):
    (folder / "shown.json").write_text(json.dumps(report))
    return " ".join(heapspy("report", folder / "shown.json", *options).stdout.split())


def hold(target, command, seconds=0.3):
    """The sleep is the peak's length, and synchronises nothing."""
    assert target.ask(command) == "up"
    time.sleep(seconds)
    assert target.ask("down") == "done"


def assert_figures_agree(report):
    process = report["processes"][-1]
    memory, peak = process["memory"], process["peak"]
    assert peak["resident_bytes"] == pytest.approx(memory["resident_bytes_end"], rel=0.02)
    change = memory["resident_bytes_end"] - memory["resident_bytes_start"]
    assert sum(memory["growth"].values()) == pytest.approx(change, rel=0.02)
    assert 0.8 * change <= sum(part["live_bytes"] for part in peak["parts"]) <= 1.02 * change
    held = sum(site.get("touched_bytes", site["live_bytes"]) for site in report["sites"])
    assert held == pytest.approx(peak["live_bytes"], rel=0.05)


@pytest.fixture(scope="module")
def spikes(tmp_path_factory):
    """The report and the recording of a spike of 100 MiB after a lesser one, and a report of 30."""
    folder = tmp_path_factory.mktemp("spikes")
    for name, sizes in ("high", (40, 100)), ("low", (30,)):
        with Program("peaks") as target:
            with Spy(target.pid, "--record", folder / f"{name}.rec") as watch:
                for size in sizes:
                    hold(target, f"export {size}", size / 100)
                    time.sleep(0.2)
                (folder / f"{name}.json").write_text(json.dumps(watch.finish()))
    return folder


def test_a_spike_leads_the_report(spikes, validate, tmp_path):
    report = json.loads((spikes / "high.json").read_text())
    validate(report)
    [process] = report["processes"]
    peak = process["peak"]
    assert (peak["shape"], process["diagnosis"], report["findings"]) == ("spike", "undecided", [])
    assert 100 * MIB <= peak["resident_bytes"] <= 108 * MIB
    assert peak["seconds"] >= 1 and 0.6 <= peak["from_seconds"] <= peak["at_seconds"]
    assert peak["at_seconds"] <= peak["from_seconds"] + peak["seconds"] < process["seconds"]
    rows, index = peak["parts"]
    assert (rows["function"], index["function"]) == ("make_row", "make_index")
    assert rows["live_bytes"] == pytest.approx(90 * MIB, rel=0.15)
    assert index["live_bytes"] == pytest.approx(10 * MIB, rel=0.01)
    assert "holder" not in rows and "earlier_peak_bytes" not in process["memory"]
    text = text_of(report, tmp_path)
    assert re.search(r"s Peak: 10\d MiB resident, .* is from make_row at peaks.cpp:\d+\.", text)
    assert "Steady" not in text and re.search(r"--scan-above 5\dM", text)


def test_a_recording_has_the_same_peak(spikes):
    replayed = json.loads(heapspy("report", spikes / "high.rec", "--json", "-").stdout)
    watched = json.loads((spikes / "high.json").read_text())
    assert replayed["processes"][0]["peak"] == watched["processes"][0]["peak"]


@pytest.mark.tools
@pytest.mark.needs("readers")
def test_the_exports_have_the_peak(spikes, tmp_path):
    live = json.loads((spikes / "high.json").read_text())["processes"][0]["peak"]["live_bytes"]
    for form in "massif", "pprof":
        heapspy("report", spikes / "high.json", "--format", form, "-o", tmp_path / form)
    printed = subprocess.check_output(["ms_print", tmp_path / "massif"], text=True, timeout=60)
    assert printed.count("(peak)") == 1 and "make_row (peaks.cpp:" in printed
    assert f"({live:,}B) (heap allocation functions)" in printed
    command = ["go", "tool", "pprof", "-top", "-sample_index=peak_space", "-unit=B"]
    top = subprocess.check_output([*command, tmp_path / "pprof"], text=True, timeout=60)
    assert f"of {live}B total" in top


@pytest.mark.tools
def test_the_page_marks_the_peak_and_weighs_by_it(spikes, browser, tmp_path):
    heapspy("report", spikes / "high.json", "--format", "html", "-o", tmp_path / "page.html")
    browser.get((tmp_path / "page.html").as_uri())
    page = Page(browser)
    assert page.texts("h1")[0].startswith("Peak: ") and "Peak" in page.texts("#memory .u-label")
    assert page.run("return document.getElementById('metric').value") == "peak"
    assert {"make_row", "make_index"} <= page.frames() and browser.get_log("browser") == []


def test_diff_compares_peaks(spikes, validate):
    for old, new, change in ("low", "high", "worse"), ("high", "low", "better"):
        words = ["diff", spikes / f"{old}.json", spikes / f"{new}.json"]
        report = json.loads(heapspy(*words, "--json", "-").stdout)
        validate(report)
        peak = report["comparison"]["peak"]
        assert peak["change"] == change and peak["parts"][0]["name"] == "make_row at peaks.cpp"
        assert re.match(rf"The peak went from .* {change}\.", heapspy(*words).stdout, re.S)


@pytest.mark.tools
def test_the_metrics_have_the_peak(start, spy):
    target = start("peaks")
    watch = spy(target, "--serve", "127.0.0.1:0")
    hold(target, "export 50")
    [address] = re.findall(r"http://[\d.:]+", " ".join(watch.messages))
    metrics = urllib.request.urlopen(f"{address}/metrics", timeout=60).read().decode()
    [peak] = re.findall(r"^heapspy_process_peak_resident_bytes\S+ (\S+)$", metrics, re.M)
    assert 50 * MIB <= float(peak) <= 56 * MIB


def test_a_peak_from_before_the_attach_is_unexplained(start, spy, tmp_path):
    target = start("peaks")
    hold(target, "export 60", 0)
    report = spy(target, "-d", 0.2).report()
    [process] = report["processes"]
    assert 60 * MIB <= process["memory"]["earlier_peak_bytes"] <= 66 * MIB
    assert process["peak"]["shape"] == "slight"
    assert "(VmHWM). That peak is unexplained" in text_of(report, tmp_path)


def test_untouched_memory_is_no_peak(start, spy):
    target = start("peaks")
    watch = spy(target)
    hold(target, "pinned 30")
    hold(target, "reserve 600")
    peak = watch.finish()["processes"][0]["peak"]
    assert peak["parts"][0]["function"] == "make_row" and peak["resident_bytes"] < 40 * MIB


def test_a_peak_whose_memory_stays_with_the_allocator(start, spy, tmp_path):
    target = start("peaks")
    watch = spy(target)
    hold(target, "pinned 60")
    report = watch.finish()
    [process] = report["processes"]
    assert (process["peak"]["shape"], process["diagnosis"]) == ("kept", "fragmentation")
    assert process["peak"]["parts"][0]["function"] == "make_row"
    assert "the memory has stayed with the process" in text_of(report, tmp_path)


def test_a_sawtooth_is_no_drama(start, spy, tmp_path):
    target = start("peaks")
    watch = spy(target)
    target.ask("saw 6")
    report = watch.finish()
    [process] = report["processes"]
    assert (process["peak"]["shape"], process["diagnosis"]) == ("cycle", "steady")
    text = text_of(report, tmp_path)
    assert "s Steady: " in text and "Peak:" not in text and "in a cycle" in text


def test_a_scan_above_a_size_gives_the_holder(start, spy):
    target = start("peaks")
    watch = spy(target, "--scan-above", "40M")
    assert target.ask("export 60") == "up" and watch.await_message("heapspy: scanned after")
    target.ask("down")
    rows = watch.finish()["processes"][0]["peak"]["parts"][0]
    assert (rows["function"], rows["holder"]) == ("make_row", "build_export: rows")


def test_a_process_that_is_held_for_the_scan_has_holders_at_its_kill(limit_memory, start, spy):
    target = start("peaks", prefix=limit_memory(150 * MIB, swaps=False))
    watch = spy(target, "--scan-above", "30%", "--scan-stopped", "--max-pause", "30s")
    target.tell("flood")
    [process] = watch.report()["processes"]
    part = process["peak"]["parts"][0]
    assert process["death"]["oom_killed"] is True and process["peak"]["scanned"]
    assert (part["function"], part["holder"]) == ("make_row", "flood: rows")


@pytest.mark.long
def test_a_limit_brings_a_scan_unless_heapspy_shares_it(limit_memory, start, spy):
    prefix = limit_memory(400 * MIB)
    target = start("peaks", prefix=prefix)
    inside = spy(target, prefix=prefix)
    hold(target, "export 345", 1)
    assert "holder" not in inside.finish()["processes"][0]["peak"]["parts"][0]
    assert not any("scanned after" in line or "no scan" in line for line in inside.messages)

    outside = spy(target)
    assert target.ask("export 345") == "up" and outside.await_message("heapspy: scanned after")
    target.ask("down")
    assert outside.finish()["processes"][0]["peak"]["parts"][0]["holder"] == "build_export: rows"


@pytest.mark.parametrize("command, function", [("flood", "make_row"), ("fill", "fill_block")])
def test_an_oom_kill_is_explained(limit_memory, start, spy, tmp_path, command, function):
    target = start("peaks", prefix=limit_memory(150 * MIB, swaps=False))
    watch = spy(target)
    target.tell(command)
    report = watch.report()
    [process] = report["processes"]
    assert target.wait() == -signal.SIGKILL and process["death"]["oom_killed"] is True
    assert process["peak"]["parts"][0]["function"] == function
    assert 125 * MIB <= process["peak"]["resident_bytes"] <= 156 * MIB
    assert_figures_agree(report)
    text = text_of(report, tmp_path)
    assert "from the kernel's OOM killer. The limit of its control group is 150 MiB." in text


@pytest.mark.x86
def test_an_oom_kill_in_python(limit_memory, start, spy):
    target = start("/usr/bin/python3", EXPORTER, prefix=limit_memory(150 * MIB, swaps=False))
    watch = spy(target)
    target.tell("3000000")
    report = watch.report()
    [process] = report["processes"]
    part = process["peak"]["parts"][0]
    assert process["death"]["oom_killed"] is True
    assert (part["function"], part["line"]) == ("build_report", 12)
    assert_figures_agree(report)


def test_an_oom_kill_under_run(limit_memory, tmp_path):
    words = [*limit_memory(100 * MIB, swaps=False), TARGETS / "peaks"]
    result = heapspy("run", "--json", tmp_path / "run.json", "--", *words, input="flood\n")
    report = json.loads((tmp_path / "run.json").read_text())
    process = report["processes"][-1]
    assert result.returncode == 128 + signal.SIGKILL and process["death"]["oom_killed"] is True
    assert process["peak"]["parts"][0]["function"] == "make_row"
    assert_figures_agree(report)


def test_a_program_that_dies_of_a_signal_at_its_peak_has_holders(tmp_path):
    with Program(HEAPSPY, "run", "--json", tmp_path / "run.json", "--", TARGETS / "peaks") as run:
        assert run.ask("export 40") == "up"
        run.signal(signal.SIGUSR2)
        run.wait()
    [process] = json.loads((tmp_path / "run.json").read_text())["processes"]
    assert process["peak"]["parts"][0]["holder"] == "build_export: rows"


def test_another_kill_is_not_put_down_to_memory(limit_memory, start, spy, tmp_path):
    target = start("peaks", prefix=limit_memory(400 * MIB))
    watch = spy(target)
    assert target.ask("export 60") == "up"
    target.signal(signal.SIGKILL)
    report = watch.report()
    [process] = report["processes"]
    assert process["death"]["oom_killed"] is False
    assert_figures_agree(report)
    assert "resident when it was killed" in text_of(report, tmp_path)


def test_a_rise_after_the_last_reading_counts_at_a_kill(start, spy, tmp_path):
    target = start("peaks")
    watch = spy(target, "--sample-interval", "256k", "--record", tmp_path / "kill.rec")
    hold(target, "export 1")
    watch.signal(signal.SIGSTOP)
    assert target.ask("export 60") == "up"
    target.signal(signal.SIGKILL)
    target.wait()
    watch.signal(signal.SIGCONT)
    report = watch.report()
    [process] = report["processes"]
    assert 40 * MIB <= process["peak"]["resident_bytes"] <= 70 * MIB
    assert process["peak"]["parts"][0]["function"] == "make_row"
    assert_figures_agree(report)
    replayed = json.loads(heapspy("report", tmp_path / "kill.rec", "--json", "-").stdout)
    assert replayed["processes"][0]["peak"] == process["peak"]


@pytest.mark.x86
def test_a_spike_in_python(start, spy):
    target = start("/usr/bin/python3", EXPORTER)
    watch = spy(target, "--scan-above", "40M")
    assert target.ask("150000") == "up" and watch.await_message("heapspy: scanned after")
    target.ask("down")
    peak = watch.finish()["processes"][0]["peak"]
    part = peak["parts"][0]
    assert (peak["shape"], part["function"], part["line"]) == ("spike", "build_report", 12)
    assert "rows" in part["holder"] and part["live_bytes"] > 0.7 * peak["rise_bytes"]


@pytest.mark.parametrize(
    "words, cause",
    [
        (["--scan-above", "lots"], "wants a size such as"),
        (["--scan-above", "101%"], "a percentage up to 100%"),
        (["--scan-above", "1G", "--scan", "never"], "so not --scan never"),
    ],
)
def test_a_bad_threshold(start, words, cause):
    result = heapspy("--pid", start("peaks").pid, *words)
    assert result.returncode == 2 and cause in result.stderr
