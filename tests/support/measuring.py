"""What the benchmarks run, and how they measure it."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

from support import inspection
from support.processes import HEAPSPY, Report
from support.twins import Workload

RECORD_WORK = """
import sys
print("ready", flush=True)
for line in sys.stdin:
    for n in range(4000):
        record = {"id": n + 1000, "name": "user" + str(n), "tags": [n * 0.5, (n, n)]}
        sum(len(str(value)) for value in record.values())
    print("done", flush=True)
"""
MIXED_WORK = """
import collections, json, re, sys, textwrap
rows = [{"name": f"item {n}", "tags": [str(n % 7)] * 3, "price": n * 1.5} for n in range(400)]
print("ready", flush=True)
for line in sys.stdin:
    text = json.dumps(rows)
    ordered = sorted(json.loads(text), key=lambda row: (row["tags"], -row["price"]))
    collections.Counter(re.findall(r"[a-z]+", text))
    textwrap.wrap(" ".join(f"{row['name']}: {row['price']:.2f}" for row in ordered))
    print("done", flush=True)
"""
INTEGER_WORK = """
import sys
def count():
    total = 0
    for n in range(100_000):
        total += n
print("ready", flush=True)
for line in sys.stdin:
    count()
    print("done", flush=True)
"""
PYTHON = Workload(["/usr/bin/python3", "-c", MIXED_WORK], "work", env={"PYTHONMALLOC": "malloc"})
SQLITE = Workload(
    ["/usr/bin/sqlite3", "-cmd", ".print ready", ":memory:"],
    "CREATE TABLE t(a PRIMARY KEY, b); WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 "
    "FROM n WHERE i < 3000) INSERT INTO t SELECT printf('key %d', i), hex(zeroblob(i % 99)) FROM n;"
    "CREATE TEMP TABLE c AS SELECT count(DISTINCT upper(a || b)) AS x FROM t; DROP TABLE t;"
    "DROP TABLE c; SELECT 'done';",
)
SQLITE_JOB = (
    "CREATE TABLE t(a PRIMARY KEY, b); WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 "
    "FROM n WHERE i < 600000) INSERT INTO t SELECT printf('key %d', i), hex(zeroblob(i % 99)) "
    "FROM n; SELECT count(DISTINCT upper(a || b)) FROM t;"
    "SELECT count(*) FROM (SELECT substr(a, 1, 7), group_concat(b) FROM t GROUP BY 1);"
)
BARE = Workload(["workload", 1, 0], "work 200000", 200_000)


class Table(NamedTuple):
    heading: Sequence[str]
    rows: list[list[str]]


TABLES: list[Table] = []
_NUMBER = re.compile(r"([-+]?\d[\d,]*(?:\.\d+)?)")


def table(heading: Sequence[str], rows: Iterator[Sequence[object]]) -> None:
    TABLES.append(Table(heading, [[str(cell) for cell in row] for row in rows]))


def _summary(cells: Sequence[str]) -> str:
    """The cell whose first number is the median, and that number's range."""
    if len(set(cells)) == 1 or not all(map(_NUMBER.search, cells)):
        return ", or ".join(dict.fromkeys(cells))
    ordered = sorted(cells, key=lambda cell: float(_NUMBER.split(cell)[1].replace(",", "")))
    low, high = (_NUMBER.split(cell)[1] for cell in (ordered[0], ordered[-1]))
    return ordered[len(ordered) // 2] + (f" ({low} to {high})" if low != high else "")


def print_tables(runs: Sequence[Sequence[Table]]) -> None:
    for alike in zip(*runs):
        print("\n| " + " | ".join(alike[0].heading) + " |\n|" + "---|" * len(alike[0].heading))
        for rows in zip(*(each.rows for each in alike)):
            print("| " + " | ".join(map(_summary, zip(*rows))) + " |", flush=True)


def peak_memory(pid: int) -> int:
    return int(inspection.status(pid)["VmHWM"].split()[0]) << 10


def measure_command(*command: object) -> tuple[float, int]:
    """Its time, and the peak memory of the largest of its processes."""
    start = time.perf_counter()
    words = [str(word) for word in command]
    child = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, words
    return time.perf_counter() - start, usage.ru_maxrss << 10


def timed(*arguments: object) -> tuple[Report, float, int]:
    """heapspy's report, its time and its peak memory."""
    with tempfile.NamedTemporaryFile() as saved:
        seconds, peak = measure_command(HEAPSPY, *arguments, "--json", saved.name)
        return json.loads(Path(saved.name).read_text()), seconds, peak
