"""A case of the corpus: how it is started and watched, and what the right answer is."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Callable, Iterable, Mapping

from support.processes import Program, Report, Spy


@dataclass
class Running:
    pid: int
    set_going: Callable[[], object] = lambda: None  # Called once heapspy has attached.
    steps: Callable[[], float] = time.monotonic  # So far. A program that paces itself: seconds.


Start = Callable[[contextlib.ExitStack], Running]


@dataclass(frozen=True)
class Leak:
    verdict: str  # "lost" or "growing".
    function: str | None  # The one to blame. None for a block from before the attach.
    bytes_per_step: float  # As requested from the allocator; for pages, as touched.
    library_call: str | None = None  # Under a script's line, the native function that leaks.


@dataclass(frozen=True)
class Case:
    name: str
    start: Start
    leak: Leak | None = None
    diagnoses: tuple[str, ...] = ("steady", "undecided")  # The right ones, if there is no leak.
    seconds: float = 4
    options: tuple[str, ...] = ()
    source: str = ""  # The public report that it comes from.


@dataclass
class Outcome:
    report: Report
    steps_per_second: float


def repeat(
    stack: contextlib.ExitStack, step: Callable[[int], object], warm_up: int = 200
) -> Callable[[], float]:
    """About 200 times a second, once the program has warmed up. Returns what counts the steps."""
    stop = threading.Event()
    done = 0

    def run() -> None:
        nonlocal done
        for number in itertools.takewhile(lambda _: not stop.wait(0.005), itertools.count(warm_up)):
            try:
                step(number)
            except OSError:
                return  # The program has been ended. Its pace will show that.
            done += 1

    for number in range(warm_up):
        step(number)
    thread = threading.Thread(target=run)
    thread.start()
    stack.callback(thread.join)
    stack.callback(stop.set)
    return lambda: done


def asking(*command: object, line: str = "", env: Mapping[str, str] | None = None) -> Start:
    """For a program that does one step for each line."""

    def start(stack: contextlib.ExitStack) -> Running:
        program = stack.enter_context(Program(*command, env=env))
        return Running(program.pid, steps=repeat(stack, lambda _: program.ask(line)))

    return start


def watch(case: Case, seed: int) -> Outcome:
    with contextlib.ExitStack() as stack:
        running = case.start(stack)
        options = ["-d", case.seconds, "--seed", seed, *case.options]
        # The programs may have been given another allocator through the environment.
        with Spy(running.pid, *options, env={"LD_PRELOAD": ""}) as spy:
            running.set_going()
            start, before = time.monotonic(), running.steps()
            time.sleep(case.seconds)
            pace = (running.steps() - before) / (time.monotonic() - start)
            outcome = Outcome(spy.report(), pace)
    return outcome


def watch_all(runs: Iterable[tuple[Case, int]]) -> list[Outcome]:
    with ThreadPoolExecutor(9) as pool:
        return list(pool.map(lambda run: watch(*run), runs))


def plain_name(function: str | None) -> str | None:
    """Without its scope and its parameters."""
    return function and function.replace("(anonymous namespace)", "").split("(")[0].split("::")[-1]


def faults(case: Case, outcome: Outcome) -> list[str]:
    """The right answer has the right headline and, for a leak, one finding: at the exact function,
    with a rate within 30%."""
    findings = outcome.report["findings"]
    found = [(finding["verdict"], plain_name(finding.get("function"))) for finding in findings]
    diagnosis = outcome.report["processes"][0]["diagnosis"]
    leak = case.leak
    diagnoses = ("leak" if leak.verdict == "lost" else "growth",) if leak else case.diagnoses
    wrong = [] if diagnosis in diagnoses else [f"the headline is {diagnosis}"]
    if found != ([(leak.verdict, leak.function)] if leak else []):
        wrong.append(f"the findings are {found}")
    if leak and findings:
        if leak.library_call and findings[0].get("library_call") != leak.library_call:
            wrong.append(f"the call is {findings[0].get('library_call')}")
        rate = findings[0]["resident_growth_bytes_per_second"]
        share = rate / (leak.bytes_per_step * outcome.steps_per_second)
        if not 0.7 <= share <= 1.3:
            wrong.append(f"the rate is {share:.0%} of the true one")
    return wrong
