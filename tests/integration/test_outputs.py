"""What heapspy writes to loses nothing: streams are added to, and an input is never an output."""

import json
import os
import shlex
import shutil
import signal
import socket
import stat
import subprocess

import pytest

from support.cores import gcore
from support.processes import DEADLINE, HEAPSPY, NOBODY, ROOT, TARGETS, Child, Lines
from support.processes import heapspy, wait_until

REPORT = ROOT / "tests" / "samples" / "report-1.json"
RECORDING = ROOT / "tests" / "samples" / "recording-1.rec"
PYTHON = "/usr/bin/python3"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture
def shell(tmp_path):
    """Runs a script in a folder that has a.json and a.rec. $H is heapspy."""
    shutil.copy(REPORT, tmp_path / "a.json")
    shutil.copy(RECORDING, tmp_path / "a.rec")

    def run(script, prefix=(), **variables):
        env = {"H": str(HEAPSPY), **{name: str(value) for name, value in variables.items()}}
        return heapspy("-c", script, program="bash", prefix=prefix, env=env, cwd=tmp_path)

    return run


@pytest.fixture
def watch(keep, tmp_path):
    """heapspy once it has attached, with its messages."""

    def attach(target, *options, stdout=subprocess.DEVNULL):
        command = [HEAPSPY, "-p", target.pid, *options]
        child = keep(Child(command, stdout=stdout, stderr=subprocess.PIPE, cwd=tmp_path))
        child.messages = Lines(child.process.stderr)
        child.messages.next_with("attached")
        return child

    return attach


def save(child):
    child.signal(signal.SIGUSR1)
    return child.messages.next_with("saved")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def assert_refused(result, words):
    assert result.returncode == 2 and words in result.stderr, result.stderr
    assert "attached" not in result.stderr


@pytest.mark.parametrize("redirection", [">", ">>"])
@pytest.mark.parametrize(
    "option, name, number",
    [
        ("-o", "/dev/stderr", 2),
        ("-o", "/dev/stdout", 1),
        ("-o", "/dev/fd/7", 7),
        ("-o", "log", 2),
        ("-o", "log", 7),
        ("--json", "/proc/self/fd/2", 2),
        ("--json", "link", 7),
        ("--json", "./log", 1),
        ("--record", "/dev/stdout", 1),
        ("--record", "/proc/thread-self/fd/7", 7),
        ("--record", "log", 1),
    ],
)
def test_a_stream_keeps_what_others_write(shell, tmp_path, option, name, number, redirection):
    (tmp_path / "link").symlink_to("/dev/fd/7")
    result = shell(
        f"""{{ echo earlier >&{number}
               $H run {option} {name} -- sh -c 'echo program >&{number}' || exit
               echo later >&{number}; }} {number}{redirection} log"""
    )
    log = (tmp_path / "log").read_bytes()
    assert result.returncode == 0, result.stderr
    assert log.startswith(b"earlier\n") and b"program\n" in log and log.endswith(b"later\n")
    if option == "--record":
        log = heapspy("report", tmp_path / "log").stdout.encode()
    assert (b'"version": 1' if option == "--json" else b"sh -c echo program") in log


def test_another_processs_log_is_added_to(start, shell, tmp_path):
    with open(tmp_path / "log", "a") as log:
        print("earlier", file=log, flush=True)
        target = start("idle", stderr=log)
    assert shell("$H -p $P -d 0.1 -o /proc/$P/fd/2", P=target.pid).returncode == 0
    text = (tmp_path / "log").read_text()
    assert text.startswith("earlier\n") and "watched for" in text


def test_json_to_standard_output_takes_the_place_of_the_text(shell):
    assert json.loads(shell("$H report a.json --json /dev/stdout").stdout)["version"] == 1


@pytest.mark.parametrize("option", ["--json", "--record"])
def test_a_socket_that_does_not_block_gets_everything(keep, tmp_path, option):
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
    with ours, theirs:
        command = [HEAPSPY, "run", "--exact", option, "/dev/stdout", "--", PYTHON, "-Sc", "1"]
        child = keep(Child(command, stdout=theirs))
        theirs.close()
        ours.settimeout(DEADLINE)
        (tmp_path / "received").write_bytes(ours.makefile("rb").read())
    report = json.loads(heapspy("report", tmp_path / "received", "--json", "-").stdout)
    assert child.wait() == 0 and report["processes"][0]["end"] == "exited"


def test_saves_so_far_are_added_to_a_stream(start, watch, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with open(tmp_path / "log", "a") as log:
        child = watch(start("idle"), "--json", "/dev/stdout", "--snapshot-every", 0.05, stdout=log)
    save(child)
    wait_until(lambda: (tmp_path / "log").read_text().count('"version"') > 2, "there are three")
    child.signal(signal.SIGINT)
    assert child.wait() == 0 and (tmp_path / "log").read_text().startswith("earlier\n")


def test_collect_adds_to_streams(keep, tmp_path):
    for name in ("log", "copy"):
        (tmp_path / name).write_text("earlier\n")
    script = f"exec {HEAPSPY} collect --listen 0 -o /dev/stdout --record /dev/fd/7 >>log 7>>copy"
    child = keep(Child(["sh", "-c", script], stderr=subprocess.PIPE, cwd=tmp_path))
    address = Lines(child.process.stderr).next().split()[-1]
    heapspy("run", "--record", f"tcp://{address}", "--", "true").check_returncode()
    assert child.wait() == 0
    assert (tmp_path / "copy").read_bytes().startswith(b"earlier\n")
    text = heapspy("report", tmp_path / "copy").stdout
    assert (tmp_path / "log").read_text() == "earlier\n" + text and "true (pid" in text


@pytest.mark.parametrize(
    "command, words",
    [
        ("report a.rec -o a.rec", "also the input 'a.rec'"),
        ("report a.json --json ./a.json", "also the input"),
        ("report a.json -o hard", "also the input"),
        ("report soft --json a.json", "also the input 'soft'"),
        ("report a.json >> a.json", "cannot write standard output"),
        ("report - -o a.json < a.json", "also the standard input"),
        ("report /dev/stdin -o a.json < a.json", "also the input"),
        ("diff a.json a.rec --json a.json", "also the input"),
        ("merge a.json a.rec -o a.rec", "also the input"),
        ("report a.json --suppressions rules -o rules", "also the input 'rules'"),
        ("run --suppressions rules --record rules -- true", "also the input 'rules'"),
        ("collect --listen 0 --suppressions rules --record rules", "also the input 'rules'"),
        ("scan --core a.rec --json a.rec", "also the input"),
        ("scan --core a.rec --exe script -o script", "also the input"),
        ("run -o script -- ./script", "the program to run"),
        ("run --record ./script -- script", "the program to run"),
        ("run -o script -- sh script", "an argument of the program"),
        ("run -o rules -- cat < rules", "the program's standard input"),
        ("report a.rec -o program", "a program, a library or a core"),
        ("report a.rec --json new -o ./new", "different files"),
        ("report a.rec --json dangling -o new", "different files"),
        ("report a.rec --json a.json -o hard", "different files"),
        ("run --record soft --json a.json -- true", "different files"),
        ("collect --listen 0 --record new -o ./new", "different files"),
        ("run --record /dev/stdout --json - -- true", "both want standard output"),
        ("report a.rec --json /dev/stdout --format html", "both want standard output"),
        ("run -o /dev/fd/7 -- true 7< rules", "not open for writing"),
        ("run -o /dev/fd/9 -- true", "not open for writing"),
        ("run -o /proc/self/comm -- true", "the kernel's own"),
        ("run -o socket -- true", "cannot write 'socket'"),
        ("run -o loop -- true", "symbolic links"),
    ],
)
def test_what_would_lose_a_file_is_refused_first(shell, tmp_path, command, words):
    os.link(tmp_path / "a.json", tmp_path / "hard")
    for link, to in {"soft": "a.json", "dangling": "new", "loop": "loop"}.items():
        (tmp_path / link).symlink_to(to)
    os.mknod(tmp_path / "socket", stat.S_IFSOCK | 0o600)
    (tmp_path / "rules").write_text("leak:nothing\n")
    (tmp_path / "script").write_text("#!/bin/sh\ntouch ran\n")
    (tmp_path / "script").chmod(0o755)
    shutil.copy(TARGETS / "idle", tmp_path / "program")
    before = contents(tmp_path)
    assert_refused(shell(f"PATH=$PWD:$PATH $H {command}"), words)
    assert contents(tmp_path) == before


@pytest.mark.tools
def test_a_core_and_its_program_are_never_written(start, shell, tmp_path):
    core = gcore(start(shutil.copy(TARGETS / "idle", tmp_path)), tmp_path)
    before = contents(tmp_path)
    for output in ("--json $C", "-o idle", ">> $C"):
        assert_refused(shell(f"$H scan --core $C {output}", C=core), "cannot write")
    assert contents(tmp_path) == before


@pytest.mark.tools
@pytest.mark.parametrize(
    "options, words",
    [
        ("-p $P -d 1 --record mapped", "has it mapped"),
        ("scan -p $P >> mapped", "has it mapped"),
        ("-p $P -d 1 --json opened", "has it open"),
        ("-p $PARENT -d 1 --follow-children -o opened", "has it open"),
    ],
)
def test_the_targets_own_files_are_never_written(start, shell, tmp_path, options, words):
    source = """import mmap, os
opened = open("opened", "a")
with open("mapped", "r+b") as file:
    mapped = mmap.mmap(file.fileno(), 0)
print("ready", os.getpid(), sep="\\n", flush=True)
input()"""
    for name in ("mapped", "opened"):
        (tmp_path / name).write_text("data")
    parent = start("/bin/sh", "-c", f"{PYTHON} -c {shlex.quote(source)}; true", cwd=tmp_path)
    before = contents(tmp_path)
    assert_refused(shell(f"$H {options}", P=parent.answer(), PARENT=parent.pid), words)
    assert contents(tmp_path) == before


@as_root
def test_a_bind_mounted_file_is_written(shell, tmp_path):
    (tmp_path / "outside").write_text("old" * 100_000)
    script = "touch inside && mount --bind outside inside && $H run --json inside -- true"
    if shell("true", prefix=["unshare", "--mount"]).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    assert shell(script, prefix=["unshare", "--mount"]).returncode == 0
    assert json.loads((tmp_path / "outside").read_text())["version"] == 1
    assert set(contents(tmp_path)) == {"a.json", "a.rec", "inside", "outside"}


@pytest.mark.parametrize("folder_mode", [0o755, 0o1777, 0o777], ids=oct)
def test_another_users_writable_file_is_written_and_stays_theirs(public, folder_mode):
    public.chmod(folder_mode)
    output = public / "out.json"
    output.write_text("old" * 100_000)
    output.chmod(0o666)
    options = {"prefix": NOBODY, "program": public / "heapspy", "input": REPORT.read_text()}
    heapspy("report", "-", "--json", output, **options).check_returncode()
    assert json.loads(output.read_text()) == json.loads(REPORT.read_text())
    assert output.stat().st_uid == 0 and not list(public.glob(".heapspy*"))
    output.chmod(0o644)
    assert_refused(heapspy("report", "-", "-o", output, **options), "Permission denied")


@as_root
def test_a_replaced_file_keeps_its_owner_and_its_links(shell, tmp_path):
    output = tmp_path / "out"
    output.write_text("old")
    os.chown(output, 123, 456)
    output.chmod(0o640)
    assert shell("ln out kept; ln -s out link; $H report a.json --json link").returncode == 0
    status = output.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (123, 456, 0o640)
    assert json.loads(output.read_text())["version"] == 1 and (tmp_path / "link").is_symlink()
    assert (tmp_path / "kept").read_text() == "old"


@as_root
@pytest.mark.parametrize("make", ["ln -s ../a.rec", "mkfifo"])
def test_what_another_user_left_in_a_shared_folder_is_refused(shell, tmp_path, make):
    script = f"mkdir -m 1777 tmp; {make} tmp/out; chown -h 123 tmp/out; $H report a.json -o tmp/out"
    assert_refused(shell(script), "another user's")
    assert (tmp_path / "a.rec").read_bytes() == RECORDING.read_bytes()


def test_a_link_that_appears_during_the_watch_is_not_followed(start, watch, tmp_path):
    (tmp_path / "precious").write_text("data")
    child = watch(start("idle"), "--json", "out.json")
    (tmp_path / "out.json").symlink_to("precious")
    child.signal(signal.SIGINT)
    assert child.wait() == 0 and (tmp_path / "precious").read_text() == "data"
    assert json.loads((tmp_path / "out.json").read_text())["version"] == 1


def test_the_default_file_replaces_only_its_own_last_save(start, watch, tmp_path):
    target = start("idle")
    name = f"heapspy-{target.pid}.json"
    (tmp_path / "precious").write_text("data")
    (tmp_path / name).symlink_to("precious")
    for number in (1, 2):
        child = watch(target)
        assert save(child).endswith(f"saved {name}; the older one is now {name}.{number}")
        assert save(child).endswith(f"saved {name}")
        child.signal(signal.SIGINT)
        assert child.wait() == 0
    files = contents(tmp_path)
    assert files.pop("precious") == files.pop(f"{name}.1") == b"data"
    assert {key: json.loads(text)["version"] for key, text in files.items()} == {
        name: 1,
        f"{name}.2": 1,
    }


def test_a_fifo_is_waited_for_only_at_the_end(start, watch, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    child = watch(start("idle"), "--json", "fifo")
    assert "nothing is reading it" in save(child)
    child.signal(signal.SIGINT)
    received = subprocess.check_output(["cat", tmp_path / "fifo"], timeout=DEADLINE)
    assert child.wait() == 0 and json.loads(received)["version"] == 1


def test_a_signal_ends_the_wait_for_a_fifo(start, watch, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    child = watch(start("idle"), "--json", "fifo", "-o", "text")
    wait_until(lambda: child.signal(signal.SIGINT) or not child.is_running(), "it gives up")
    assert child.wait() == 2 and "watched for" in (tmp_path / "text").read_text()
