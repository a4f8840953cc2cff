"""Measures overhead on a noisy machine: two processes take turns at the same few milliseconds of
work, one under a tool and one not, and swap roles halfway."""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from typing import Callable, ContextManager, Sequence

from support.processes import Program, Spy

JEMALLOC = "libjemalloc.so.2"


@dataclass(frozen=True)
class Workload:
    command: Sequence[object]
    turn: str  # A line of input that is answered by one line.
    allocations: int = 0  # In a turn.
    env: dict[str, str] = field(default_factory=dict)
    cores: int = 1


@dataclass(frozen=True)
class Tool:
    """It attaches, or has to start the program. `baseline` is in both twins' environment."""

    name: str
    attach: Callable[[int], ContextManager[object]] | None = None
    prefix: Sequence[object] = ()
    env: dict[str, str] = field(default_factory=dict)
    baseline: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Comparison:
    ratio: float
    plain_turn: float  # Seconds.
    # `ratio` is a median, which hides a cost that comes in bursts. This has it, and more noise.
    ratio_of_totals: float


def heapspy_tool(*options: object) -> Tool:
    return Tool(" ".join(["heapspy", *map(str, options)]), lambda pid: Spy(pid, *options))


NOTHING = Tool("nothing (noise)", lambda pid: contextlib.nullcontext())
HEAPTRACK = Tool("heaptrack", prefix=["heaptrack", "-o", "trace"])
JEMALLOC_PROFILER = Tool(
    "jemalloc's profiler", env={"MALLOC_CONF": "prof:true"}, baseline={"LD_PRELOAD": JEMALLOC}
)
TRACEMALLOC = Tool("tracemalloc, 16 frames", env={"PYTHONTRACEMALLOC": "16"})
_MEMRAY = ["sh", "-c", 'exec "$0" -m memray run --quiet --force -o trace $MEMRAY "$@"']
MEMRAY = Tool("memray, without small objects", prefix=_MEMRAY)
MEMRAY_OBJECTS = Tool(
    "memray, with them", prefix=_MEMRAY, env={"MEMRAY": "--trace-python-allocators"}
)


def _take_turns(
    workload: Workload, plain: Program, watched: Program, seconds: float
) -> list[tuple[float, float]]:
    """Total times, for each batch of about a third of a second."""

    def turn(program: Program) -> float:
        start = time.perf_counter()
        program.ask(workload.turn, 600)
        return time.perf_counter() - start

    batches = []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        times: list[tuple[float, float]] = []
        while sum(one + other for one, other in times) < 0.33:
            times.append((turn(plain), turn(watched)))
        batches.append(
            (statistics.mean(pair[0] for pair in times), statistics.mean(pair[1] for pair in times))
        )
    return batches


def compare(workload: Workload, tool: Tool, seconds: float) -> Comparison:
    cores = set(sorted(os.sched_getaffinity(0))[-workload.cores :])
    env = {**workload.env, **tool.baseline}
    halves = []
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())

        def start(under_tool: bool) -> Program:
            pin = ["taskset", "-c", ",".join(map(str, cores))]
            launched = under_tool and not tool.attach
            # A tool's own helpers may use any core, as heapspy does.
            program = stack.enter_context(
                Program(
                    *workload.command,
                    prefix=tool.prefix if launched and tool.prefix else pin,
                    env={**env, **(tool.env if launched else {})},
                    cwd=folder,
                    stderr=subprocess.DEVNULL,
                )
            )
            program.ask(workload.turn, 600)
            return program

        twins = [start(False), start(True)]
        for half in range(2):
            if half == 1:
                twins = twins[::-1] if tool.attach else [start(True), start(False)][::-1]
            with tool.attach(twins[1].pid) if tool.attach else contextlib.nullcontext():
                halves.append(_take_turns(workload, twins[0], twins[1], seconds / 2))
    ratios = [statistics.median(watched / plain for plain, watched in half) for half in halves]
    totals = [sum(pair[1] for pair in half) / sum(pair[0] for pair in half) for half in halves]
    return Comparison(
        statistics.geometric_mean(ratios),
        statistics.median(plain for half in halves for plain, _ in half),
        statistics.geometric_mean(totals),
    )
