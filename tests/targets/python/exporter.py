"""Builds so many rows at each line, says "up", and lets go of them at the next line."""

from __future__ import annotations

import sys
import time


def build_report(count: int) -> None:
    rows = []
    for number in range(count):
        rows.append({"id": number, "text": str(number) * 40})
        if number % 1000 == 0:
            time.sleep(0.001)
    print("up", flush=True)
    sys.stdin.readline()


print("ready", flush=True)
while line := sys.stdin.readline():
    build_report(int(line))
    print("done", flush=True)
