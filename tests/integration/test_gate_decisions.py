"""The gate passes no leak, and fails no clean program, by what it makes of the evidence."""

import json
import signal
import subprocess

import pytest

from support import made_up
from support.launchers import GATE, PROGRAM
from support.processes import HEAPSPY, Child, Lines, heapspy
from support.pythons import PYTHONS, SCRIPTS

SAMPLED_GATE = [word for word in GATE if word != "--exact"]


def words_of(result):
    return " ".join(result.stdout.split())


def judge(*arguments):
    return heapspy(*arguments, "--fail-on", "lost")


@pytest.mark.parametrize("meanwhile", [[], ["list 3000"], ["lost-objects 50"]], ids=str)
def test_what_was_lost_before_a_watch_fails_it(start, record, tmp_path, meanwhile):
    target = start("holdings")
    target.ask("pointers 10000")
    saved = made_up.save(tmp_path / "saved", record(target, *meanwhile))
    (tmp_path / "rules").write_text("leak:lose_objects\n")
    for options in ([], ["--suppressions", tmp_path / "rules"], ["--min-rate", "1GiB/s"]):
        result = judge("report", saved, *options)
        assert result.returncode == 1
        assert "nothing points to 1.9 MiB" in words_of(result).split("Resident memory")[0]
    assert judge("report", saved, "--min-bytes", "3MiB").returncode == 0


def test_a_rule_covers_the_blocks_that_its_site_lost_before_the_watch(start, record, tmp_path):
    target = start("holdings")
    target.ask("pointers 10000")
    saved = made_up.save(tmp_path / "saved", record(target, "pointers 100"))
    (tmp_path / "rules").write_text("leak:lose_pointers\n")
    assert judge("report", saved, "--suppressions", tmp_path / "rules").returncode == 0


def test_an_earlier_scan_is_no_check_of_the_end(start, spy, tmp_path):
    target = start("holdings")
    watch = spy(target, "--scan-every", 1, "--record", tmp_path / "recording")
    assert watch.await_message("heapspy: scanned after")
    target.signal(signal.SIGKILL)
    report = watch.report()
    assert report["processes"][0]["scan"]["lost_blocks"] == 0
    for saved in (made_up.save(tmp_path / "saved", report), tmp_path / "recording"):
        result = judge("report", saved)
        assert result.returncode == 3 and "there was no later one" in result.stderr


@pytest.fixture
def run_with_daemon(keep, tmp_path):
    """The daemon waits for its input, which stays open until the test ends."""

    def run(*options):
        script = f"{PROGRAM} clean && sh -c 'exec {tmp_path}/server daemon serve'"
        (tmp_path / "server").write_bytes(PROGRAM.read_bytes())
        (tmp_path / "server").chmod(0o755)
        command = [HEAPSPY, *GATE, "--json", tmp_path / "saved", "-o", tmp_path / "text", *options]
        child = keep(
            Child(
                [*command, "--", "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        )
        assert Lines(child.process.stdout).next() == "ready"
        return child.wait(), (tmp_path / "text").read_text()

    return run


def test_a_daemon_that_is_let_go_was_not_checked(run_with_daemon, validate, tmp_path):
    status, text = run_with_daemon("--record", tmp_path / "recording")
    assert status == 3 and "Not checked in full" in text and "No leaks" not in text
    report = json.loads((tmp_path / "saved").read_text())
    validate(report)
    [notice] = [each for each in report["notices"] if each["kind"] == "left-running"]
    [daemon] = [each for each in report["processes"] if each["end"] == "detached"]
    assert notice["subject"] == "server" and notice["reported_by"] == [daemon["pid"]]
    result = judge("report", tmp_path / "recording")
    assert result.returncode == 3 and "server was still running" in result.stderr


def test_a_daemon_can_be_left_out(run_with_daemon):
    status, text = run_with_daemon("--only", "checked")
    assert status == 0 and "No leaks" in text


@pytest.mark.jumps
def test_a_forked_child_does_not_pass_because_its_leak_was_not_sampled():
    assert heapspy(*SAMPLED_GATE, "--", PROGRAM, "fork", "rare-leak").returncode in (1, 3)
    assert heapspy(*SAMPLED_GATE, "--", PROGRAM, "fork", *["clean"] * 500).returncode == 0


@pytest.mark.tools
def test_locks_that_python_drops_at_a_fork_are_listed_and_no_leak(start):
    master = start(PYTHONS["debian"], SCRIPTS / "forked_logger.py")
    result = heapspy("scan", "--pid", master.pid, "--follow-children", "--json", "-")
    processes = json.loads(result.stdout)["processes"]
    assert [each["diagnosis"] for each in processes] == ["undecided"] * 2
    assert processes[1]["scan"]["lost_blocks"] >= 8
    text = words_of(heapspy("scan", "--pid", master.pid, "--follow-children"))
    assert (
        "Next to nothing is lost" in text
        and "Lost in the whole heap" in text
        and "small loss" in text
    )


def test_diff_passes_an_unchanged_leak_in_a_busy_process(start, tmp_path):
    def scan(name):
        heapspy("scan", "--pid", target.pid, "--json", tmp_path / name).check_returncode()
        return tmp_path / name

    target = start("churning_leaker")
    target.ask("lose 2000")
    scans = [scan(str(number)) for number in range(4)]
    for older in scans:
        for newer in scans:
            assert judge("diff", older, newer).returncode != 1
    target.ask("lose 500")
    assert judge("diff", scans[0], scan("worse")).returncode == 1


def test_a_process_is_known_by_more_than_its_pid(start, spy, tmp_path):
    def instance(*arguments):
        return json.loads(heapspy(*arguments, "--json", "-").stdout)["processes"][0]["instance"]

    one, other = start("holdings"), start("holdings")
    spy(one, "--record", tmp_path / "recording").finish()
    assert instance("scan", "-p", one.pid) == instance("report", tmp_path / "recording")
    assert instance("scan", "-p", one.pid) != instance("scan", "-p", other.pid)


@pytest.mark.parametrize("options", [[], ["--exact"]], ids=str)
def test_diff_of_two_runs_fails_on_one_more_lost_block(tmp_path, options):
    def run(name, leaks):
        command = [PROGRAM, *["leak"] * leaks]
        heapspy("run", *options, "--json", tmp_path / name, "--", *command).check_returncode()
        return tmp_path / name

    old = run("old", 30)
    assert judge("diff", old, run("same", 30)).returncode == 0
    assert judge("diff", old, run("more", 31)).returncode == 1


@pytest.mark.tools
@pytest.mark.parametrize("name", PYTHONS)
def test_what_a_program_frees_as_it_ends_is_no_fragmentation(name):
    script = "blocks = [bytes(1000) + b'x' for _ in range(40000)]; last = bytes(9000) + b'x'"
    result = heapspy("run", "--json", "-", "--", PYTHONS[name], "-c", script)
    [process] = json.loads(result.stdout)["processes"]
    assert process["diagnosis"] != "fragmentation"


def test_a_run_is_as_long_as_its_command_and_costs_less_than_all_of_it(kind, tmp_path):
    script = f"{PROGRAM} one-of-many; sleep 0.5; {PROGRAM} one-of-many"
    options = ["--breakpoints", kind, "--only", "checked", "--record", tmp_path / "recording"]
    result = heapspy(*GATE, *options, "--json", "-", "--", "sh", "-c", script)
    replayed = heapspy("report", tmp_path / "recording", "--json", "-")
    for report in map(json.loads, (result.stdout, replayed.stdout)):
        watch = report["watch"]
        assert watch["seconds"] >= 0.5 and 0 < watch["overhead"] < 1 and watch["held_seconds"] > 0
