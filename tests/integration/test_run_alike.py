"""Under `run`, the program behaves as it does alone, as do the children that are not followed."""

import json
import os
import select
import shutil
import signal
import subprocess

import pytest

from support import inspection
from support.processes import HEAPSPY, NOBODY, TARGETS, Child, Lines, heapspy, wait_until

RUN = [HEAPSPY, "run", "-o", "/dev/null"]


def program_of(run):
    return inspection.children(run.pid)[0]


@pytest.mark.parametrize("receiver", ["group", "heapspy", "group that the program has left"])
def test_a_signal_arrives_once(start, receiver):
    for _ in range(5):
        run = start("timed", "none", prefix=[*RUN, "--"])
        if receiver == "group that the program has left":
            assert run.ask("own-group") == "group 0"
        run.tell("count")
        (os.kill if receiver == "heapspy" else os.killpg)(run.pid, signal.SIGTERM)
        assert run.answer() == "terminated"
        # heapspy passes signals on in order, so a second SIGTERM would come before this.
        run.signal(signal.SIGUSR2)
        assert run.answer() == "count 1" and run.finish() == 0


def test_ctrl_c_ends_a_shell_loop(keep, tmp_path):
    loop = f'for turn in 1 2; do "$0" run --json {tmp_path}/out -o /dev/null -- "$1"; done; echo on'
    shell = keep(
        Child(
            ["bash", "-c", loop, HEAPSPY, TARGETS / "idle"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    )
    answers = Lines(shell.process.stdout)
    assert answers.next() == "ready"
    os.killpg(shell.pid, signal.SIGINT)
    assert answers.next() is None and shell.wait() == -signal.SIGINT
    assert json.loads((tmp_path / "out").read_text())["processes"][0]["death"]["name"] == "SIGINT"


@pytest.mark.parametrize("call", ["epoll_wait", "sigtimedwait", "socket"])
def test_ignored_signals_do_not_put_off_a_timeout(start, kind, call):
    run = start("timed", call, prefix=[*RUN, "--breakpoints", kind, "--"])
    assert run.ask("wait 300") == "waiting"
    # The signals never stop, so a timeout that started over at each would never come.
    for _ in range(1000):
        if select.select([run.process.stdout], [], [], 0.03)[0]:
            break
        os.kill(program_of(run), signal.SIGCHLD)
    else:
        pytest.fail("the call has not timed out")
    _, is_right, milliseconds = run.answer().split()
    assert is_right == "1" and int(milliseconds) >= 295 and run.finish() == 0


@pytest.mark.parametrize("stops", ["signals", "calls"])
def test_threads_that_stop_without_end_hold_up_no_other(start, kind, stops):
    run = start("ceaseless", stops, prefix=[*RUN, "--breakpoints", kind, "--scan", "never", "--"])
    assert run.ask("start 100") == "started 100"
    assert run.finish() == 0


@pytest.mark.jumps
@pytest.mark.tools
def test_a_child_can_be_traced_by_its_parent():
    gdb = heapspy(*RUN[1:], "--", "gdb", "-q", "-batch", "-ex", "run", "--args", "echo", "hello")
    assert gdb.returncode == 0 and "hello\n" in gdb.stdout and "exited normally" in gdb.stdout
    strace = heapspy(*RUN[1:], "--", "strace", "-e", "write", "echo", "hello")
    assert strace.returncode == 0 and 'write(1, "hello' in strace.stderr


@pytest.mark.jumps
@pytest.mark.tools
@pytest.mark.parametrize("shell", ["dash", "bash"])  # By vfork, and by fork.
def test_a_child_keeps_its_set_user_id(public, shell):
    shutil.copy("/usr/bin/id", public)
    os.chown(public / "id", 1, 1)
    os.chmod(public / "id", 0o4755)
    command = [shell, "-c", f"{public}/id -u; true"]
    if subprocess.check_output([*NOBODY, *command], text=True) != "1\n":
        pytest.skip("this file system ignores set-user-id")
    result = heapspy("run", "--", *command, prefix=NOBODY, program=public / "heapspy")
    assert result.returncode == 0 and result.stdout.startswith("1\n")


def test_nothing_of_heapspy_outlives_the_run(start):
    run = start("idle", prefix=[*RUN, "--"])
    assert run.finish() == 0

    def is_group_empty():
        members = subprocess.run(["pgrep", "-g", str(run.pid), "-r", "RSDT"], capture_output=True)
        return members.returncode == 1

    wait_until(is_group_empty, "its process group is empty")


@pytest.mark.x86
def test_a_call_is_not_moved_under_a_shadow_stack(kind):
    words = [*RUN[1:], "--breakpoints", kind, "--alloc", "early_call:1", "--"]
    program = TARGETS / "odd_entries"
    assert heapspy(*words, program, input="run 1\n").returncode == 0
    result = heapspy(*words, program, env={"GLIBC_TUNABLES": "glibc.cpu.hwcaps=SHSTK"}, input="")
    refused = result.returncode == 3 and "cannot be moved under a shadow stack" in result.stderr
    assert refused or (kind == "trap" and result.returncode == 0)
