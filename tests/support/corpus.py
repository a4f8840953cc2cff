"""Leaks and look-alikes, and whether heapspy tells them apart."""

from __future__ import annotations

import contextlib
import itertools
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterable

from support.processes import Program, Report, Spy
from support.reports import functions
from support.servers import Jq, Memcached, Nginx, PythonServer, Redis, Server, exchange

SECONDS = 4
# Starts a program, and gives its pid and what sets it going once heapspy has attached.
Start = Callable[[contextlib.ExitStack], tuple[int, Callable[[], object]]]


@dataclass(frozen=True)
class Case:
    name: str
    start: Start
    leaks_under: str | None = None  # A function on the worst leaking stack.
    rest_under: str | None = None  # And on the others, if it is not the same.


def synthetic(*behaviours: str, preload: str = "") -> Start:
    def start(stack: contextlib.ExitStack) -> tuple[int, Callable[[], object]]:
        program = stack.enter_context(Program("corpus", *behaviours, env={"LD_PRELOAD": preload}))
        return program.pid, lambda: program.ask("go")

    return start


def repeat(stack: contextlib.ExitStack, step: Callable[[int], object]) -> None:
    """About 200 times a second, once the program has warmed up."""
    stop = threading.Event()

    def run() -> None:
        for number in itertools.takewhile(lambda _: not stop.wait(0.005), itertools.count(200)):
            step(number)

    for number in range(200):
        step(number)
    thread = threading.Thread(target=run)
    thread.start()
    stack.callback(thread.join)
    stack.callback(stop.set)


def talking_to(make: Callable[[Path], Server], request: Callable[[int], bytes]) -> Start:
    def start(stack: contextlib.ExitStack) -> tuple[int, Callable[[], object]]:
        server = stack.enter_context(make(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        repeat(stack, lambda number: exchange(server.port, request(number)))
        return server.workers()[0] if isinstance(server, Nginx) else server.pid, lambda: None

    return start


def piping_to(command: list[str], line: str) -> Start:
    def start(stack: contextlib.ExitStack) -> tuple[int, Callable[[], object]]:
        program = stack.enter_context(Program(*command, env={"PYTHONMALLOC": "malloc"}))
        repeat(stack, lambda _: program.ask(line))
        return program.pid, lambda: None

    return start


def jq(one_bad_in: int) -> Start:
    return lambda stack: (stack.enter_context(Jq(4000, one_bad_in)).pid, lambda: None)


def python(statement: str) -> Start:
    source = f"import sys\nkept = []\nprint('ready', flush=True)\nfor _ in sys.stdin: {statement}"
    return piping_to(["/usr/bin/python3", "-c", source + "; print(flush=True)"], "")


def sqlite(statement: str) -> Start:
    command = ["/usr/bin/sqlite3", "-cmd", "CREATE TABLE t(a)", "-cmd", ".print ready", ":memory:"]
    return piping_to(command, f"INSERT INTO t VALUES (zeroblob(3000)); {statement} SELECT 1;")


def http(_: int) -> bytes:
    return b"GET / HTTP/1.0\r\n\r\n"


LEAKS = [
    Case("a dropped pointer", synthetic("pointer"), "drop_pointer"),
    Case("an error path", synthetic("error-path"), "fail_early"),
    Case("a shared_ptr cycle", synthetic("cycle"), "make_cycle"),
    Case("through a wrapper", synthetic("wrapper"), "through_wrapper"),
    Case("a dropped tree", synthetic("tree"), "drop_tree"),
    Case("a skipped destructor", synthetic("destructor"), "skip_destructor"),
    Case("a global list", synthetic("list"), "keep_history"),
    Case("a lagging queue", synthetic("queue"), "outrun_consumer"),
    Case("a map without eviction", synthetic("map"), "never_evict"),
    Case("a growing buffer", synthetic("buffer"), "append_to_log"),
    Case("threads never joined", synthetic("threads"), "forget_thread"),
    Case("mappings never unmapped", synthetic("mappings"), "forget_mapping"),
    Case("a trickle beside a full cache", synthetic("trickle", "full-cache"), "drop_pointer"),
    Case("a list beside a sawtooth", synthetic("list", "sawtooth", "window"), "keep_history"),
    Case(
        "a dropped pointer on jemalloc",
        synthetic("pointer", preload="libjemalloc.so.2"),
        "drop_pointer",
    ),
    Case("jq's ltrimstr", jq(10), "jq_next"),
    Case(
        "redis's scripts",
        talking_to(lambda _: Redis(), lambda n: b'EVAL "return %d" 0\r\n' % n),
        "luaCreateFunction",
        "readQueryFromClient",
    ),
    Case("a python3 list", python("kept.append(bytes(2000))"), "_PyEval_EvalFrameDefault"),
    Case("an sqlite3 table", sqlite(""), "sqlite3VdbeExec"),
]

LOOK_ALIKES = [
    Case("a cache that fills", synthetic("filling-cache")),
    Case("a full cache", synthetic("full-cache")),
    Case("a small full cache", synthetic("small-full-cache")),
    Case("a full cache on jemalloc", synthetic("full-cache", preload="libjemalloc.so.2")),
    Case("a sliding window", synthetic("window")),
    Case("a collector's sawtooth", synthetic("sawtooth")),
    Case("connections that come and go", synthetic("connections")),
    Case("fragmentation", synthetic("fragmentation")),
    Case("arenas after a burst", synthetic("arenas")),
    Case("a mapped file", synthetic("mapped-file")),
    Case("a huge untouched block", synthetic("untouched")),
    Case("jq", jq(0)),
    Case("nginx", talking_to(Nginx, http)),
    Case("python3's HTTP server", talking_to(lambda _: PythonServer(), http)),
    Case(
        "redis", talking_to(lambda _: Redis(), lambda n: b"SET k%d %s\r\n" % (n % 150, b"x" * 900))
    ),
    Case(
        "memcached",
        talking_to(
            lambda _: Memcached(), lambda n: b"set k%d 0 0 900\r\n%s\r\n" % (n % 150, b"x" * 900)
        ),
    ),
    Case("sqlite3", sqlite("DELETE FROM t;")),
]


def watch(case: Case, seed: int) -> Report:
    with contextlib.ExitStack() as stack:
        pid, set_going = case.start(stack)
        with Spy(pid, "-d", SECONDS, "--seed", seed) as spy:
            set_going()
            report = spy.report()
    return report


def watch_all(runs: Iterable[tuple[Case, int]]) -> list[Report]:
    with ThreadPoolExecutor(9) as pool:
        return list(pool.map(lambda run: watch(*run), runs))


def is_found_first(case: Case, report: Report) -> bool:
    findings = report["findings"]
    return bool(findings) and case.leaks_under in functions(
        report["sites"][findings[0]["sites"][0]]
    )


def false_leaks(case: Case, report: Report) -> list[list[str]]:
    """The findings that have no stack under the real leak."""
    stacks = [
        [functions(report["sites"][index]) for index in finding["sites"]]
        for finding in report["findings"]
    ]
    return [
        each[0]
        for each in stacks
        if not any((case.rest_under or case.leaks_under) in stack for stack in each)
    ]
