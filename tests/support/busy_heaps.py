"""Programs that lose a known number of blocks, and are scanned while they work flat out."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator
from unittest import mock

from support import servers
from support.control_groups import Cgroup
from support.machine import usable_size
from support.processes import TARGETS, Program, Report, heapspy, wait_until
from support.reports import sites_under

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


def scan(pid: int, planted: int, own_leaks: dict[int, int]) -> Score:
    report = run("scan", "--pid", pid)
    lost = lost_by_size(report)
    # A block gets the next size up if what is left of its chunk is too small to use.
    found = lost.pop(LOST_SIZE, 0) + lost.pop(LOST_SIZE + 16, 0)
    others = sum(max(0, count - own_leaks.get(size, 0)) for size, count in lost.items())
    return Score(
        others + max(0, found - planted),
        min(1, found / planted),
        report["processes"][0]["scan"].get("unchecked_blocks", 0),
    )


def watch(server: servers.Server) -> Score:
    """For a heap that cannot be walked. Every sample under `drip` is lost, and no other."""
    with server.load(60):
        report = run("--pid", server.pid, "-d", 0.3)
    dripping = sites_under(report, "drip")
    others = [site for site in report["sites"] if site not in dripping]
    return Score(
        sum(site.get("lost_bytes", 0) > 0 for site in others),
        sum(site["lost_bytes"] for site in dripping) / sum(site["live_bytes"] for site in dripping),
    )


@contextlib.contextmanager
def restless(*arguments: object) -> Iterator[Callable[[], Score]]:
    with Program("restless", *arguments) as target:
        yield lambda: scan(target.pid, 5000, {})


@contextlib.contextmanager
def near_its_limit(size: int, limit: int) -> Iterator[Callable[[], Score]]:
    """It rewrites all of its pages again and again. Both sizes are in MiB."""
    group = Cgroup.create("memory", 1) or Cgroup.create("memory", 2)
    if not group:
        raise PermissionError("cannot make a control group")
    with group:
        group.leave_room(limit << 20)
        with Program("restless", "rewrite", size * 256, prefix=group.prefix) as target:
            yield lambda: scan(target.pid, 5000, {})
            target.ask("there")


@contextlib.contextmanager
def under_load(name: str) -> Iterator[Callable[[], Score]]:
    """Redis loses a block at each write for ever, so it should be started anew every few scans."""
    planted = 10**9 if name == "redis" else 2000
    drip = {"LD_PRELOAD": str(TARGETS / "libdrip.so"), "DRIP": str(planted)}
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
        if name == "redis":
            yield lambda: watch(server)
            return
        stack.enter_context(server.load(3600))
        still: dict[int, int] = {}

        def has_lost_all() -> bool:
            still.update(
                lost_by_size(run("scan", "--pid", pid, "--scan-stopped", "--max-pause", 9))
            )
            return still.get(LOST_SIZE, 0) + still.get(LOST_SIZE + 16, 0) >= 0.9 * planted

        wait_until(has_lost_all, "the blocks have been lost")
        for _ in range(planted // 10):
            server.answers()
        yield lambda: scan(pid, planted, still)
