"""Nothing that the target holds can crash or hang heapspy, or reach a terminal as it is."""

import json
import os
import shutil
import signal

import pytest

from support import inspection
from support.processes import TARGETS, heapspy
from support.reports import functions


@pytest.mark.parametrize("options", [(), ("--exact",)], ids=["budget", "exact"])
@pytest.mark.jumps
def test_noise_in_the_shared_memory(start, spy, options):
    target = start("hostile")
    code = inspection.code(target.pid)
    for seed in range(6):
        watch = spy(target, *options, "-d", 0.3)
        target.ask(f"scribble {seed}")
        assert watch.report()["processes"][0]["restored"]
    assert inspection.code(target.pid) == code


def test_control_characters_in_names(start, spy, tmp_path):
    program = tmp_path / "a \x1b]0;title\x07 b"
    shutil.copy(TARGETS / "hostile", program)
    target = start(program)
    watch = spy(target, "--exact")
    target.ask("name")
    report = watch.finish()
    assert functions(report["sites"][0])[1] == "evil\x1b[2J\x07\ufffd<b>"
    (tmp_path / "saved.json").write_text(json.dumps(report))
    text = heapspy("report", tmp_path / "saved.json", "-v").stdout
    assert "evil\\x1b[2J\\x07" in text and "a \\x1b]0;title\\x07 b" in text
    as_json = heapspy("report", tmp_path / "saved.json", "--format", "json").stdout
    for output in (text, as_json, "\n".join(watch.messages)):
        assert "\x1b" not in output and "\x07" not in output


def test_a_file_that_is_cut_short_under_heapspy(start, spy, tmp_path):
    shutil.copy(TARGETS / "hostile", tmp_path / "program")
    target = start(tmp_path / "program")
    watch = spy(target, "--exact")
    target.ask("name")
    watch.signal(signal.SIGSTOP)
    target.close()
    os.truncate(tmp_path / "program", 0)
    watch.signal(signal.SIGCONT)
    assert watch.report()["sites"][0]["live_bytes"] == 100
