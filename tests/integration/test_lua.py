import json
import re

import shutil
import subprocess
from collections import Counter

import pytest

from support.lua import LuaNginx
from support.processes import BUILD, HEAPSPY, ROOT, TARGETS, Child, open_to_anyone, wait_until
from support.reports import leaks, line_of

pytestmark = pytest.mark.needs("lua")
SCRIPTS = open_to_anyone(ROOT / "tests" / "targets" / "lua")
UPSTREAM = BUILD / "upstream-luajit" / "usr" / "bin" / "luajit"
INTERPRETERS = {
    "lua5.1": ["/usr/bin/lua5.1"],
    "lua5.4": ["/usr/bin/lua5.4"],
    "luajit-upstream-off": [UPSTREAM, "-joff"],
    "luajit-openresty-off": ["/usr/bin/luajit", "-joff"],
}
COMPILERS = {"luajit-upstream": [UPSTREAM], "luajit-openresty": ["/usr/bin/luajit"]}
HOSTS = {
    f"{lua}-{how}": [TARGETS / f"{lua}_{how}"]
    for lua in ("lua5.1", "lua5.4", "luajit")
    for how in ("shared", "linked")
}
VMS = {**INTERPRETERS, **COMPILERS, **HOSTS}


@pytest.fixture
def lua(start):
    def run(vm, script, *arguments):
        module = TARGETS / (vm.split("-")[0] + "_module.so")
        return start(*VMS[vm], SCRIPTS / script, *arguments, env={"LUA_CPATH": str(module)})

    return run


@pytest.fixture
def first_report_of_a_leak(keep, tmp_path):
    def watch(target):
        path = tmp_path / "report.json"
        options = ["--lua", "--snapshot-every", "0.5s", "--json", path]
        keep(Child([HEAPSPY, "--pid", getattr(target, "pid", target), *options]))
        latest = {}

        def has_finding():
            latest.update(json.loads(path.read_text()) if path.exists() else {})
            return latest.get("findings")

        wait_until(has_finding, "a leak is found")
        return latest

    return watch


def lua_frames(site):
    return [frame for frame in site["stack"] if frame.get("language") == "lua"]


def lines(site):
    return [frame.get("line") for frame in lua_frames(site)]


def marked(script, mark):
    return line_of("lua/" + script, "-- " + mark)


@pytest.mark.parametrize(
    "vm, kept",
    [
        ("lua5.1", "table"),
        ("lua5.4", "closure"),
        ("luajit-upstream-off", "string"),
        ("luajit-openresty", "table"),
    ],
)
def test_the_function_that_keeps_objects_is_first(lua, first_report_of_a_leak, vm, kept):
    report = first_report_of_a_leak(lua(vm, "leaks.lua", kept))
    first = report["findings"][0]
    assert (first["verdict"], first["function"]) == ("growing", "keep_" + kept)
    assert first["file"] == str(SCRIPTS / "leaks.lua")
    site = report["sites"][first["sites"][0]]
    text = (SCRIPTS / "leaks.lua").read_text().splitlines()[first["line"] - 1]
    assert site["stack"][site["blamed_frame"]]["source"] == text.strip()
    assert {finding["function"] for finding in report["findings"]} == {"keep_" + kept}
    assert all(site["verdict"] != "lost" for site in report["sites"])


@pytest.mark.parametrize("vm", ["lua5.1", "lua5.4", "luajit-openresty"])
def test_a_leak_among_coroutines_and_recursion_is_one_line(lua, first_report_of_a_leak, vm):
    report = first_report_of_a_leak(lua(vm, "busy.lua", "plain"))
    assert {finding["function"] for finding in report["findings"]} == {"remember"}


@pytest.mark.parametrize("vm, ballast", [("lua5.4", 0), ("luajit-upstream", 1_000_000)])
def test_a_collectors_sawtooth_is_no_leak(lua, spy, vm, ballast):
    report = spy(lua(vm, "leaks.lua", "nothing", 200, ballast), "--lua", "-d", 4).report()
    assert any(lua_frames(site) for site in report["sites"])
    assert leaks(report) == []


@pytest.mark.parametrize("vm", INTERPRETERS)
def test_a_name_that_is_data_is_not_shown(lua, record, vm):
    report = record(lua(vm, "naming.lua"), "hunter2", options=["--lua"])
    frames = [frame for site in report["sites"] for frame in lua_frames(site)]
    assert "hunter2" not in json.dumps(report)
    names = {frame.get("line"): frame.get("function") for frame in frames}
    assert names[marked("naming.lua", "by data")] is None
    assert names[marked("naming.lua", "by code")] == "spelled"
    assert "[string]" in {frame["file"] for frame in frames}


def test_a_leak_in_an_nginx_worker_is_first(keep, first_report_of_a_leak, tmp_path):
    server = keep(LuaNginx(tmp_path, SCRIPTS / "handler.lua"))
    keep(server.load(70))
    report = first_report_of_a_leak(server.workers()[0])
    assert [finding["function"] for finding in report["findings"]] == ["remember"]
    assert server.answers()


@pytest.mark.parametrize("vm", [*INTERPRETERS, *HOSTS])
def test_stacks_pass_through_every_kind_of_call(lua, record, vm):
    paths = {
        "protected": ["leaf", "in_pcall", "protected"],
        "resumed": ["leaf", "in_coroutine", "resumed"],
        "indexed": ["leaf", "in_metamethod", "indexed"],
        "called_back": ["leaf", "in_callback", "called_back"],
        "variadic": ["leaf", "with_varargs", "variadic"],
        "object": ["leaf", "method", "object"],
        "tail": ["leaf", "tail"],
    }
    commands = [word + " 5" for word in [*paths, "generated", "native", "machine"]]
    report = record(lua(vm, "paths.lua"), *commands, options=["--lua"])
    loop = line_of("lua/paths.lua", "commands[word](n)")

    def sites_at(*wanted):
        return [site for site in report["sites"] if lines(site) == [*wanted, loop]]

    for marks in paths.values():
        sites = sites_at(*(marked("paths.lua", mark) for mark in marks))
        assert sites, marks
        assert all(site["stack_complete"] for site in sites)
        assert not any(frame.get("approximate") for site in sites for frame in site["stack"])

    site = sites_at(*(marked("paths.lua", mark) for mark in paths["called_back"]))[0]
    wanted = ["leaf", "in_callback", "call_back", "called_back", "main chunk"]
    names = [frame.get("function", "").split(".")[-1] for frame in site["stack"]]
    assert [name for name in names if name in wanted] == wanted

    assert lua_frames(sites_at(3, marked("paths.lua", "generated"))[0])[0]["file"] == "generated"
    (lost,) = [site for site in sites_at(marked("paths.lua", "native")) if site["live_bytes"] > 777]
    assert (lost["allocated_bytes"], lost["stack"][1]["function"]) == (5 * 777, "lose")

    later = [site for site in report["sites"] if lines(site)[:1] == [3]]
    later = [site for site in later if lua_frames(site)[0]["file"] == "other"]
    assert sum(site["allocated_blocks"] for site in later) >= 5 * 50
    assert sum(site["live_bytes"] for site in later) == 0


def test_trap_breakpoints_give_lua_frames_too(lua, record):
    target = lua("luajit-upstream-off", "paths.lua")
    report = record(target, "protected 5", options=["--lua", "--breakpoints", "trap"])
    wanted = [marked("paths.lua", mark) for mark in ("leaf", "in_pcall", "protected")]
    assert sum(s["allocated_blocks"] for s in report["sites"] if lines(s)[:3] == wanted) == 5


def blocks_by_line(report, certain_only):
    counts = Counter()
    for site in report["sites"]:
        frames = lua_frames(site)
        is_certain = frames and "line" in frames[0] and not frames[0].get("approximate")
        if is_certain or not certain_only:
            counts[frames[0]["line"] if is_certain else None] += site["allocated_blocks"]
    return counts


@pytest.mark.parametrize("vm", COMPILERS)
def test_lines_on_traces_are_those_of_the_interpreter_or_marked(lua, record, vm):
    def run(name):
        target = lua(name, "lines.lua")
        target.ask("3000")
        return record(target, "3000", options=["--lua"])

    truth = blocks_by_line(run(vm + "-off"), True)
    report = run(vm)
    certain = blocks_by_line(report, True)
    for mark in ("fields", "list", "twin", "text", "new", "describe", "key"):
        assert truth[marked("lines.lua", "makes " + mark)] >= 1000
    # The compiler allocates a little for itself.
    assert all(blocks <= truth[line] + 30 for line, blocks in certain.items())
    assert sum(certain.values()) >= 0.75 * sum(blocks_by_line(report, False).values())


@pytest.mark.parametrize("vm", ["lua5.1", "lua5.4", "luajit-upstream"])
@pytest.mark.parametrize("options", [["--max-overhead", 50], ["--sample-interval", 512]])
def test_recursion_and_flushes_harm_nothing(lua, spy, vm, options):
    target = lua(vm, "paths.lua")
    watch = spy(target, "--lua", *options)
    assert target.ask("storm 200") == "done"
    report = watch.finish()
    assert report["watch"]["samples"] > 200 and report["processes"][0]["restored"]
    storm = line_of("lua/paths.lua", "function commands.storm")
    descend = line_of("lua/paths.lua", "local function descend")
    for site in report["sites"]:
        if site["stack_complete"] and lines(site)[:1] in ([descend + 1], [descend + 2]):
            assert lines(site)[-2] == storm + 1
    assert target.ask("storm 10") == "done"
    assert target.finish() == 0


def test_luajits_arenas_are_not_counted_beside_its_objects(lua, record):
    report = record(lua("luajit-upstream-off", "paths.lua"), "hoard 20000", options=["--lua"])
    assert sum(site["live_blocks"] for site in report["sites"]) >= 20000
    assert [site for site in report["sites"] if "resident_bytes" in site] == []


@pytest.mark.parametrize("vm, name", [("lua5.4", "Lua 5.4"), ("luajit-shared", "LuaJIT 2.1")])
def test_a_vm_is_noticed_without_the_option(lua, record, vm, name):
    report = record(lua(vm, "paths.lua"), "native 1")
    assert any(name in warning and "--lua" in warning for warning in report["warnings"])
    assert not any(lua_frames(site) for site in report["sites"])


def test_an_unknown_build_is_refused_by_name(start, record, tmp_path):
    program = tmp_path / "lua"
    shutil.copy("/usr/bin/lua5.4", program)
    program.write_bytes(re.sub(rb"Lua 5\.4", b"Lua 5.9", program.read_bytes()))
    assert "5.9" in subprocess.check_output([program, "-v"], text=True)
    report = record(start(program, SCRIPTS / "lines.lua"), "10", options=["--lua"])
    assert any("no frames of Lua 5.9" in warning for warning in report["warnings"])
    assert report["sites"] and not any(lua_frames(site) for site in report["sites"])
