"""Holds what a scan finds at a program's exit against what Valgrind finds."""

from __future__ import annotations

import json
import re
import subprocess
import tempfile
from typing import NamedTuple

from support.processes import DEADLINE, TARGETS, heapspy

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
