"""Recording on one machine, and reporting on another."""

import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import zlib

import pytest

from support import inspection
from support.network import Collector, Namespace, can_make_namespaces
from support.processes import HEAPSPY, ROOT, TARGETS, Child, Lines, heapspy, wait_until
from support.reports import leaks, line_of, total
from support.terminal import Terminal

SAMPLE = ROOT / "tests" / "samples" / "recording-1.rec"
LUA = ROOT / "tests" / "targets" / "lua"


def report_on(path, *options):
    result = heapspy("report", path, "--json", "-", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def warned(report, words):
    return any(words in warning for warning in report["warnings"])


def place_of(finding):
    return os.path.basename(finding["file"]), finding["line"]


class Device(Child):
    """heapspy with nothing but --record, as on a board."""

    def __init__(self, target, where, *options, prefix=(), **how):
        command = [*prefix, HEAPSPY, "-p", target.pid, "--record", where, *options]
        super().__init__(command, stderr=subprocess.PIPE, **how)
        self._errors = Lines(self.process.stderr)
        self.await_message("attached")

    def await_message(self, words):
        return self._errors.next_with(words)

    def finish(self):
        self.signal(signal.SIGINT)
        return self.wait()


@pytest.fixture
def stripped(tmp_path):
    """A stripped program, whose debug file has an unrelated name."""

    def strip(name):
        (tmp_path / "symbols").mkdir()
        debug, program = tmp_path / "symbols" / "build-417.dbg", tmp_path / "service"
        subprocess.run(["objcopy", "--only-keep-debug", TARGETS / name, debug], check=True)
        subprocess.run(["strip", "-o", program, TARGETS / name], check=True)
        return program

    return strip


@pytest.mark.parametrize(
    "program, commands, options",
    [
        (["corpus", "pointer", "list", "cycle", "window"], ["go"], ["-d", 1.5]),
        (["turmoil"], [], ["-d", 0.5, "--exact", "--free-stacks", "--stats"]),
        (
            ["counted"],
            ["objects 50"],
            ["--breakpoints", "trap", "--refcount", "object_get:object_put"],
        ),
        (["gobjects"], ["go"], ["--exact", "--refcount", "gobject"]),
        (["luajit_shared", LUA / "lines.lua"], ["100"], ["--exact", "--lua"]),
        (["prefork"], [], ["--follow-children", "-d", 0.5, "--exact"]),
    ],
    ids=["budget", "lifetimes", "traps", "gobject", "lua", "family"],
)
@pytest.mark.needs("libraries")
def test_a_recording_gives_the_report_of_the_watch(
    start, spy, tmp_path, program, commands, options
):
    target = start(*program)
    watch = spy(target, "--record", tmp_path / "rec", *options)
    for command in commands:
        target.ask(command)
    local = watch.report() if "-d" in options else watch.finish()
    remote = report_on(tmp_path / "rec")
    if "--follow-children" in options:
        # The watchers start side by side, and the time over all of them is not recorded.
        for report in (local, remote):
            report["processes"].sort(key=lambda process: process["pid"])
            del report["watch"]["seconds"]
    assert remote == local and (local["sites"] or len(local["processes"]) > 1)


def test_a_device_writes_nothing_and_reads_no_debug_file(start, tmp_path):
    target, log = start("steady_load", "leak"), tmp_path / "calls"
    command = ["strace", "-o", log, "-e", "trace=%file", HEAPSPY, "-p", target.pid, "-d", 0.5]
    device = subprocess.run([*map(str, command), "--record", "-"], capture_output=True, timeout=60)
    assert device.returncode == 0 and b"heapspy: recorded" in device.stderr
    calls = log.read_text().splitlines()
    assert [call for call in calls if re.search(r"O_CREAT|/debug|\.debug|\.cpp", call)] == []
    host = subprocess.run([HEAPSPY, "report", "-"], input=device.stdout, capture_output=True)
    assert b"#1  lost" in host.stdout and b"inlined_copy at steady_load.cpp" in host.stdout


@pytest.mark.parametrize("source", ["debug-dir", "sysroot", "nowhere"])
def test_names_come_from_the_hosts_files(start, keep, stripped, tmp_path, source):
    program = stripped("plain_leaker")
    target = start(program)
    device = keep(Device(target, tmp_path / "rec", "--exact"))
    target.ask("")
    assert device.finish() == 0
    program.unlink()
    copy = tmp_path / "root" / program.relative_to("/")
    copy.parent.mkdir(parents=True)
    shutil.copy(TARGETS / ("plain_leaker" if source == "sysroot" else "idle"), copy)
    options = ["--debug-dir", tmp_path / "symbols"] * (source == "debug-dir")
    report = report_on(tmp_path / "rec", "--sysroot", tmp_path / "root", *options)
    if source == "nowhere":
        assert warned(report, "is from another build") and "file" not in report["findings"][0]
    else:
        line = line_of("plain_leaker.c", "The inlined line")
        assert place_of(report["findings"][0]) == ("plain_leaker.c", line)
        assert total(report, "static_keeper", "live_blocks") == 20


@pytest.mark.long
def test_a_leak_is_named_across_a_link_that_is_cut(start, keep, stripped, tmp_path, validate):
    if not can_make_namespaces():
        pytest.skip("cannot make a network namespace")
    board, host = keep(Namespace()), keep(Namespace())
    board.link_to(host, "10.9.0.2", "10.9.0.1")
    program = stripped("steady_load")
    target = start(program, "leak", "cache", "quiet", prefix=board.prefix)
    program.unlink()
    options = ["--debug-dir", tmp_path / "symbols", "--record", tmp_path / "copy"]
    collector = keep(Collector(*options, address="10.9.0.1:7070", prefix=host.prefix))
    device = keep(Device(target, collector.url, "--scan", "never", prefix=board.prefix))
    assert collector.await_message("heapspy: receiving service")
    device.await_message("live from")

    host.ip("link set wire down")
    device.await_message("has a gap")
    assert target.ask("still there?") == "ok"
    host.ip("link set wire up")
    device.await_message("the recording goes on")
    assert device.finish() == 0

    report = collector.report()
    validate(report)
    [finding] = report["findings"]
    assert place_of(finding) == ("steady_load.cpp", line_of("steady_load.cpp", "The leaking line"))
    assert finding["growth_bytes_per_second"] == pytest.approx(400_000, rel=0.15)
    assert warned(report, "The recording has 1 gap") and report["watch"]["dropped_events"] > 0
    assert report_on(tmp_path / "copy", *options[:2]) == report


def test_a_collector_that_is_started_again_catches_up(start, keep):
    target, first = start("plain_leaker"), keep(Collector())
    device = keep(Device(target, first.url, "--exact"))
    target.ask("")
    assert first.await_message("heapspy: receiving")
    assert warned(first.finish(), "The recording is cut off")
    target.ask("")
    second = keep(Collector(address=first.address))
    assert device.finish() == 0
    report = second.report()
    assert total(report, "static_keeper", "live_blocks") == 40 and warned(report, "gap")


def test_a_reader_that_stalls_stalls_nothing_and_invents_nothing(start, keep, tmp_path):
    target = start("workload", 1, 0)
    device = keep(Device(target, "-", "--exact", stdout=subprocess.PIPE))
    # In this mode the target waits for heapspy, so it would hang if heapspy waited for the pipe.
    target.ask("work 2000000")
    device.await_message("it is taken too slowly")
    device.signal(signal.SIGINT)
    (tmp_path / "rec").write_bytes(device.process.stdout.read())
    assert device.wait() == 0
    report = report_on(tmp_path / "rec")
    assert leaks(report) == [] and warned(report, "gap") and not report["watch"]["exact"]
    assert sum(site["allocated_blocks"] for site in report["sites"]) >= 2_000_000


def test_a_pipe_that_is_closed_ends_the_watch(start, keep):
    target = start("steady_load", "leak")
    device = keep(Device(target, "-", stdout=subprocess.PIPE))
    device.process.stdout.close()
    assert "Broken pipe" in device.await_message("The recording is incomplete")
    assert device.wait() == 2 and inspection.stub_mappings(target.pid) == []


@pytest.mark.parametrize("is_cleared", [True, False])
def test_a_full_disk(start, keep, tmp_path, is_cleared):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode != 0:
        pytest.skip("cannot mount a file system")
    script = f"mount -t tmpfs -o size=2m disk {tmp_path} && echo ready && exec cat"
    holder = start("/usr/bin/unshare", "--mount", "sh", "-c", script)
    disk = f"/proc/{holder.pid}/root{tmp_path}"
    with open(f"{disk}/filler", "wb") as filler:
        filler.write(bytes((2 << 20) - 8192))
    target = start("plain_leaker")
    device = keep(Device(target, f"{disk}/rec", "--exact"))
    for _ in range(50):
        target.ask("")
    device.await_message("No space left on device")
    if is_cleared:
        os.unlink(f"{disk}/filler")
    assert device.finish() == (0 if is_cleared else 2)
    report = report_on(f"{disk}/rec")
    kept = total(report, "static_keeper", "live_blocks")
    assert kept == 1000 if is_cleared else kept < 1000
    assert warned(report, "The recording has" if is_cleared else "The recording is cut off")


def test_run_records_a_program_and_its_children_to_a_collector(keep):
    collector = keep(Collector())
    script = f"echo | {TARGETS}/plain_leaker; exit 7"
    options = ["--record", collector.url, "--follow-children"]
    result = heapspy("run", *options, "--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (7, "ready\ndone\n")
    assert collector.report()["processes"][0]["end"] == "exited"


def test_the_collector_listens_only_there_and_turns_strangers_away(start, keep):
    collector = keep(Collector())
    sockets = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    assert [row.split()[3] for row in sockets if f"pid={collector.pid}," in row] == [
        collector.address
    ]
    host, port = collector.address.split(":")
    with socket.create_connection((host, port)), socket.create_connection((host, port)) as stranger:
        stranger.sendall(b"GET /index.html HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert collector.await_message("heapspy: a connection was turned away")
        assert keep(Device(start("idle"), collector.url)).finish() == 0
        assert len(collector.report()["processes"]) == 1


def test_the_collector_has_the_live_view(start, keep, tmp_path):
    terminal = keep(Terminal(tmp_path))
    terminal.type(f"{HEAPSPY} collect --listen 0")
    terminal.await_text("listening on")
    address = re.search(r"listening on (\S+)", terminal.screen())[1]
    device = keep(Device(start("steady_load", "leak"), f"tcp://{address}"))
    terminal.await_text("Growth: blocks pile up")
    assert device.finish() == 0
    wait_until(lambda: "Cost: " in terminal.screen("-S", "-100"), "the report is printed")
    assert "#1  lost" in terminal.screen("-S", "-100")


def test_the_sample_of_format_1_opens_whole(validate):
    report = report_on(SAMPLE)
    validate(report)
    expected = json.loads(SAMPLE.with_suffix(".json").read_text())
    fields = expected["sites"][0].keys()
    assert [{name: site.get(name) for name in fields} for site in report["sites"]] == expected[
        "sites"
    ]
    assert report["watch"].items() >= expected["watch"].items()
    assert report["processes"][0].items() >= expected["process"].items()
    assert len(report["references"]) == expected["references"] and not warned(report, "recording")


def test_a_recording_that_is_cut_or_damaged(tmp_path):
    whole, path = SAMPLE.read_bytes(), tmp_path / "rec"
    path.write_bytes(whole[:-1])
    assert "The recording is cut off after" in heapspy("report", path).stdout
    middle = len(whole) // 2
    path.write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])
    assert warned(report_on(path), "fails its checksum")
    path.write_bytes(b"\nWelcome to the board\n" + whole)
    assert report_on(path) == report_on(SAMPLE)
    path.write_bytes(whole[:30])
    result = heapspy("report", path)
    assert result.returncode == 2 and "cut off" in result.stderr


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--record", "/nowhere/rec"], "No such file or directory"),
        (["--record", "udp://127.0.0.1:9"], "--record wants FILE, - or tcp://HOST:PORT"),
        (["--record", "tcp://127.0.0.1"], "--record wants FILE, - or tcp://HOST:PORT"),
        (["--record", "tcp://{closed}"], "Connection refused; is `heapspy collect` listening"),
        (["--record", "-", "--json", "-"], "both want standard output"),
        (["--record", "same", "--json", "same"], "different files"),
    ],
)
def test_a_bad_destination_is_refused_before_the_attach(start, tmp_path, options, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        words = [word.format(closed="%s:%d" % closed.getsockname()) for word in options]
        result = heapspy("-p", start("idle").pid, *words, cwd=tmp_path)
    assert result.returncode == 2 and cause in result.stderr and "attached" not in result.stderr


def test_a_refused_attach_leaves_an_older_recording_as_it_was(start, tmp_path):
    shutil.copy(SAMPLE, tmp_path / "rec")
    gone = start("idle")
    gone.finish()
    assert heapspy("-p", gone.pid, "--record", tmp_path / "rec").returncode == 3
    assert (tmp_path / "rec").read_bytes() == SAMPLE.read_bytes()


@pytest.mark.parametrize("scan", ["auto", "always"])
def test_a_device_scans_a_large_heap_only_when_told_to(start, keep, tmp_path, scan):
    target = start("many_stacks")
    target.ask("hold 2000000")
    assert keep(Device(target, tmp_path / "rec", "--scan", scan)).finish() == 0
    report = report_on(tmp_path / "rec")
    assert ("scan" in report["processes"][0]) == (scan == "always")
    assert warned(report, "allow that with --scan always") == (scan == "auto")


def decoded(path):
    rest, entries = path.read_bytes(), b""
    while rest:
        magic, version, _, length, _, _, checksum = struct.unpack("<4sBBHQII", rest[:24])
        payload = rest[24 : 24 + length]
        assert (magic, version, checksum) == (b"\x89HSR", 1, zlib.crc32(rest[:20] + payload))
        rest, entries = rest[24 + length :], entries + payload
    command = ["protoc", "--decode", "heapspy.recording.Entries", "recording.proto"]
    text = subprocess.check_output(command, input=entries, cwd=ROOT / "docs").decode()
    # Fields that the schema lacks would be shown by their numbers.
    assert not re.search(r"^ *\d+[: ]", text, re.MULTILINE)
    assert text.count("\nallocated {") == report_on(path)["watch"]["samples"]
    return text


@pytest.mark.needs("readers")
def test_the_documented_format_is_that_of_the_sample():
    decoded(SAMPLE)


@pytest.mark.jumps
@pytest.mark.parametrize(
    "program, command, options, fields",
    [
        (["counted"], "objects 50", ["--refcount", "object_get:object_put"], ["reference_changed"]),
        (["corpus", "pointer", "list"], "go", ["--show-contents"], ["has_walker", "heap_before"]),
        (["luajit_shared", LUA / "lines.lua"], "100", ["--lua"], ["script_frame"]),
    ],
    ids=["references", "scan", "lua"],
)
@pytest.mark.needs("readers")
def test_the_documented_format_is_the_one_that_is_written(
    start, spy, tmp_path, program, command, options, fields
):
    target = start(*program)
    always = ["--exact", "--free-stacks", "--stats", "--min-age", "1ms", "--scan", "always"]
    watch = spy(target, "--record", tmp_path / "rec", *always, *options)
    target.ask(command)
    watch.finish()
    text = decoded(tmp_path / "rec")
    assert [field for field in fields if not re.search(rf"^ *{field}[: ]", text, re.M)] == []


def test_the_documents_have_every_field_that_the_code_can_write():
    """Including those that only a rare event fills in."""
    proto = (ROOT / "docs" / "recording.proto").read_text()
    documented = set(re.findall(r"(\w+) = (\d+)[; ]", proto))
    code = (ROOT / "src" / "record" / "entry_fields.h").read_text()
    written = {(name, number) for number, name in re.findall(r"at<(\d+)>\(it\.(\w+)\)", code)}
    named_otherwise = {"survivors", "objects", "config", "first", "second"}
    assert {name for name, _ in written - documented} <= named_otherwise and len(written) > 100

    schema = json.loads((ROOT / "docs" / "report.schema.json").read_text())
    parts = [
        part["properties"] for part in (schema, *schema["$defs"].values()) if "required" in part
    ]
    assert all(field.get("description") for part in parts for field in part.values())
    code = (ROOT / "src" / "report" / "json_fields.h").read_text()
    lists = [set(re.findall(r"FIELD\((\w+)", part)) for part in code.split("\nPART(")[1:]]
    lists[-1] |= {"format", "version", "warnings", "notices"}
    assert sorted(map(sorted, lists)) == sorted(map(sorted, parts))


def test_shared_pages_count_in_proportion_in_a_recording_that_has_them_among_its_holders():
    scan = report_on(SAMPLE.with_name("recording-1-forked.rec"))["processes"][0]["scan"]
    assert scan["proportional_bytes"] == 13_923_777
