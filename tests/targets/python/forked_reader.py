"""Fills a table and forks. The child answers: "read N" reads N more rows, "collect" collects."""

from __future__ import annotations

import gc
import os
import sys

CATALOGUE = [{"title": f"book {number}", "pages": [number, 7]} for number in range(100_000)]

if os.fork():
    os.wait()
    sys.exit()
print("ready", flush=True)
done = 0
for line in sys.stdin:
    word, _, count = line.partition(" ")
    if word == "read":
        for row in CATALOGUE[done : done + int(count)]:
            for value in row.values():
                repr(value)
        done += int(count)
    elif word.startswith("collect"):
        gc.collect()
    print("done", os.getpid(), flush=True)
