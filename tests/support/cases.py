"""A case of the corpus: how it is started and watched, and what the right answer is."""

from __future__ import annotations

import contextlib
import itertools
import re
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
    is_resident: bool = False  # The bytes are instead those by which RssAnon grows.
    holder: str | None = None  # How its path ends, or "" if it must have none.
    type: str | None = None


@dataclass(frozen=True)
class Case:
    name: str
    start: Start
    leak: Leak | None = None
    headlines: tuple[str, ...] = ("steady", "levelling-off")  # The right ones, without a leak.
    seconds: float = 4
    options: tuple[str, ...] = ()
    source: str = ""  # The public report that it comes from.
    lesser_leak: Leak | None = None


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


def watch(case: Case, seed: int, *more_options: object) -> Outcome:
    with contextlib.ExitStack() as stack:
        running = case.start(stack)
        options = ["-d", case.seconds, "--seed", seed, *case.options, *more_options]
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
    """Without its scope, its template arguments and its parameters."""
    if not function:
        return None
    name = function.replace("(anonymous namespace)", "")
    while (shorter := re.sub(r"(?<=\w)<[^<>]*>", "", name)) != name:
        name = shorter
    return name.split("(")[0].split("::")[-1]


def ends_as(said: str | None, wanted: str | None) -> bool:
    return wanted is None or (bool(said) == bool(wanted) and (said or "").endswith(wanted))


def faults_of_finding(leak: Leak, finding: Report, steps_per_second: float) -> list[str]:
    wrong = [
        f"the {field} is {finding.get(field)}"
        for field in ("library_call", "holder", "type")
        if not ends_as(finding.get(field), getattr(leak, field))
    ]
    rate = finding["resident_growth_bytes_per_second"]
    if not leak.is_resident:  # Less the allocator's overhead.
        rate = min(rate, finding["growth_bytes_per_second"])
    share = rate / (leak.bytes_per_step * steps_per_second)
    if abs(share - 1) > (0.2 if leak.is_resident else 0.3):
        wrong.append(f"the rate is {share:.0%} of the true one")
    return wrong


def faults(case: Case, outcome: Outcome) -> list[str]:
    """The right answer has the right headline and, for each leak, one finding: at the exact
    function, with a rate within 30% of the requested bytes, or 20% of the resident ones."""
    findings = outcome.report["findings"]
    found = [(finding["verdict"], plain_name(finding.get("function"))) for finding in findings]
    [process] = outcome.report["processes"]
    leaks = [leak for leak in (case.leak, case.lesser_leak) if leak]
    said = {process["diagnosis"], process["balance"]["headline"]}
    right = {"leak" if leak.verdict == "lost" else "growth" for leak in leaks} or case.headlines
    wrong = [] if said & set(right) else [f"the headline is {process['balance']['headline']}"]
    if found != [(leak.verdict, leak.function) for leak in leaks]:
        wrong.append(f"the findings are {found}")
    if not leaks and any("dropped" in site for site in outcome.report["sites"]):
        wrong.append("a line is said to drop blocks")
    for leak, finding in zip(leaks, findings):
        wrong += faults_of_finding(leak, finding, outcome.steps_per_second)
    return wrong
