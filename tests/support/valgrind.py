"""Holds what heapspy finds against what Valgrind finds."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from support import cases
from support.processes import DEADLINE, NEXT_PREFIX, TARGETS, Report, heapspy, wait_until

DROPPED = "pointers 500\ncycles 300\nlost-objects 200\nlarge 2\nrecords 300\n"
HELD = "list 500\nobjects 500\ninterior 500\nthread-local 500\nmapping 500\ncached 3\n"
# A name, a command and its input.
PROGRAMS = [
    ("dropped and held blocks", [str(TARGETS / "holdings")], DROPPED + HELD),
    ("held blocks alone", [str(TARGETS / "holdings")], HELD),
    ("jq", ["jq", '.path | ltrimstr("/api")'], '{"path": "/api/a"}\n{}\n' * 1000),
    (
        "sqlite3",
        ["sqlite3", ":memory:"],
        "CREATE TABLE t(a); INSERT INTO t VALUES (1); SELECT * FROM t;",
    ),
    ("perl", ["perl", "-e", "my %h = map { $_ => [$_] } 1..2000; print scalar keys %h"], ""),
    ("sed", ["sed", "-E", "s/(a+)b/\\1/"], "aab\n" * 100),
]


class Losses(NamedTuple):
    ours: int
    certain: int  # Valgrind's "definitely" and "indirectly" lost.


def compare_losses(command: list[str], text: str) -> Losses:
    options = ["--leak-check=full", "--run-libc-freeres=no", "--run-cxx-freeres=no"]
    # Below 4 GiB, a random number may seem to point into a large block.
    options.append("--aspace-minaddr=0x200000000")
    summary = subprocess.run(
        ["valgrind", *options, *command],
        input=text,
        capture_output=True,
        text=True,
        timeout=DEADLINE,
        check=True,
    ).stderr
    amounts = re.findall(r"(?:definitely|indirectly) lost: ([\d,]+) bytes", summary)
    with tempfile.NamedTemporaryFile() as saved:
        heapspy(
            "run", "--exact", "--json", saved.name, "--", *command, input=text
        ).check_returncode()
        with open(saved.name) as file:
            report = json.load(file)
    assert report["processes"][0]["scan"]["whole_heap"]
    return Losses(
        sum(site.get("lost_bytes", 0) for site in report["sites"]),
        sum(int(amount.replace(",", "")) for amount in amounts),
    )


def reports_as_leak(case: cases.Case) -> bool:
    """By default it says nothing of blocks that are held, but for those of threads."""
    return bool(case.leak and (case.leak.verdict == "lost" or case.leak.function == "start_thread"))


def generate_rules(case: cases.Case, seconds: float = 2) -> str:
    """What --gen-suppressions gives for the case's leaks, at Valgrind's other defaults."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        options = ["--leak-check=full", "--gen-suppressions=all", f"--log-file={folder}/%p"]
        NEXT_PREFIX.set(["valgrind", "--fair-sched=yes", *options])
        running = case.start(stack)
        running.set_going()
        time.sleep(seconds)
        os.kill(running.pid, signal.SIGTERM)
        log = Path(folder) / str(running.pid)
        wait_until(lambda: "ERROR SUMMARY" in log.read_text(), "Valgrind has reported")
        text = log.read_text()
    return "".join(re.findall(r"^{\n.*?^}\n", text, re.MULTILINE | re.DOTALL))


def findings_left(report: Report, rules: str) -> int:
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(rules)
        file.flush()
        options = ["--suppressions", file.name, "--format", "json"]
        result = heapspy("report", "-", *options, input=json.dumps(report))
    return len(json.loads(result.stdout)["findings"])
