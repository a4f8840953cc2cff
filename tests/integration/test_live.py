"""What can be seen and saved while the watch goes on."""

import json
import os
import re
import signal

import pytest

from support import inspection
from support.processes import HEAPSPY, TARGETS, Child, wait_until
from support.reports import total


@pytest.fixture
def leaky(start):
    target = start("corpus", "pointer", "window")
    target.ask("go")
    return target


def watch_in(terminal, target, prefix=""):
    terminal.type(f"stty -g > before; {prefix} {HEAPSPY} -p {target.pid}")
    terminal.await_text("Growth: blocks pile up")
    return inspection.children(int(terminal.state("pane_pid")))[0]


def test_keys_open_sort_scan_save_and_quit(terminal, leaky, validate, tmp_path):
    watch_in(terminal, leaky)
    assert re.search(
        r"growing +\d+ KiB/s +\d\S* .iB  [▁-█]{12}  filled at corpus", terminal.screen()
    )
    assert "overhead" in terminal.screen() and "Resident memory" in terminal.screen()
    terminal.press("Right")
    terminal.await_text("drop_pointer at corpus.cpp")
    terminal.press("Left")
    terminal.await_text("drop_pointer at corpus.cpp", present=False)
    terminal.press("o", "o", "o")
    terminal.await_text("sort: allocated")
    assert terminal.screen().index("transient") < terminal.screen().index("growing ")
    terminal.press("s")
    terminal.await_text("Leak: memory is being lost")
    assert "\x1b[31m" in terminal.screen("-e")
    terminal.press("w")
    terminal.await_text("saved heapspy-")
    validate(json.loads((tmp_path / f"heapspy-{leaky.pid}.json").read_text()))

    for width, height in ((20, 4), (140, 40)):
        terminal.tmux("resize-window", "-x", width, "-y", height)
    wait_until(lambda: "q quit" in terminal.screen().splitlines()[39], "it fills the window")
    terminal.press("q")
    terminal.await_text("The detach was verified")
    terminal.check_restored()
    assert inspection.stub_mappings(leaky.pid) == inspection.children(leaky.pid) == []


@pytest.mark.parametrize("options", ["", "--follow-children"])
def test_a_report_job_that_fails_is_reported_and_the_view_goes_on(terminal, leaky, options):
    terminal.type(f"HEAPSPY_FAULT=job:1:fail {HEAPSPY} -p {leaky.pid} {options}")
    terminal.await_text("no report so far")
    terminal.await_text("Growth: blocks pile up")


@pytest.mark.jumps
@pytest.mark.long
def test_a_scan_during_an_exact_watch_misses_no_event(terminal, start, tmp_path):
    target = start("restless", "table", 50_000)
    terminal.type(f"{HEAPSPY} -p {target.pid} --exact --json out.json")
    terminal.await_text("q quit")
    terminal.press("s")
    terminal.await_text("scanned after")
    terminal.press("q")
    terminal.await_text("The detach was verified")
    watch = json.loads((tmp_path / "out.json").read_text())["watch"]
    assert watch["exact"] and watch["dropped_events"] == 0 and watch["samples"] > 100_000


def test_a_small_window_keeps_line_numbers_and_marks_hidden_rows(terminal, start, build, tmp_path):
    names = [f"a_function_with_a_name_that_is_too_long_for_the_row_{n}" for n in range(20)]
    source = tmp_path / "service.c"
    source.write_text(
        "#include <stdlib.h>\n#include <unistd.h>\nvoid* volatile sink;\n"
        + "".join(
            f"static void {name}(void) {{ sink = malloc({500 + n}); }}\n"
            for n, name in enumerate(names)
        )
        + 'int main(void) { if (write(1, "ready\\n", 6)) while (!usleep(5000)) {'
        + "".join(f"{name}();" for name in names)
        + "}}"
    )
    terminal.type(f"{HEAPSPY} -p {start(build(source, 'gcc')).pid} --exact")
    below = re.compile(r"↓ (\d+) more, \1 leaking")
    wait_until(lambda: below.search(terminal.screen()), "every row is a leak")
    screen = terminal.screen()
    rows = re.findall(r"^growing .* a_function\S* at service.c:\d+$", screen, re.MULTILINE)
    assert len(rows) + int(below.search(screen)[1]) == len(names)
    terminal.press("NPage", "NPage")
    wait_until(lambda: re.search(r"↑ (\d+) more, \1 leaking", terminal.screen()), "it scrolls")


def test_workers_have_one_headline_and_a_table(terminal, start):
    master = start("prefork")
    terminal.type(f"{HEAPSPY} -p {master.pid} --follow-children")
    terminal.await_text("in 1 of 5 processes")
    assert re.search(rf"COMMAND\n +{master.numbers('list')[0]}  growth", terminal.screen())


def test_no_colour_and_no_unicode(terminal, leaky):
    watch_in(terminal, leaky, "NO_COLOR=1 LANG=C")
    assert (
        not re.search(r"\x1b\[(\d+;)*3[0-8]", terminal.screen("-e")) and terminal.screen().isascii()
    )


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGSEGV", "SIGTSTP"])
@pytest.mark.long
def test_the_terminal_is_always_restored(terminal, leaky, name):
    pid = watch_in(terminal, leaky)
    os.kill(pid, getattr(signal, name))
    wait_until(lambda: terminal.state("pane_current_command") == "bash", "the shell is back")
    terminal.check_restored()
    if name == "SIGTSTP":
        terminal.type("fg")
        terminal.await_text("q quit")
        terminal.press("q")
        terminal.await_text("The detach was verified")


def read_when(path, condition):
    def is_ready():
        return path.exists() and condition(json.loads(path.read_text()))

    wait_until(is_ready, "the report is current")
    return json.loads(path.read_text())


@pytest.mark.parametrize("options", [[], ["--breakpoints", "trap"], ["--follow-children"]], ids=str)
def test_a_signal_saves_the_report_and_the_watch_goes_on(start, keep, validate, options, tmp_path):
    target = start("holdings")
    path = tmp_path / "so-far.json"
    with open(tmp_path / "log", "w") as log:
        watch = keep(
            Child(
                [HEAPSPY, "-p", target.pid, "--exact", "--json", path, *options],
                stdout=log,
                stderr=log,
            )
        )
    wait_until(lambda: "heapspy: attached" in (tmp_path / "log").read_text(), "it has attached")
    for blocks in (10, 20):
        target.ask("pointers 10")
        watch.signal(signal.SIGUSR1)
        report = read_when(
            path, lambda report: total(report, "lose_pointers", "live_blocks") == blocks
        )
        validate(report)
        assert report["watch"]["in_progress"]
    watch.signal(signal.SIGINT)
    assert watch.wait() == 0 and "in_progress" not in json.loads(path.read_text())["watch"]
    assert "\x1b" not in (tmp_path / "log").read_text()


@pytest.mark.parametrize("way", ["attach", "run"])
def test_a_kill_loses_nothing_that_was_saved(leaky, keep, way, tmp_path):
    path = tmp_path / "so-far.json"
    options = ["--json", path, "--snapshot-every", "200ms"]
    command = (
        ["-p", leaky.pid, *options]
        if way == "attach"
        else ["run", *options, "--", TARGETS / "steady_load", "leak"]
    )
    reader, writer = os.pipe()
    with Child([HEAPSPY, *command], stdin=reader):
        read_when(path, lambda report: report["findings"])
    os.close(reader), os.close(writer)
    assert json.loads(path.read_text())["sites"][0]["growth_bytes_per_second"] > 100_000
