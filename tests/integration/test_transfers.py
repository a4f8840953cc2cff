"""No write, send or receive is cut short, whatever heapspy does and whatever becomes of it."""

import json
import os
import pty
import random
import signal
import socket
import threading
import time
import tty

import pytest

from support import inspection
from support.machine import PAGE
from support.processes import DEADLINE, HEAPSPY, TARGETS, heapspy, wait_until
from support.reports import leaks, total

SIZE = 1_000_000
DATAGRAM = 1000
DATA = (bytes(range(251)) * (SIZE // 251 + 1))[:SIZE]
LOOKS = {"watch": ["-d", 0.05], "scan": ["scan"], "doctor": ["doctor"]}
pytestmark = pytest.mark.jumps


def connect(channel):
    """The program's end and the test's."""
    if channel == "pipe":
        return os.pipe()[::-1]
    if channel == "terminal":
        ours, theirs = pty.openpty()
        tty.setraw(theirs)
        return theirs, ours
    if channel == "tcp":
        with socket.create_server(("127.0.0.1", 0)) as server:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
            theirs = socket.create_connection(server.getsockname())
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
            return theirs.detach(), server.accept()[0].detach()
    kind = socket.SOCK_DGRAM if channel == "datagrams" else socket.SOCK_STREAM
    return tuple(end.detach() for end in socket.socketpair(type=kind))


@pytest.fixture
def streamer(start, keep):
    def start_with(way, channel, prefix=()):
        theirs, ours = connect(channel)
        target = start("streamer", way, theirs, pass_fds=[theirs], prefix=prefix)
        os.close(theirs)
        return target, keep(open(ours, "r+b" if channel != "pipe" else "rb", buffering=0))

    return start_with


def receive(peer, size=SIZE):
    data = bytearray()
    while len(data) < size:
        data += peer.read(size - len(data))
    return bytes(data)


def send(peer, data, piece=DATAGRAM):
    for at in range(0, len(data), piece):
        assert peer.write(data[at : at + piece]) == len(data[at : at + piece])


def await_transfer(pid):
    """Until a thread sleeps in a call that is not the read of its commands."""

    def is_in_one(tid):
        with open(f"/proc/{tid}/syscall") as file:
            words = file.read().split()
        return len(words) > 3 and words[1] != "0x0" and inspection.status(tid)["State"][0] == "S"

    wait_until(lambda: any(map(is_in_one, inspection.threads(pid))), "it blocks in its transfer")


def notices(report):
    return {each["kind"]: each for each in report["notices"]}


def assert_clean_restores(target, code):
    result = heapspy("clean", "--pid", target.pid)
    assert result.returncode == 0, result.stderr
    assert inspection.code(target.pid) == code and not inspection.stub_mappings(target.pid)


@pytest.mark.parametrize("look", LOOKS)
def test_a_stalled_write_is_whole(streamer, look):
    target, peer = streamer("write", "pipe")
    code = inspection.code(target.pid)
    target.tell(f"move {SIZE}")
    await_transfer(target.pid)
    result = heapspy(*LOOKS[look], "--pid", target.pid)
    assert result.returncode == 0, result.stderr
    text = " ".join(result.stdout.split())
    assert "detach was verified" not in text
    assert ("keeps 128 B of heapspy's code" in text) == (inspection.code(target.pid) != code)
    assert look != "doctor" or inspection.code(target.pid) == code
    assert receive(peer) == DATA and target.answer() == f"moved {SIZE} 1"
    assert_clean_restores(target, code)


@pytest.mark.parametrize(
    "way, channel",
    [
        ("write", "terminal"),
        ("writev", "pipe"),
        ("send", "tcp"),
        ("sendmsg", "unix"),
        ("sendfile", "tcp"),
        ("sendmmsg", "datagrams"),
    ],
)
@pytest.mark.long
def test_every_kind_of_send_is_finished(streamer, spy, kind, way, channel):
    target, peer = streamer(way, channel)
    code = inspection.code(target.pid)
    target.tell(f"apart {SIZE}")
    data = b""
    for _ in range(2):
        await_transfer(target.pid)
        watch = spy(target, "--exact", "--breakpoints", kind, "--scan", "never")
        assert target.ask("leak 7") == "done"
        data += receive(peer, 200_000)
        await_transfer(target.pid)
        watch.signal(signal.SIGINT)
        if len(data) < 400_000:
            assert not watch.report()["processes"][0]["restored"]
    assert data + receive(peer, SIZE - len(data)) == DATA
    assert target.answer() == f"moved {SIZE} 1"
    report = watch.report()
    assert total(report, "lose_block", "live_blocks") == 7
    assert report["processes"][0]["restored"] and inspection.code(target.pid) == code


@pytest.mark.parametrize(
    "way, channel", [("recv", "tcp"), ("recvmsg", "unix"), ("recvmmsg", "datagrams")]
)
def test_every_kind_of_receive_is_finished(streamer, spy, kind, way, channel):
    target, peer = streamer(way, channel)
    target.tell(f"move {SIZE}")
    send(peer, DATA[:50_000])
    await_transfer(target.pid)
    watch = spy(target, "--breakpoints", kind, "--scan", "never")
    send(peer, DATA[50_000:])
    assert target.answer() == f"moved {SIZE} 1"
    assert watch.finish()["processes"][0]["restored"]


@pytest.mark.parametrize("way, path", [("read", "/dev/zero"), ("getrandom", "/dev/null")])
def test_the_kernels_generators_are_not_cut_short(start, spy, way, path):
    with open(path, "rb") as device:
        target = start("streamer", way, device.fileno(), pass_fds=[device.fileno()])
    assert target.ask("stream 4000000") == "streaming"
    for _ in range(5):
        assert spy(target, "-d", 0.01, "--scan", "never").report()["processes"][0]["restored"]
    target.signal(signal.SIGUSR1)
    assert target.answer().startswith("whole")


def test_a_finished_write_still_ends_as_it_would_have(streamer):
    for ending in ("signal", "close"):
        target, peer = streamer("write", "pipe")
        target.tell(f"move {SIZE}")
        await_transfer(target.pid)
        report = json.loads(heapspy("scan", "--pid", target.pid, "--json", "-").stdout)
        assert "finisher-left" in notices(report)
        # The scan has seen the one register that points to the writer's block.
        assert report["processes"][0]["scan"]["lost_blocks"] == 0
        target.signal(signal.SIGUSR2) if ending == "signal" else peer.close()
        assert target.answer() == f"moved {16 * PAGE} 1"  # A full pipe.


@pytest.mark.long
def test_a_call_that_cannot_be_finished_is_waited_for_and_then_named(streamer, spy):
    target, peer = streamer("recvmsg-with-control", "unix")
    target.tell(f"apart {SIZE}")
    send(peer, DATA[:50_000])
    await_transfer(target.pid)
    [thread] = set(inspection.threads(target.pid)) - {target.pid}
    before = inspection.everything(target.pid)
    for look in (["-d", 0.01], ["-d", 0.01, "--breakpoints", "trap"], ["scan"]):
        result = heapspy(*look, "--pid", target.pid)
        assert (
            result.returncode == 3 and f"thread {thread} is blocked in a recvmsg" in result.stderr
        )
    assert inspection.everything(target.pid) == before
    watch = spy(target, "-d", 0.01, wait=False)
    send(peer, DATA[50_000:])
    assert target.answer() == f"moved {SIZE} 1" and watch.report()["processes"][0]["restored"]


def test_a_call_that_is_cut_all_the_same_is_owned_up_to(streamer, spy):
    target, peer = streamer("recvmsg-with-control", "unix")
    watch = spy(target, "--breakpoints", "trap", "--scan", "never")
    target.tell(f"move {SIZE}")
    send(peer, DATA[:50_000])
    await_transfer(target.pid)
    report = watch.finish()
    assert target.answer() == "moved 50000 1"
    notice = notices(report)["call-cut-short"]
    assert (notice["subject"], notice["pids"]) == ("recvmsg", [target.pid])
    assert not report["processes"][0]["restored"]


@pytest.fixture
def busy_server(streamer):
    """One that is nearly always in the midst of a write. Calling the result checks it."""
    target, peer = streamer("writev", "pipe")
    wrong = []

    def consume():
        at = 0
        while data := peer.read(min(30_000, SIZE - at)):
            wrong.extend([at] * (data != DATA[at : at + len(data)]))
            at = (at + len(data)) % SIZE
            time.sleep(0.0001)

    reader = threading.Thread(target=consume)
    reader.start()
    code = inspection.code(target.pid)
    assert target.ask(f"stream {SIZE}") == "streaming"
    yield target, code
    target.signal(signal.SIGUSR1)
    answer = target.answer()
    target.close()
    reader.join(DEADLINE)
    assert answer.startswith("whole") and not wrong


def test_a_busy_streaming_server_is_watched_and_restored(busy_server, spy, kind):
    target, code = busy_server
    report = spy(target, "-d", 1.5, "--exact", "--breakpoints", kind).report()
    assert [site["stack"][1]["function"] for site in leaks(report)] == ["lose_block"]
    assert report["processes"][0]["restored"] and inspection.code(target.pid) == code


def test_a_streaming_server_survives_a_kill_at_any_step_or_instant(busy_server, spy):
    target, code = busy_server
    options = ["-d", 0.005, "--scan", "never"]
    listing = spy(target, *options, env={"HEAPSPY_FAULT": "list"})
    listing.report()
    points = [line.split()[-1] for line in listing.messages if " fault point " in line]
    for point in [each for each in points if each.startswith(("pause.", "gate."))]:
        with spy(target, *options, env={"HEAPSPY_FAULT": point + "9"}, wait=False) as watch:
            watch.wait()
    moments = random.Random(4)
    for _ in range(40):
        with spy(target, *options, wait=False):
            time.sleep(moments.uniform(0, 0.05))
    assert_clean_restores(target, code)


def test_under_run_an_ignored_signal_cuts_no_write(streamer, kind, tmp_path):
    run = [HEAPSPY, "run", "--breakpoints", kind, "-o", "/dev/null", "--json", tmp_path / "out"]
    target, peer = streamer("write", "pipe", prefix=[*run, "--"])
    pid = inspection.children(target.pid)[0]
    assert os.readlink(f"/proc/{pid}/exe") == str(TARGETS / "streamer")
    for command in ("move", "apart"):
        target.tell(f"{command} {SIZE}")
        data = b""
        for number in (signal.SIGCHLD, signal.SIGWINCH, signal.SIGURG):
            await_transfer(pid)
            os.kill(pid, number)
            assert command == "move" or target.ask("spawn 30") == "done"
            data += receive(peer, 100_000)
        assert data + receive(peer, SIZE - len(data)) == DATA
        assert target.answer() == f"moved {SIZE} 1"
    assert target.finish() == 0
    assert "call-cut-short" not in notices(json.loads((tmp_path / "out").read_text()))


def test_a_child_that_is_cleaned_in_the_midst_of_a_write(streamer, spy):
    target, peer = streamer("write", "pipe")
    code = inspection.code(target.pid)
    watch = spy(target, "--scan", "never")
    [child] = target.numbers(f"fork {SIZE}")
    await_transfer(child)
    assert notices(watch.finish())["finisher-left"]["pids"] == [child]
    assert receive(peer) == DATA and target.answer() == f"moved {SIZE} 1"
    assert heapspy("clean", "--pid", child).returncode == 0 and inspection.code(child) == code


@pytest.mark.long
def test_under_run_writers_go_on_while_children_exit_and_signals_fly(start):
    run = [HEAPSPY, "run", "--scan", "never", "-o", "/dev/null", "--"]
    target = start("turmoil", "writers", prefix=run)
    for _ in range(50):
        assert target.ask("check") == "alive 0"
    assert target.finish() == 0
