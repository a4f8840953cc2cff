"""Options, streams, files and exit status."""

import json
import os
import stat
import subprocess

import pytest

from support.processes import HEAPSPY, ROOT, Child, Lines, heapspy
from support.reports import total

SAMPLES = sorted((ROOT / "tests" / "samples").glob("report-*.json"))


@pytest.mark.parametrize(
    "arguments, words",
    [
        ([], "--pid"),
        (["--pid", "abc"], "--pid wants one process id, not 'abc'"),
        (["--pid", "0"], "--pid wants"),
        (["--pid", "PID", "-d", "soon"], "--duration wants a time"),
        (["--pid", "PID", "-d", "0"], "--duration wants a time"),
        (["--pid", "PID", "--sample-interval", "0"], "--sample-interval wants a size"),
        (["--pid", "PID", "--max-overhead", "200%"], "--max-overhead wants a percentage"),
        (["--pid", "PID", "--exact", "--sample-interval", "4k"], "excludes"),
        (["--pid", "PID", "--breakpoints", "both"], "jump or trap"),
        (["--pid", "PID", "--seed", "-1"], "--seed wants"),
        (["--pid", "PID", "--jobs", "0"], "--jobs wants a number from 1 to 64"),
        (["--pid", "PID", "--frobnicate"], "--frobnicate"),
        (["--pid", "PID", "--json", "/no/such/folder/out.json"], "No such file or directory"),
        (["--pid", "PID", "--json", "/tmp"], "Is a directory"),
        (["--pid", "PID", "report", "x"], "cannot come before 'report'"),
        (["--pid", "PID", "--snapshot-every", "1s"], "needs --json FILE"),
        (["--pid", "PID", "--scan", "maybe"], "auto, always or never"),
        (["scan"], "say which process to scan"),
        (["diff", "one"], "2"),
        (["report", "x", "--format", "pdf"], "speedscope or massif"),
        (["--log-file=/dev/null", "run", "--", "true"], "--log-file needs --fail-on"),
        (["report"], "FILE is required"),
        (["report", "/no/such/file"], "cannot read '/no/such/file'"),
        (["clean"], "--pid is required"),
    ],
)
def test_bad_usage_gets_one_line_before_the_target_is_touched(start, arguments, words):
    target = start("idle")
    result = heapspy(
        *[target.pid if word == "PID" else word for word in arguments],
        env={"HEAPSPY_FAULT": "list"}
    )
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("heapspy: ") and result.stderr.count("\n") == 1
    assert words in result.stderr


def test_help_has_examples():
    result = heapspy("--help")
    assert result.returncode == 0 and "heapspy --pid 1234" in result.stdout
    assert "--format" in heapspy("report", "--help").stdout


def test_a_saved_report_reads_as_the_watch_printed_it(start, validate, tmp_path):
    saved = tmp_path / "report.json"
    saved.write_text("old")
    saved.chmod(0o640)
    watch = heapspy(
        "-p",
        start("steady_load", "leak", "churn").pid,
        "-d",
        1.6,
        "--json",
        saved,
        "--fail-on-leak",
    )
    assert watch.returncode == 1
    assert watch.stderr.startswith("heapspy: attached") and " live from " in watch.stderr
    assert "#1  lost" in watch.stdout and "inlined_copy at steady_load.cpp:" in watch.stdout
    validate(json.loads(saved.read_text()))
    assert os.listdir(tmp_path) == ["report.json"] and stat.S_IMODE(saved.stat().st_mode) == 0o640

    assert heapspy("report", saved).stdout == watch.stdout
    assert heapspy("report", saved, "--fail-on-leak").returncode == 1
    assert (
        heapspy("report", "-", "--format", "json", input=saved.read_text()).stdout
        == saved.read_text()
    )


def test_the_targets_exit_ends_the_watch_with_a_report(start, spy, kind):
    target = start("many_stacks")
    watch = spy(target, "--exact", "--breakpoints", kind)
    target.tell("hold 50")
    assert target.finish() == 0
    report = watch.report()
    assert report["processes"][0]["end"] == "exited"
    assert total(report, "hold_block", "live_bytes") == 50 * 48


def test_the_text_survives_when_the_json_cannot_be_written(start, keep, tmp_path):
    folder = tmp_path / "vanishing"
    folder.mkdir()
    target = start("idle")
    watch = keep(
        Child(
            [HEAPSPY, "-p", target.pid, "--json", folder / "out.json"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    )
    assert Lines(watch.process.stderr).next().startswith("heapspy: attached")
    folder.rmdir()
    target.finish()
    assert watch.wait() == 2 and b"until it exited" in watch.process.stdout.read()


def test_closed_standard_streams_do_no_harm(start, tmp_path):
    target = start("idle")
    result = heapspy(
        "-p",
        target.pid,
        "-d",
        0.05,
        "--json",
        tmp_path / "out.json",
        prefix=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"],
    )
    assert (
        result.returncode == 2 and json.loads((tmp_path / "out.json").read_text())["version"] == 1
    )
    assert target.ask("hello") == "ok"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_report_of_each_format_version_opens_whole(sample, validate):
    again = json.loads(heapspy("report", sample, "--format", "json").stdout)
    assert again == json.loads(sample.read_text())
    validate(again)
    assert "#1  lost" in heapspy("report", sample).stdout


@pytest.mark.parametrize(
    "change",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n\r\n",
        lambda text: json.dumps(
            {**json.loads(text), "later": [{}]}, sort_keys=True, indent=8
        ).encode(),
        lambda text: text.decode().encode("utf-16"),
    ],
    ids=["windows", "rewritten", "utf-16"],
)
def test_a_report_as_people_save_it_reads_the_same(change, tmp_path):
    (tmp_path / "saved.json").write_bytes(change(SAMPLES[0].read_bytes()))
    assert heapspy("report", tmp_path / "saved.json").stdout == heapspy("report", SAMPLES[0]).stdout


@pytest.mark.parametrize(
    "change, words",
    [
        (lambda text: b"", "it is empty"),
        (lambda text: text[:900], "not valid JSON: parse error at line"),
        (lambda text: b"\xff\xfe{\x00\x00\xd8", "starts like UTF-16"),
        (lambda text: b'{"sites": [{}]}', "not a heapspy report"),
        (lambda text: b"[" * 100000, "nested more than 32 deep"),
        (lambda text: text.replace(b'"version": 1', b'"version": 2'), "version 2"),
        (
            lambda text: text.replace(b'"live_blocks":', b'"live_blocks":-', 1),
            "sites[0].live_blocks",
        ),
        (lambda text: text.replace(b'"sites":[0', b'"sites":[999'), "findings[0].sites"),
    ],
)
def test_a_damaged_report_is_named_with_the_place(change, words, tmp_path):
    (tmp_path / "bad.json").write_bytes(change(SAMPLES[0].read_bytes()))
    result = heapspy("report", tmp_path / "bad.json")
    assert result.returncode == 2 and "bad.json" in result.stderr and words in result.stderr
