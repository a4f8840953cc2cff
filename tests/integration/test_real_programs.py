"""Unmodified programs from Debian, under load."""

import itertools
import os
import shutil
import socket
import subprocess

import pytest

from support.machine import release_of
from support.processes import ROOT, Program
from support.reports import functions, leaks, total
from support.servers import Memcached, Nginx, PythonServer, Redis, exchange


@pytest.mark.parametrize("name", ["jq", "nginx", "python3", "redis"])
@pytest.mark.needs("servers")
def test_cached_rules_and_copies_give_the_stacks_of_plain_libunwind(keep, spy, tmp_path, name):
    if name == "jq":
        jq = ["jq", "--unbuffered", "-r", 'if . == 0 then "ready" else .path | ascii_upcase end']
        script = '(echo 0; exec cat) <&3 >"$0" & exec "$@" <"$0"'
        os.mkfifo(tmp_path / "input")
        program = keep(Program("/bin/sh", "-c", "exec 3<&0; " + script, tmp_path / "input", *jq))
        pid, request = program.pid, lambda: program.ask('{"path": "/api"}') == "/API"
    else:
        others = {"python3": PythonServer, "redis": Redis}
        server = keep(Nginx(tmp_path) if name == "nginx" else others[name]())
        pid, request = server.workers()[0] if name == "nginx" else server.pid, server.answers

    def sites(unwinder, enough):
        native = ["--no-mmap", "--no-python", "--unwinder", unwinder]
        watch = spy(pid, "--exact", "--scan", "never", *native)
        assert all(request() for _ in range(enough))
        # What Redis does by the clock happens in one watch and not in the other.
        by_the_clock = {"serverCron", "slowlogPushEntryIfNeeded"}
        return [s for s in watch.finish()["sites"] if by_the_clock.isdisjoint(functions(s))]

    assert all(request() for _ in range(20))
    cached = [site["stack"] for site in sites("cached", 300)]
    plain = sites("ptrace", {"jq": 30, "nginx": 60, "python3": 6, "redis": 30}[name])
    assert sum(site["samples"] for site in plain) > 200
    assert [site for site in plain if site["stack"] not in cached] == []
    assert all(site["stack_complete"] for site in plain)


@pytest.mark.long
@pytest.mark.parametrize("name", ["turmoil", "turmoil.py", "python3", "redis-server", "nginx"])
@pytest.mark.needs("servers")
def test_a_short_torture(name):
    result = subprocess.run(
        [ROOT / "scripts/torture", "--cycles", "40", "--kills", "25", "--program", name],
        capture_output=True,
        text=True,
        timeout=110,
    )
    assert result.returncode == 0, result.stderr
    assert f"| {name} | 40 | 25 |" in result.stdout


@pytest.mark.long
@pytest.mark.x86
def test_a_short_torture_during_the_search_for_drops():
    result = subprocess.run(
        [ROOT / "scripts/torture", "--cycles=6", "--kills=8", "--program=turmoil-leaking"],
        capture_output=True,
        text=True,
        timeout=110,
    )
    assert result.returncode == 0, result.stderr
    assert "| turmoil-leaking | 6 | 8 |" in result.stdout


@pytest.mark.long
def test_a_short_torture_with_writers_late_filters_no_leader_and_a_rival():
    traits = [f"--trait={name}" for name in ("writers", "confines", "retires", "rivalled")]
    result = subprocess.run(
        [ROOT / "scripts/torture", "--cycles=40", "--kills=25", "--program=turmoil", *traits],
        capture_output=True,
        text=True,
        timeout=110,
    )
    assert result.returncode == 0, result.stderr
    assert "| turmoil | 40 | 25 |" in result.stdout


def check_whole(report, allocator):
    assert report["sites"] and all(site["stack_complete"] for site in report["sites"])
    assert all(
        (process["allocator"], process["restored"]) == (allocator, True)
        for process in report["processes"]
    )


@pytest.mark.needs("servers")
def test_redis_keeps_every_distinct_script(keep, spy):
    redis = keep(Redis())
    watch = spy(redis, "-d", 3)
    with socket.create_connection(("127.0.0.1", redis.port)) as client:
        for number in itertools.takewhile(lambda _: watch.is_running(), itertools.count()):
            # A script's name is kept too, and would weigh as much as a tiny script's code.
            client.sendall(b'EVAL "local t={%s} return %d" 0\r\n' % (b"1," * 100, number))
            client.recv(100)
    report = watch.report()
    check_whole(report, "jemalloc")
    if release_of("redis-server") >= (7, 4):  # Redis then keeps only the last 500 scripts.
        assert report["findings"] == []
        return
    assert "luaCreateFunction" in functions(report["sites"][report["findings"][0]["sites"][0]])
    assert report["processes"][0]["diagnosis"] == "growth" and redis.answers()


@pytest.mark.needs("servers")
def test_nginx_with_its_workers(keep, spy, tmp_path):
    nginx = keep(Nginx(tmp_path, workers=2))
    keep(nginx.load(30))
    report = spy(nginx, "--follow-children", "-d", 2).report()
    check_whole(report, "glibc")
    assert {process["pid"] for process in report["processes"]} == {nginx.pid, *nginx.workers()}
    assert leaks(report) == [] and nginx.answers()


@pytest.mark.needs("servers")
def test_memcached_takes_slabs(keep, spy):
    memcached = keep(Memcached())
    watch = spy(memcached)
    for number in range(200):
        reply = exchange(memcached.port, b"set k%d 0 0 50000\r\n%s\r\n" % (number, b"x" * 50000))
        assert reply == b"STORED\r\n"
    report = watch.finish()
    check_whole(report, "glibc")
    assert report["sites"][0]["live_bytes"] >= 200 * 50000 and memcached.answers()


def test_without_its_hooks_pythons_small_objects_show_as_mappings(start, record):
    source = (
        "import sys\nkept = []\nprint('ready', flush=True)\nfor line in sys.stdin:\n"
        "  kept.append([(n, n) for n in range(300000)]); print(flush=True)"
    )
    report = record(start("/usr/bin/python3", "-c", source), "grow", options=["--no-python"])
    check_whole(report, "glibc")
    assert total(report, "mmap", "resident_bytes") > 300000 * 80
    assert "_PyEval_EvalFrameDefault" in functions(report["sites"][0])


@pytest.mark.needs("runtimes")
def test_node_with_its_generated_code(start, record, tmp_path):
    source = """const kept = [];
        function keepBuffers() { for (let n = 0; n < 20000; n++) kept.push(new ArrayBuffer(1000)); }
        process.stdin.on('data', () => { keepBuffers(); console.log(); }); console.log('ready');"""
    target = start(shutil.which("node"), "--perf-basic-prof", "-e", source, cwd=tmp_path)
    try:
        target.ask("warm up")
        report = record(target, "grow")
    finally:
        os.unlink(f"/tmp/perf-{target.pid}.map")
    buffers = [
        site for site in report["sites"] if site["live_bytes"] == 1000 * site["live_blocks"] > 0
    ]
    assert sum(site["live_blocks"] for site in buffers) == 20000
    assert all(site["stack_complete"] for site in buffers)
    assert any("keepBuffers" in name for site in buffers for name in functions(site))
    assert report["processes"][0]["restored"] and target.ask("again") == ""
