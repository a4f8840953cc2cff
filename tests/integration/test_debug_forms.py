"""Each form of debug information is read, or the report says exactly why it was not."""

import json
import os
import socket
import subprocess

import pytest

from support.processes import heapspy
from support.reports import functions, line_of

pytestmark = pytest.mark.tools
LIBDW = subprocess.getoutput("pkg-config --modversion libdw")


def run(*command):
    subprocess.run(command, check=True)


def split(*flags):
    return lambda build, source: build(source, "gcc", "-gsplit-dwarf", *flags)


def packaged(build, source):
    program = split("-gdwarf-4")(build, source)
    run("dwp", "-e", program, "-o", f"{program}.dwp")
    for part in program.parent.glob("*.dwo"):
        part.unlink()
    return program


def with_dwz_5(build, source):
    programs = [build(source, "gcc", name=name) for name in ("program", "other")]
    run("dwz", "-5", "--relative", "-m", programs[0].with_name("common.sup"), *programs)
    return programs[0]


def with_zstd(build, source):
    program = build(source, "gcc")
    run("objcopy", "--compress-debug-sections=zstd", program)
    return program


def unread(report):
    return [each["cause"] for each in report["notices"] if each["kind"] == "unread-debug-info"]


def advice(report):
    return " ".join(each["message"] for each in report["notices"])


def has_types(found):
    counts = {row["name"]: row["blocks"] for row in found["types"]}
    certain = {holder["path"] for holder in found["holders"] if holder["certain"]}
    return counts.get("job") == 1000 and {"main: queue", "g_table->names"} <= certain


def has_lines(report):
    """The innermost is a call that was inlined, which a line table alone does not name."""
    site = next(site for site in report["sites"] if site["live_bytes"] == 1000)
    return functions(site)[1:3] == ["inlined_helper", "static_keeper"] and [
        frame["line"] for frame in site["stack"][1:3]
    ] == [line_of("plain_leaker.c", f"The {which} line") for which in ("inlined", "calling")]


@pytest.mark.parametrize(
    "make, least_libdw",
    [
        pytest.param(split(), "0", id="split"),
        pytest.param(split("-gdwarf-4"), "0", id="split in GNU's way"),
        pytest.param(with_dwz_5, "0", id="dwz -5"),
        pytest.param(with_zstd, "0.189", id="zstd"),
        pytest.param(packaged, "0.191", id="dwp", marks=pytest.mark.needs("compilers")),
    ],
)
def test_a_form_is_read_as_far_as_libdw_can(start, build, scan, record, make, least_libdw):
    with start(make(build, "typed/jobs.c")) as target:
        found = scan(target)
    report = record(start(make(build, "plain_leaker.c")), "go")
    if LIBDW >= least_libdw:
        assert has_types(found) and has_lines(report) and not unread(found["report"])
    else:
        [cause] = unread(found["report"])
        assert f"needs elfutils {least_libdw}, and heapspy has {LIBDW}" in cause
        assert "Install its debug package" not in advice(found["report"])


@pytest.mark.parametrize("make, suffix", [(split(), ".dwo"), (with_dwz_5, ".sup")])
@pytest.mark.parametrize("is_pipe", [False, True])
def test_a_part_that_is_missing_is_named(start, build, scan, make, suffix, is_pipe):
    program = make(build, "typed/jobs.c")
    [part] = program.parent.glob("*" + suffix)
    part.unlink()
    if is_pipe:
        os.mkfifo(part)
    [cause] = unread(scan(start(program))["report"])
    assert part.name in cause


def test_a_finding_says_that_its_inlined_calls_are_missing(start, build, spy):
    program = build("steady_load.cpp", "g++", "-std=c++20", "-gsplit-dwarf")
    [part] = program.parent.glob("*.dwo")
    part.unlink()
    report = spy(start(program, "leak"), "-d", 1).report()
    [cause] = unread(report)
    assert report["findings"] and part.name in cause


@pytest.mark.debuginfod
def test_a_debuginfod_server_that_is_down_is_named(start, build, spy, tmp_path):
    target = start(build("steady_load.cpp", "g++", "-std=c++20", "-s"), "leak")
    saved = tmp_path / "saved.json"
    saved.write_text(json.dumps(spy(target, "-d", 0.5).report()))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {
            "DEBUGINFOD_URLS": "http://127.0.0.1:%d" % closed.getsockname()[1],
            "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
            "no_proxy": "127.0.0.1",
        }
        for command in (
            ["-p", target.pid, "-d", 0.5],
            ["scan", "-p", target.pid],
            ["report", saved],
        ):
            result = heapspy(*command, "--debuginfod", "--format", "json", env=env)
            words = advice(json.loads(result.stdout))
            assert words.count("could not be asked: Connection refused") == 1, command
            assert "--debuginfod" not in words, command
