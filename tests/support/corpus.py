"""Leaks and look-alikes, and whether heapspy tells them apart."""

from __future__ import annotations

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Callable

from support import owner_cases, public_cases
from support.cases import Case, Leak, Running, Start, asking, repeat
from support.processes import Program
from support.servers import Jq, Memcached, Nginx, PythonServer, Redis, Server, exchange


def preloading(library: str) -> dict[str, str]:
    return {"LD_PRELOAD": library} if library else {}


def synthetic(*behaviours: str, preload: str = "", program: str = "corpus") -> Start:
    def start(stack: ExitStack) -> Running:
        target = stack.enter_context(Program(program, *behaviours, env=preloading(preload)))
        return Running(target.pid, set_going=lambda: target.ask("go"))

    return start


def under_way(load: str, *arguments: object, preload: str = "") -> Start:
    """It has been at work for a second by the attach."""

    def start(stack: ExitStack) -> Running:
        target = stack.enter_context(Program("loads", load, *arguments, env=preloading(preload)))
        time.sleep(1)
        return Running(target.pid, steps=lambda: target.numbers("steps")[0])

    return start


def talking_to(make: Callable[[Path], Server], request: Callable[[int], bytes]) -> Start:
    def start(stack: ExitStack) -> Running:
        server = stack.enter_context(make(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        steps = repeat(stack, lambda number: exchange(server.port, request(number)))
        return Running(
            server.workers()[0] if isinstance(server, Nginx) else server.pid, steps=steps
        )

    return start


def jq(one_bad_in: int) -> Start:
    return lambda stack: Running(stack.enter_context(Jq(4000, one_bad_in)).pid)


def python(statement: str) -> Start:
    source = f"import sys\nkept = []\nprint('ready', flush=True)\nfor _ in sys.stdin: {statement}"
    return asking(
        "/usr/bin/python3", "-c", source + "; print(flush=True)", env={"PYTHONMALLOC": "malloc"}
    )


def sqlite(statement: str) -> Start:
    command = ["/usr/bin/sqlite3", "-cmd", "CREATE TABLE t(a)", "-cmd", ".print ready", ":memory:"]
    return asking(*command, line=f"INSERT INTO t VALUES (zeroblob(3000)); {statement} SELECT 1;")


def http(_: int) -> bytes:
    return b"GET / HTTP/1.0\r\n\r\n"


def lost(function: str, bytes_per_step: float) -> Leak:
    return Leak("lost", function, bytes_per_step)


def growing(function: str | None, bytes_per_step: float) -> Leak:
    return Leak("growing", function, bytes_per_step)


JEMALLOC = "libjemalloc.so.2"

OWN_LEAKS = [
    Case("a dropped pointer", synthetic("pointer"), lost("filled", 500 * 400)),
    Case("an error path", synthetic("error-path"), lost("filled", 200 * 200)),
    Case("a shared_ptr cycle", synthetic("cycle"), lost("make_cycle", 1000 * 136)),
    Case("through a wrapper", synthetic("wrapper"), lost("through_wrapper", 100 * 144)),
    Case("a dropped tree", synthetic("tree"), lost("grow_tree", 20 * 127 * 16)),
    Case("a skipped destructor", synthetic("destructor"), lost("Polygon", 500 * 320)),
    Case("a global list", synthetic("list"), growing("keep_history", 500 * (48 + 201))),
    Case("a lagging queue", synthetic("queue"), growing("outrun_consumer", 500 * (300 + 24))),
    Case("a map without eviction", synthetic("map"), growing("never_evict", 500 * (72 + 101))),
    Case("a growing buffer", synthetic("buffer"), growing("append_to_log", 100 * 2000)),
    # Two pages of each stack are touched, and a table of thread-local data is allocated.
    Case("threads never joined", synthetic("threads"), growing("start_thread", 30 * (8192 + 288))),
    Case("mappings never unmapped", synthetic("mappings"), growing("forget_mapping", 50 * 16384)),
    Case(
        "a trickle beside a full cache",
        synthetic("trickle", "full-cache"),
        lost("drop_pointer", 10 * 400),
    ),
    Case(
        "a list beside a sawtooth",
        synthetic("list", "sawtooth", "window"),
        growing("keep_history", 500 * (48 + 201)),
    ),
    Case(
        "a dropped pointer on jemalloc",
        synthetic("pointer", preload=JEMALLOC),
        lost("filled", 500 * 400),
    ),
    Case("a rare loss on a hot line", under_way("rare-loss"), lost("serve_hot", 200), seconds=6),
    Case("a rare keep on a hot line", under_way("rare-keep"), growing("serve_hot", 200), seconds=6),
    Case("a leak that stops", under_way("stops"), lost("lose_for_a_while", 4000), seconds=6),
    Case(
        "a leak in bursts",
        under_way("leaky-bursts"),
        growing("keep_a_burst", 300 * 4000),
        seconds=8,
    ),
    Case(
        "a large buffer under realloc",
        under_way("realloc"),
        growing("extend_buffer", 16384),
        seconds=6,
    ),
    Case(
        "a vector that doubles",
        under_way("vector", 800_000),
        growing("append_numbers", 16000),
        seconds=6,
    ),
    Case(
        "a vector with room to spare",
        under_way("vector", 8_000_000),
        growing(None, 16000),
        seconds=6,
    ),
    Case(
        "the same on jemalloc",
        under_way("vector", 8_000_000, preload=JEMALLOC),
        growing(None, 16000),
        seconds=6,
    ),
    Case(
        "a pool of equal chunks", under_way("pool", 1), growing("take_from_pool", 10240), seconds=8
    ),
    Case(
        "a pool of growing chunks",
        under_way("pool", 4),
        growing("take_from_pool", 10240),
        seconds=8,
    ),
    Case("shared mappings", under_way("shared-leak"), growing("map_shared", 16384), seconds=6),
    Case(
        "records in an object's table",
        under_way("records"),
        growing("file_record", 10 * (48 + 104 + 301 + 61)),
        seconds=6,
    ),
    Case("a library's handle", asking("library_user"), growing("look_up", 24 + 1000 + 300)),
    Case("jq's ltrimstr", jq(10), lost("jq_next", 400 * Jq.LOST_PER_RECORD)),
    Case(
        "redis's scripts",
        talking_to(lambda _: Redis(), lambda n: b'EVAL "return %d" 0\r\n' % n),
        growing("luaCreateFunction", 500),
    ),
    Case("a python3 list", python("kept.append(bytes(2000))"), growing("<module>", 2033)),
    Case("an sqlite3 table", sqlite(""), growing("sqlite3BtreeInsert", 4368)),
]

OWN_LOOK_ALIKES = [
    Case("a cache that fills", synthetic("filling-cache")),
    Case("a full cache", synthetic("full-cache")),
    Case("a small full cache", synthetic("small-full-cache")),
    Case("a full cache on jemalloc", synthetic("full-cache", preload=JEMALLOC)),
    Case("a sliding window", synthetic("window")),
    Case("a collector's sawtooth", synthetic("sawtooth")),
    Case("connections that come and go", synthetic("connections")),
    Case("fragmentation", synthetic("fragmentation"), headlines=("fragmentation",)),
    Case("arenas after a burst", synthetic("arenas"), headlines=("fragmentation",)),
    Case("a mapped file", synthetic("mapped-file")),
    Case("a huge untouched block", synthetic("untouched")),
    Case("a cache that warms up", under_way("warming"), seconds=6),
    Case("work in bursts", under_way("bursts"), seconds=6),
    Case("entries that expire", under_way("expiring"), seconds=6),
    Case("a queue that varies", under_way("backlog"), seconds=6),
    Case("shared memory that is first touched", under_way("shared-fill"), seconds=6),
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

CASES = [
    *OWN_LEAKS,
    *public_cases.LEAKS,
    *OWN_LOOK_ALIKES,
    *public_cases.LOOK_ALIKES,
    *owner_cases.CASES,
]
