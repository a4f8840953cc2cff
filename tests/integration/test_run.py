"""`run` as a gate: through other programs, for every descendant, and never blind."""

import json
import os
import re
import signal
import subprocess

import pytest

from support import inspection, launchers
from support.launchers import GATE, PROGRAM
from support.processes import HEAPSPY, NOBODY, Child, Lines, heapspy, wait_until
from support.reports import warnings_of


@pytest.fixture
def gate(tmp_path, validate):
    def run(*arguments, words=GATE):
        (tmp_path / "out.json").unlink(missing_ok=True)
        result = heapspy(*words, "--json", tmp_path / "out.json", *arguments)
        assert (tmp_path / "out.json").exists(), result.stderr
        result.report = json.loads((tmp_path / "out.json").read_text())
        validate({**result.report, "sites": result.report["sites"][:20]})
        result.found = [each["function"] for each in result.report["findings"]]
        result.notices = {each["kind"]: each for each in result.report["notices"]}
        return result

    return run


@pytest.mark.tools
@pytest.mark.parametrize("launcher", launchers.NAMES)
def test_a_leaking_test_fails_and_a_clean_one_passes(gate, launcher, kind, tmp_path):
    leaking = gate("--breakpoints", kind, *launchers.through(launcher, "leak", tmp_path))
    assert leaking.returncode == 1 and leaking.found == ["parse_header"]
    assert "Leak: 40 B lost in 1 block.\n" in leaking.stdout and "/s" not in leaking.stdout
    clean = gate("--breakpoints", kind, *launchers.through(launcher, "clean", tmp_path))
    assert clean.returncode == 0 and "\nNo leaks.\n" in clean.stdout


def test_every_short_process_is_accounted_for(gate, kind):
    steps = ["children", 6, "epoll", "children", 6, "fork", "leak"]
    result = gate("--breakpoints", kind, "--", PROGRAM, *steps)
    processes = result.report["processes"]
    assert result.returncode == 1 and len({each["pid"] for each in processes}) == 14
    assert sorted(each["start"] for each in processes) == ["exec"] * 9 + ["fork"] * 5
    assert all(each["end"] == "exited" and "scan" in each for each in processes)
    assert warnings_of(result.report) == []


def test_its_own_program_is_followed_across_exec_without_the_option(gate, kind):
    words = ["run", "--exact", "--breakpoints", kind, "--fail-on", "lost"]
    result = gate("--", PROGRAM, "thread-execs", PROGRAM, "leak", words=words)
    assert result.returncode == 1 and warnings_of(result.report) == []
    assert [each["end"] for each in result.report["processes"]] == ["exec", "exited"]


def test_without_the_option_the_children_are_named(gate, kind):
    words = ["run", "--breakpoints", kind, "--fail-on", "lost"]
    result = gate("--", PROGRAM, "children", 11, words=words)
    notice = result.notices["children-not-watched"]
    assert notice["count"] == 11 and "a fork of checked" in notice["subject"]
    assert result.returncode == 0 and "its children were not checked" in result.stdout
    if kind == "jump":
        result = gate("--", "sh", "-c", f"{PROGRAM} leak; true", words=words)
        assert result.notices["children-not-watched"]["subject"] == "checked"


def test_a_forked_child_is_not_blamed_for_its_parent(gate):
    result = gate("--", PROGRAM, "leak", "fork", "clean")
    assert [
        (each["diagnosis"], each["scan"]["lost_blocks"]) for each in result.report["processes"]
    ] == [("leak", 1), ("steady", 0)]
    assert "Leak: 40 B lost in 1 block." in result.stdout


def test_a_child_of_vfork_is_watched_from_its_exec(gate):
    processes = gate("--", PROGRAM, "children", 1).report["processes"]
    assert [(each["start"], each["diagnosis"]) for each in processes] == [("exec", "steady")] * 2


def test_one_lost_block_among_held_ones_fails(gate):
    result = gate("--", PROGRAM, "one-of-many")
    assert result.returncode == 1 and "24 B lost in 1 block" in result.stdout
    assert gate("--", PROGRAM, "one-of-many", "leak").found == ["parse_header", "make_entry"]


def test_results_that_are_freed_before_exit_are_not_lost(gate):
    result = gate("--", PROGRAM, "results")
    assert result.returncode == 0 and result.found == ["keep_results"]
    assert "No leaks." in result.stdout and "not being freed" not in result.stdout


@pytest.mark.parametrize(
    "options, status",
    [
        (["--min-bytes", 40], 1),
        (["--min-bytes", 41], 0),
        (["--min-rate", "1"], 1),
        (["--min-rate", "1GiB/s"], 0),
    ],
)
def test_a_finding_under_a_minimum_does_not_fail(gate, options, status):
    assert gate(*options, "--", PROGRAM, "leak").returncode == status


@pytest.mark.jumps
def test_a_child_is_scanned_before_a_signal_ends_it(gate):
    assert gate("--", PROGRAM, "fork", "leak", "die", int(signal.SIGTERM)).returncode == 1
    assert gate("--", PROGRAM, "fork", "clean", "die", int(signal.SIGTERM)).returncode == 0


def test_a_gate_that_could_not_check_says_why(gate):
    killed = gate("--", PROGRAM, "fork", "leak", "die", int(signal.SIGKILL))
    assert killed.returncode == 3 and "was not scanned" in killed.stderr
    assert "No leaks" not in killed.stdout
    never = gate("--scan", "never", "--", PROGRAM, "leak")
    assert never.returncode == 3 and "--scan is never" in never.stderr
    nothing = heapspy(*GATE, "--only", "other", "--", PROGRAM, "leak")
    assert nothing.returncode == 3 and "--only left out 1 program: checked" in nothing.stderr
    assert heapspy(*GATE, "--only", "other", "--", "sh", "-c", "exit 9").returncode == 9


def test_a_program_that_cannot_be_watched_is_followed_through(gate, build):
    opaque = build("checked.cpp", "g++", "-std=c++20", "-static", "-s")
    blind = gate("--", opaque, "thread-execs", PROGRAM, "clean")
    assert blind.returncode == 3 and "found no malloc" in blind.stderr
    assert gate("--", opaque, "fork", "thread-execs", PROGRAM, "leak").returncode == 1


def test_leak_sanitizer_still_works(gate, build):
    sanitized = build("checked.cpp", "g++", "-std=c++20", "-fsanitize=leak")
    result = gate("--only", "checked", "--", "sh", "-c", f"{sanitized} clean && {PROGRAM} clean")
    assert result.returncode == 0 and "not-followed" in result.notices


def test_an_ordinary_user_can_follow_children(public):
    command = [public / "heapspy", *GATE, "--", "sh", "-c", f"echo | {public}/plain_leaker; true"]
    result = subprocess.run([*NOBODY, *command], capture_output=True, text=True, timeout=60)
    assert re.search(r"and \d more processes", result.stdout) and "not checked" not in result.stdout


def watchers_of(run):
    """Its first child is the program."""
    return inspection.children(run.pid)[1:]


@pytest.mark.jumps
@pytest.mark.parametrize("victims", ["heapspy", "all"])
@pytest.mark.long
def test_a_killed_heapspy_leaves_the_tree_running(keep, victims):
    # A killed watcher may leave one EINTR.
    modes = "epoll serve" if victims == "heapspy" else "serve"
    for count in range(6):
        command = [HEAPSPY, *GATE, "--", "sh", "-c", f"{PROGRAM} {modes}; echo status $?"]
        run = keep(Child(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        answers = Lines(run.process.stdout)
        assert answers.next() == "ready"
        run.process.stdin.write(b"spawn %d\nspawn 60\n" % count)
        assert answers.next() == "done"
        for pid in [*(watchers_of(run) if victims == "all" else []), run.pid]:
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
        run.process.stdin.close()
        assert [answers.next(), answers.next()] == ["done", "status 0"]


@pytest.mark.jumps
@pytest.mark.parametrize("point", ["hand-over.prepared", "hand-over.seized"])
def test_a_child_runs_on_if_heapspy_is_killed_while_handing_it_over(point):
    script = f"{PROGRAM} clean && ({PROGRAM} clean) && echo all ran"
    result = subprocess.run(
        [HEAPSPY, *GATE, "--", "sh", "-c", script],
        env={**os.environ, "HEAPSPY_FAULT": f"{point}:1:9"},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert "all ran" in result.stdout and result.returncode == 3


def test_after_its_duration_the_tree_runs_on_untraced(keep, kind):
    command = [
        HEAPSPY,
        *GATE[:3],
        "--breakpoints",
        kind,
        "-d",
        0.3,
        "--",
        PROGRAM,
        "epoll",
        "serve",
    ]
    run = keep(Child(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    answers = Lines(run.process.stdout)
    assert answers.next() == "ready"
    wait_until(lambda: not watchers_of(run), "the watchers have ended")
    [pid] = inspection.children(run.pid)
    assert inspection.status(pid)["TracerPid"] == "0" and not inspection.stub_mappings(pid)
    run.process.stdin.write(b"spawn 3\n")
    assert answers.next() == "done"
    run.process.stdin.close()
    assert run.wait() == 0


def test_a_watch_counts_the_children_that_it_missed(start, spy, kind):
    target = start("checked", "serve")
    watch = spy(target, "--follow-children", "--breakpoints", kind)
    target.ask("spawn 90")
    report = watch.finish()
    [missed] = [each for each in report["notices"] if each["kind"] == "children-missed"]
    assert missed["count"] + len({each["pid"] for each in report["processes"]}) - 1 == 90


def test_a_scan_of_a_master_points_to_its_workers_or_takes_them_in(start):
    master = start("prefork")
    workers = master.numbers("list")
    alone = json.loads(heapspy("scan", "--pid", master.pid, "--json", "-").stdout)
    [notice] = [each for each in alone["notices"] if each["kind"] == "children-not-watched"]
    assert sorted(notice["pids"]) == sorted(workers)
    whole = json.loads(heapspy("scan", "-p", master.pid, "--follow-children", "--json", "-").stdout)
    assert sorted(each["pid"] for each in whole["processes"]) == sorted([master.pid, *workers])
