"""What cannot be done is refused with its one cause and a remedy, and the target is unchanged."""

import json
import os
import resource
import signal
import subprocess

import pytest

from support import inspection
from support.processes import HEAPSPY, NOBODY, TARGETS, Child, heapspy, wait_until

MUNMAP, MADVISE, PTRACE, PROCESS_VM_READV, MEMFD_CREATE, REBOOT = 11, 28, 101, 310, 319, 169
HARMLESS = [TARGETS / "sandbox", "kill", REBOOT]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can read a filter")


def refusal(pid, **options):
    """The one line that both an attach and `doctor` give."""
    attach = heapspy("--pid", pid, "-d", 0.01, **options)
    doctor = heapspy("doctor", "--pid", pid, **options)
    assert (attach.returncode, attach.stdout) == (doctor.returncode, doctor.stdout) == (3, "")
    assert attach.stderr == doctor.stderr and attach.stderr.count("\n") == 1
    return attach.stderr


def test_doctor_approves_and_changes_nothing(start):
    target = start("idle")
    before = inspection.everything(target.pid)
    result = heapspy("doctor", "--pid", target.pid)
    assert result.returncode == 0 and "can attach" in result.stdout and "glibc" in result.stdout
    assert inspection.everything(target.pid) == before
    assert "heapspy can attach to" in heapspy("doctor").stdout


def test_no_such_process():
    assert "there is no process 4194305" in refusal(4194305)


def test_a_thread_id(start):
    target = start("steady_load", "quiet")
    thread = next(tid for tid in inspection.threads(target.pid) if tid != target.pid)
    assert f"{thread} is a thread of process {target.pid}; use --pid {target.pid}" in refusal(
        thread
    )


def test_a_zombie(start):
    target = start("idle")
    os.kill(target.pid, signal.SIGKILL)
    os.waitid(os.P_PID, target.pid, os.WEXITED | os.WNOWAIT)
    assert "is a zombie" in refusal(target.pid) and str(os.getpid()) in refusal(target.pid)


def test_another_tracer(start, keep):
    target = start("idle")
    tracer = keep(Child(["strace", "-o", "/dev/null", "-p", target.pid], stderr=subprocess.DEVNULL))
    wait_until(lambda: inspection.status(target.pid)["TracerPid"] != "0", "it is traced")
    assert f"already traced by strace (pid {tracer.pid})" in refusal(target.pid)


def test_a_second_heapspy(start, spy, kind):
    target = start("steady_load", "quiet")
    first = spy(target, "--breakpoints", kind)
    assert f"heapspy (pid {first.pid})" in refusal(target.pid)
    assert heapspy("--pid", target.pid, "--breakpoints", "trap").returncode == 3
    assert heapspy("clean", "--pid", target.pid).returncode == 3
    assert first.finish()["processes"][0]["restored"]


def test_another_architecture(keep, tmp_path):
    source = ".globl _start\n_start: mov $29, %eax; int $0x80\n"
    subprocess.run(
        ["gcc", "-m32", "-nostdlib", "-static", "-xassembler", "-", "-o", tmp_path / "i386"],
        input=source.encode(),
        check=True,
    )
    try:
        target = keep(Child([tmp_path / "i386"]))
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    assert "32-bit program for another architecture" in refusal(target.pid)


def test_an_ordinary_user_can_watch_their_own_process(start, spy, public, kind):
    if heapspy("doctor", prefix=NOBODY, program=public / "heapspy").returncode != 0:
        pytest.skip("Yama allows only root to attach")
    target = start(public / "steady_load", "leak", prefix=NOBODY)
    report = spy(
        target, "-d", 1, "--breakpoints", kind, prefix=NOBODY, program=public / "heapspy"
    ).report()
    assert "inlined_copy" in report["findings"][0]["function"]
    assert report["processes"][0]["restored"]


def test_another_users_process(start, public):
    message = refusal(start("idle").pid, prefix=NOBODY, program=public / "heapspy")
    assert "belongs to another user or group (uid 0)" in message
    assert "run heapspy with sudo" in message and "or run it as that user" in message


def test_not_dumpable(start, public):
    target = start(public / "sandbox", prefix=NOBODY)
    target.ask("hide")
    assert "not dumpable" in refusal(target.pid, prefix=NOBODY, program=public / "heapspy")


def test_root_without_the_capability_as_in_a_container(start, public):
    target = start(public / "sandbox", prefix=NOBODY)
    message = refusal(target.pid, prefix=["setpriv", "--bounding-set=-sys_ptrace"])
    assert "--cap-add SYS_PTRACE" in message


def test_a_filter_on_heapspy_itself(start):
    message = refusal(start("idle").pid, prefix=[TARGETS / "sandbox", "deny", PTRACE])
    assert "a seccomp filter on heapspy itself forbids ptrace" in message


@needs_root
@pytest.mark.parametrize("action", ["kill", "deny"])
@pytest.mark.parametrize("number, name", [(MEMFD_CREATE, "memfd_create"), (MADVISE, "madvise")])
def test_a_filter_that_forbids_the_set_up(start, spy, action, number, name):
    target = start("sandbox", prefix=[TARGETS / "sandbox", action, number])
    before = inspection.everything(target.pid)
    message = refusal(target.pid)
    assert f"filter forbids {name}" in message and "--breakpoints trap" in message
    assert inspection.everything(target.pid) == before
    watch = spy(target, "--breakpoints", "trap")
    assert target.ask("allocate") == "ok" and watch.finish()["watch"]["samples"] == 1


@needs_root
def test_a_harmless_filter_that_can_be_read(start, spy):
    target = start("sandbox", prefix=[TARGETS / "sandbox", "kill", REBOOT])
    watch = spy(target)
    assert target.ask("allocate") == "ok" and watch.finish()["watch"]["samples"] == 1


def test_as_many_filters_are_not_the_same_filters(start):
    target = start("sandbox", prefix=[TARGETS / "sandbox", "kill", MEMFD_CREATE])
    message = refusal(target.pid, prefix=HARMLESS)
    assert "seccomp filter that heapspy cannot read" in message and "--trust-seccomp" in message
    assert target.ask("allocate") == "ok"


def test_a_filter_from_a_common_ancestor():
    script = 'sleep 60 & "$0" --pid $! -d 0.01 --json -; kill $!'
    result = heapspy("-c", script, HEAPSPY, prefix=HARMLESS, program="/bin/sh")
    assert json.loads(result.stdout)["processes"][0]["restored"]


@needs_root
def test_docker_exec_and_a_filter_that_the_program_adds(start, spy):
    container = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    target = start("sandbox", prefix=[*container, *HARMLESS, "/bin/sh", "-c", '"$0"; exit'])
    [init] = inspection.children(target.pid)
    enter = ["nsenter", "--target", init, "--pid", "--mount", *HARMLESS]
    for pid in (1, 2):
        assert spy(pid, "-d", 0.01, prefix=enter).report()["processes"][0]["restored"]
    target.ask(f"filter {REBOOT}")
    assert "seccomp filter that heapspy cannot read" in refusal(2, prefix=enter)
    assert "seccomp filter that heapspy cannot read" in refusal(2, prefix=enter + HARMLESS)


def test_the_user_vouches_for_a_filter_that_cannot_be_read(start, spy):
    target = start("sandbox", prefix=HARMLESS)
    doctor = heapspy("doctor", "--pid", target.pid, "--trust-seccomp", prefix=HARMLESS)
    assert "memfd_create" in doctor.stdout and "memfd_create" in heapspy("doctor").stdout
    watch = spy(target, "--trust-seccomp", prefix=HARMLESS)
    assert target.ask("allocate") == "ok" and watch.finish()["processes"][0]["restored"]
    watch = spy(target, "--trust-seccomp", prefix=HARMLESS)
    target.ask(f"filter {MUNMAP}")
    assert not watch.finish()["processes"][0]["restored"] and target.ask("allocate") == "ok"


@needs_root
@pytest.mark.parametrize("when", ["before", "during"])
def test_stacks_are_whole_under_a_filter_that_forbids_copying_them(start, spy, when):
    target = start("sandbox")
    watch = spy(target, "--exact") if when == "during" else None
    assert target.ask(f"filter {PROCESS_VM_READV}") == "ok"
    watch = watch or spy(target, "--exact")
    assert target.ask("allocate") == "ok"
    [site] = watch.finish()["sites"]
    assert site["stack_complete"]


def test_a_filter_that_comes_during_the_watch(start, spy):
    target = start("sandbox")
    watch = spy(target)
    target.ask(f"filter {MUNMAP}")
    report = watch.finish()
    assert "with the allocator restored" in report["warnings"][0]
    assert "seccomp filter" in report["warnings"][0] and target.ask("allocate") == "ok"


@pytest.mark.parametrize(
    "limit, words",
    [(resource.RLIMIT_NOFILE, "descriptor limit"), (resource.RLIMIT_AS, "address-space limit")],
)
def test_an_exhausted_limit(start, limit, words):
    target = start("idle")
    used = int(inspection.status(target.pid)["VmSize"].split()[0]) * 1024
    resource.prlimit(target.pid, limit, (3, 3) if limit == resource.RLIMIT_NOFILE else (used, used))
    before = inspection.everything(target.pid)
    assert words in refusal(target.pid)
    assert inspection.everything(target.pid) == before and target.ask("hello") == "ok"
