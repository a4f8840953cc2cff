"""Pools: known by their shape, and then watched with the command that heapspy prints."""

import json
import re
import shlex
import subprocess
import time

import pytest

from support.processes import ROOT, heapspy
from support.servers import Memcached, exchange

pytestmark = pytest.mark.x86

SOURCE = ROOT / "tests" / "targets" / "slabs.cpp"
COMMANDS = {
    "gcc": ["g++", "-std=c++20", "-O2", SOURCE],
    "clang": ["clang++", "-std=c++20", "-O2", SOURCE],
    "fixed": ["g++", "-std=c++20", "-O1", "-no-pie", "-fno-pie", SOURCE],
}


def text_of(report, folder):
    (folder / "shown.json").write_text(json.dumps(report))
    return heapspy("report", folder / "shown.json").stdout


def printed_options(report, folder):
    words = shlex.split(text_of(report, folder).splitlines()[-1])
    assert words[:3] == ["heapspy", "--pid", str(report["processes"][0]["pid"])]
    return words[3:]


def keep_leaking(send, seconds=2.5):
    """The sleeps set a pace, and synchronise nothing."""
    for _ in range(int(seconds / 0.02)):
        send()
        time.sleep(0.02)


@pytest.mark.tools
@pytest.mark.parametrize("compiler", COMMANDS)
def test_the_functions_are_found_in_the_code(start, spy, built, compiler):
    target = start(built(compiler))
    watch = spy(target)
    for kind in "ticket", "arena", "cell", "table":
        target.ask(f"{kind} 9000")
    pools = [site["pool"] for site in watch.finish()["sites"] if "pool" in site]
    found = {(pool.get("alloc"), pool.get("free"), *sorted(pool["slot_sizes"])) for pool in pools}
    assert found == {
        ("draw_ticket:=200", "shelve_ticket:1", 200),
        ("_ZN5Arena7acquireEv:=336", "_ZN5Arena7releaseEPv:2", 336),
        ("cell_for:2", "end_cell:2", 256, 768),
    }


@pytest.mark.parametrize("kind, size", [("ticket", 200), ("arena", 336), ("cell", 450)])
@pytest.mark.long
def test_the_printed_command_finds_the_line(start, spy, tmp_path, kind, size):
    target = start("slabs")
    watch = spy(target)
    target.ask(f"{kind} 30000")
    report = watch.finish()
    text = " ".join(text_of(report, tmp_path).split())
    assert "It is a pool that grows" in text and "put a limit" not in text

    watch = spy(target, *printed_options(report, tmp_path), "--exact")
    keep_leaking(lambda: target.ask(f"{kind} 60"))
    [finding] = watch.finish()["findings"]
    assert finding["function"] == f"serve_{kind}" and "holder" not in finding
    assert finding["live_bytes"] == 125 * 20 * size


@pytest.mark.tools
def test_a_stripped_program_is_hooked_by_offset(start, spy, built, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "bare", built("gcc")], check=True, timeout=60)
    target = start(tmp_path / "bare")
    watch = spy(target)
    target.ask("ticket 30000")
    options = printed_options(watch.finish(), tmp_path)
    offset = int(re.fullmatch(r"bare\+0x(\w+):=200", options[1])[1], 16)
    watch = spy(target, *options, "--exact")
    target.ask("ticket 300")
    assert sum(site["live_blocks"] for site in watch.finish()["sites"]) == 100

    inside = heapspy("--pid", target.pid, "--alloc", f"bare+{offset + 1:#x}:=200")
    assert inside.returncode == 3 and "no function named bare+" in inside.stderr


@pytest.mark.needs("servers")
def test_memcached_s_items_are_watched(keep, spy, tmp_path):
    memcached = keep(Memcached())
    numbers = iter(range(1 << 30))

    def store(count):
        keys = [next(numbers) for _ in range(count)]
        kept = b"".join(b"set k%d 0 0 900 noreply\r\n%s\r\n" % (key, b"x" * 900) for key in keys)
        gone = b"".join(b"delete k%d noreply\r\n" % key for key in keys[::2])
        assert exchange(memcached.port, kept + gone + b"version\r\n").startswith(b"VERSION")

    watch = spy(memcached)
    for _ in range(8):
        store(1000)
    report = watch.finish()
    assert report["sites"][0]["pool"]["slot_sizes"] == [1184]
    watch = spy(memcached, *printed_options(report, tmp_path), "--exact")
    store(1000)
    slots = max(watch.finish()["sites"], key=lambda site: site["allocated_blocks"])
    assert (slots["allocated_blocks"], slots["live_blocks"]) == (1000, 500)


def test_a_fixed_size_under_either_breakpoint(start, record, kind):
    options = ["--breakpoints", kind, "--alloc", "draw_ticket:=1k", "--free", "shelve_ticket:1"]
    [site] = record(start("slabs"), "ticket 30", options=options)["sites"]
    assert (site["allocated_bytes"], site["live_bytes"]) == (30 * 1024, 10 * 1024)


@pytest.mark.parametrize("value", ["take:=0", "take:=", "take:=2G", "take:=many", ":=64", "take"])
def test_a_bad_size(value):
    result = heapspy("run", "--alloc", value, "--", "true")
    assert result.returncode == 2 and "or FUNC:=SIZE" in result.stderr
