"""Programs that lose a known number of blocks, and are scanned while they work flat out."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Mapping
from unittest import mock

from support import servers
from support.allocators import GLIBC, JEMALLOC, Allocator
from support.control_groups import Cgroup
from support.machine import usable_size
from support.processes import TARGETS, Program, Report, heapspy, wait_until

LOST_SIZE = usable_size(777)


@dataclass
class Score:
    false_blocks: int  # Called lost, though they are not.
    found: float  # The share of those that are.
    unchecked: int = 0


def run(*arguments: object) -> Report:
    result = heapspy(*arguments, "--json", "-")
    result.check_returncode()
    report: Report = json.loads(result.stdout)
    return report


def lost_by_size(report: Report) -> dict[int, int]:
    found: dict[int, int] = {}
    for group in report["processes"][0]["scan"]["lost_groups"]:
        found[group["size"]] = found.get(group["size"], 0) + group["blocks"]
    return found


def scan(
    pid: int, planted: int, own_leaks: Mapping[int, int], allocator: Allocator = GLIBC
) -> Score:
    report = run("scan", "--pid", pid)
    lost = lost_by_size(report)
    found = sum(lost.pop(size, 0) for size in allocator.sizes_for(777))
    others = sum(max(0, count - own_leaks.get(size, 0)) for size, count in lost.items())
    return Score(
        others + max(0, found - planted),
        min(1, found / planted),
        report["processes"][0]["scan"].get("unchecked_blocks", 0),
    )


@contextlib.contextmanager
def restless(*arguments: object, allocator: Allocator = GLIBC) -> Iterator[Callable[[], Score]]:
    with Program("restless", *arguments, env=allocator.env) as target:
        yield lambda: scan(target.pid, 5000, {}, allocator)


@contextlib.contextmanager
def near_its_limit(
    size: int, limit: int, allocator: Allocator = GLIBC
) -> Iterator[Callable[[], Score]]:
    """It rewrites all of its pages again and again. Both sizes are in MiB."""
    group = Cgroup.create("memory", 1) or Cgroup.create("memory", 2)
    if not group:
        raise PermissionError("cannot make a control group")
    with group:
        group.leave_room(limit << 20)
        with Program(
            "restless", "rewrite", size * 256, prefix=group.prefix, env=allocator.env
        ) as target:
            yield lambda: scan(target.pid, 5000, {}, allocator)
            target.ask("there")


@contextlib.contextmanager
def under_load(name: str, allocator: Allocator = GLIBC) -> Iterator[Callable[[], Score]]:
    if name == "redis" and allocator is GLIBC:
        allocator = JEMALLOC  # It is linked with that.
    planted = 2000
    drip = {"LD_PRELOAD": f"{TARGETS / 'libdrip.so'}:{allocator.preload}", "DRIP": str(planted)}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with mock.patch.dict(os.environ, drip):
            server = stack.enter_context(
                servers.Nginx(folder)
                if name == "nginx"
                else servers.Redis()
                if name == "redis"
                else servers.PythonServer()
            )
        pid = server.workers()[0] if isinstance(server, servers.Nginx) else server.pid
        stack.enter_context(server.load(3600))
        still: dict[int, int] = {}

        def has_lost_all() -> bool:
            still.update(
                lost_by_size(run("scan", "--pid", pid, "--scan-stopped", "--max-pause", 9))
            )
            return sum(still.get(size, 0) for size in allocator.sizes_for(777)) >= 0.9 * planted

        wait_until(has_lost_all, "the blocks have been lost")
        for _ in range(planted // 10):
            server.answers()
        yield lambda: scan(pid, planted, still, allocator)
