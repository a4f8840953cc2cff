"""--name, --follow-children and run."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from support import inspection
from support.processes import HEAPSPY, TARGETS, Child, Lines, heapspy, wait_until
from support.reports import functions, leaks, total


def test_a_process_by_name(start, tmp_path):
    name = f"a-long-service-name-{os.getpid()}"
    shutil.copy(TARGETS / "idle", tmp_path / name)
    assert heapspy("--name", name).returncode == 3
    first = start(tmp_path / name)
    assert f"(pid {first.pid})" in heapspy("--name", name, "-d", 0.01).stdout
    second = start(tmp_path / name)
    result = heapspy("--name", name)
    assert (
        result.returncode == 2
        and f"{first.pid} (" in result.stderr
        and f"{second.pid} (" in result.stderr
    )


def test_an_idle_master_points_to_its_children(start, spy):
    master = start("prefork")
    warnings = " ".join(spy(master, "-d", 0.1).report()["warnings"])
    assert "--follow-children" in warnings and all(
        str(pid) in warnings for pid in master.numbers("list")
    )


@pytest.mark.long
def test_a_worker_leaks_and_is_respawned(start, spy, kind):
    master = start("prefork")
    code = inspection.code(master.pid)
    first, *healthy = master.numbers("list")
    watch = spy(master, "--follow-children", "--breakpoints", kind, "-d", 3)
    time.sleep(1.4)  # Each leaker needs long enough to show a trend.
    second = master.numbers("respawn")[0]
    report = watch.report()
    assert {process["pid"]: process["end"] for process in report["processes"]} == {
        first: "exited",
        **dict.fromkeys([master.pid, second, *healthy], "detached"),
    }
    assert {site["pid"] for site in leaks(report)} == {first, second}
    assert [finding["processes"] for finding in report["findings"]] == [2]
    assert len(report["processes"]) == 6
    assert all(inspection.code(pid) == code for pid in [master.pid, second, *healthy])


def test_following_goes_on_across_exec(start, spy):
    target = start("family")
    watch = spy(target, "--follow-children", "--exact")
    target.ask("spawn 1")
    assert target.ask("exec") == "ready"
    wait_until(lambda: inspection.stub_mappings(target.pid), "it is being attached to again")
    report = watch.finish()
    ends = [process["end"] for process in report["processes"] if process["pid"] == target.pid]
    assert ends == ["exec", "detached"] and inspection.stub_mappings(target.pid) == []


def test_killing_the_follower_leaves_every_process_restored(start, spy, kind):
    master = start("prefork")
    family, code = [master.pid, *master.numbers("list")], inspection.code(master.pid)
    spy(master, "--follow-children", "--breakpoints", kind).close()
    wait_until(
        lambda: not any(
            inspection.stub_mappings(pid) or inspection.status(pid)["TracerPid"] != "0"
            for pid in family
        ),
        "every watcher has detached",
    )
    wait_until(lambda: all(inspection.code(pid) == code for pid in family), "the code is restored")


def test_run_passes_on_streams_and_status(kind, tmp_path):
    result = heapspy(
        "run",
        "--breakpoints",
        kind,
        "--json",
        tmp_path / "out.json",
        "--",
        "sh",
        "-c",
        'read x; echo "got $x $1"; echo trouble >&2; exit 7',
        "sh",
        "--exact",
        input="hello\n",
    )
    assert result.returncode == 7 and result.stdout.startswith("got hello --exact\n")
    assert "trouble\n" in result.stderr
    assert json.loads((tmp_path / "out.json").read_text())["processes"][0]["end"] == "exited"


def test_run_leaves_the_programs_signal_state_and_descriptors_alone():
    # The shell blocks every signal while it forks, so its state is read after an exec.
    probe = ["sh", "-c", "ls /proc/$$/fd; exec grep -E '^Sig(Blk|Ign|Pnd)' /proc/$$/status"]
    assert heapspy("run", "--", *probe).stdout.startswith(subprocess.check_output(probe, text=True))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_run_passes_on_signals(keep, number):
    run = keep(
        Child(
            [HEAPSPY, "run", "--", TARGETS / "idle"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
        )
    )
    assert Lines(run.process.stdout).next() == "ready"
    run.signal(number)
    assert run.wait() == 128 + number and b"until it exited" in run.process.stdout.read()


def test_run_says_why_a_program_cannot_start():
    result = heapspy("run", "--", "/no/such/program")
    assert result.returncode == 2 and "No such file or directory" in result.stderr


@pytest.mark.parametrize("recipe", ["gcc", "gcc -static", "musl-gcc", "musl-gcc -static"])
def test_run_sees_the_first_allocation(build, tmp_path, recipe):
    program = build("plain_leaker.c", *recipe.split())
    assert (
        heapspy(
            "run", "--exact", "--json", tmp_path / "out.json", "--", program, input="\n"
        ).returncode
        == 0
    )
    assert total(json.loads((tmp_path / "out.json").read_text()), "keep_ten", "live_bytes") == 2000


@pytest.mark.parametrize(
    "command",
    [
        ["jq", "-n", "[range(2000)] | map(tostring) | length"],
        [
            "sqlite3",
            ":memory:",
            "CREATE TABLE t(a); INSERT INTO t VALUES (1), (2); SELECT sum(a) FROM t",
        ],
        ["ls", "-lR", "/usr/include/linux"],
        ["sed", "-E", "s/([a-z]+) ([a-z]+)/\\2 \\1/", "/usr/include/stdio.h"],
        ["cmake", "-E", "sha256sum", "/usr/include/stdio.h"],
    ],
    ids=lambda command: command[0],
)
@pytest.mark.long
@pytest.mark.needs("readers")
def test_run_agrees_with_valgrind(command, tmp_path):
    # Left to itself, Valgrind has the C and C++ libraries free their own memory at the end.
    summary = subprocess.run(
        ["valgrind", "--run-libc-freeres=no", "--run-cxx-freeres=no", *command],
        capture_output=True,
        text=True,
        check=True,
    ).stderr.replace(",", "")
    [left] = re.findall(r"in use at exit: (\d+) bytes in (\d+) blocks", summary)
    [made] = re.findall(r"usage: (\d+) allocs \d+ frees (\d+) bytes", summary)
    assert (
        heapspy(
            "run", "--exact", "--no-mmap", "--json", tmp_path / "out.json", "--", *command
        ).returncode
        == 0
    )
    sites = json.loads((tmp_path / "out.json").read_text())["sites"]
    assert [
        sum(site[field] for site in sites)
        for field in ("live_bytes", "live_blocks", "allocated_blocks", "allocated_bytes")
    ] == [*map(int, left + made)]
    assert all(
        site["stack_complete"]
        or "_dl_init" in functions(site)
        or "ld-linux" in site["stack"][-1]["module"]
        for site in sites
    )
