"""Runtimes whose own heap heapspy cannot see into."""

import json
import os
import shutil
import subprocess

import pytest

from support.processes import ROOT, heapspy
from support.reports import functions, line_of

pytestmark = [pytest.mark.needs("runtimes"), pytest.mark.tools, pytest.mark.x86]
SOURCES = ROOT / "tests" / "targets" / "runtimes"
# The heap's name, and the tool that sees into it.
WORDS = {
    "java": ("the Java heap", "jcmd"),
    "node": ("the JavaScript heap", "heap snapshot"),
    "go": ("the Go heap", "pprof"),
    "ruby": ("the Ruby heap", "ObjectSpace.dump_all"),
    "php": ("the PHP heap", "memprof"),
    "perl": ("the Perl heap", "Devel::MAT"),
}


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtimes")
    extension = folder / "extension.so"
    env = {**os.environ, "GOCACHE": str(folder / "cache"), "GOFLAGS": "-buildvcs=false"}
    for command in (
        ["gcc", "-O2", "-g", "-shared", "-fPIC", "-o", extension, SOURCES / "extension.c"],
        ["javac", "-d", folder, SOURCES / "Work.java"],
        ["/usr/bin/go", "build", "-o", folder / "work", SOURCES / "work.go"],
    ):
        subprocess.run(command, check=True, env=env)
    starts = {
        "java": [shutil.which("java"), "-XX:+UseG1GC", "-XX:-UsePerfData", "-cp", folder, "Work"],
        "node": ["/usr/bin/node", SOURCES / "work.js"],
        "go": [folder / "work"],
        "ruby": ["/usr/bin/ruby", SOURCES / "work.rb"],
        "php": ["/usr/bin/php", SOURCES / "work.php"],
        "perl": ["/usr/bin/perl", SOURCES / "work.pl"],
    }
    return lambda runtime, mode: [*starts[runtime], mode, extension]


@pytest.fixture
def watch(start, spy, commands, tmp_path):
    def run(runtime, modes):
        watches = [spy(start(*commands(runtime, mode)), "-d", 5) for mode in modes]
        for each in watches:
            report = each.report()
            assert report["processes"][0]["runtime"] == runtime
            (tmp_path / "report.json").write_text(json.dumps(report))
            yield report, " ".join(heapspy("report", tmp_path / "report.json").stdout.split())

    return run


@pytest.mark.parametrize("runtime", WORDS)
@pytest.mark.long
def test_growth_is_placed_in_the_heap_or_in_native_code(watch, runtime):
    (kept, text), (native, native_text) = watch(runtime, ["keep", "native"])
    heap, tool = WORDS[runtime]
    headline = text.split("Resident memory")[0]
    assert heap in headline and tool in headline
    assert "Leak" not in headline and "Fragmentation" not in headline
    assert kept["findings"] == [] and kept["processes"][0]["runtime_heap"]["bytes"] > 4 << 20
    if runtime == "perl":
        assert "Where the runtime gets the memory for that heap" in text and "> Perl_" in text

    lost = [each for each in native["findings"] if each["verdict"] == "lost"]
    assert [each["function"] for each in lost].count("lose_block") == 1
    assert len(lost) == (2 if runtime == "go" else 1)
    assert ("--perf-basic-prof" in native_text) <= (runtime == "node")
    assert " -g" not in text + native_text


def test_a_cgo_call_is_followed_into_its_go_callers(watch):
    ((report, _),) = watch("go", ["native"])
    by_function = {each["function"]: each for each in report["findings"]}
    assert by_function["main.label"]["line"] == line_of("runtimes/work.go", "// never freed")
    stack = functions(report["sites"][by_function["main.label"]["sites"][0]])
    assert stack[stack.index("main.label") :][:3] == ["main.label", "main.step", "main.main"]
    stack = functions(report["sites"][by_function["lose_block"]["sites"][0]])
    assert stack.count("main.descend") == 21
