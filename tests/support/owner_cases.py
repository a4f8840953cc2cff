"""Programs that a verdict on each stack by itself gets wrong.

A figure in resident bytes is the rise of RssAnon in 15 s without heapspy, divided by the steps.
"""

from __future__ import annotations

import time
from contextlib import ExitStack

from support.cases import Case, Leak, Running, Start
from support.processes import ROOT, Program


def stepping(*command: object) -> Start:
    def start(stack: ExitStack) -> Running:
        target = stack.enter_context(Program(*command))
        time.sleep(1)
        return Running(target.pid, steps=lambda: target.numbers("steps")[0])

    return start


def native(load: str) -> Start:
    return stepping("owners", load)


def python(load: str) -> Start:
    return stepping("/usr/bin/python3", "-B", ROOT / "tests/targets/python/owners.py", load)


CASES = [
    Case(
        "one line under 48 stacks",
        native("many-stacks"),
        Leak("growing", "keep_frame", 24000, holder="g_frames"),
        seconds=8,
    ),
    Case("one line on three threads", native("threads"), Leak("lost", "copy_request", 700 / 3)),
    Case(
        "rows that grow by realloc",
        native("rows"),
        Leak("growing", "add_cell", 480 * 24, holder="g_rows"),
        seconds=8,
    ),
    Case("a full pool", native("full-pool"), headlines=("steady",)),
    Case("a slow warm-up", native("slow-warm-up"), headlines=("levelling-off",), seconds=15),
    Case(
        "a shared_ptr in a callback",
        native("shared-copy"),
        Leak("growing", "set_timeout", 758, is_resident=True, holder="g_timeouts"),
        seconds=6,
    ),
    Case(
        "a header library",
        native("header"),
        Leak("growing", "take_order", 264, library_call="write<8>(char const*)"),
    ),
    Case(
        "a namespace called core",
        native("namespace"),
        Leak("lost", "encode", 840),
        lesser_leak=Leak("lost", "decode", 280),
    ),
    Case(
        "blocks of one word",
        native("small-blocks"),
        Leak("growing", "push_link", 32, is_resident=True, holder="g_links"),
    ),
    Case(
        "one stack that fills two holders",
        native("two-holders"),
        Leak("growing", "file_claim", 1000),
    ),
    Case(
        "blocks that are partly touched",
        native("partly-touched"),
        Leak("growing", "keep_roomy_buffer", 12299, is_resident=True),
    ),
    Case(
        "a stack with only a framework on it",
        python("framework"),
        Leak("lost", "enclose", 5063, is_resident=True, type="Envelope"),
        seconds=8,
    ),
    Case("a dict that warms up", python("warm-up"), headlines=("levelling-off",), seconds=12),
    Case(
        "a thread pool's backlog",
        python("backlog"),
        Leak("growing", "submit", 3016, is_resident=True, holder="work_queue"),
        seconds=8,
    ),
    Case(
        "cycles in the oldest generation",
        python("old-cycles"),
        Leak("growing", "Summary.__init__", 17067, is_resident=True, holder=""),
        seconds=10,
    ),
    Case(
        "cycles behind a queue that is filling",
        python("filling-queue"),
        Leak("growing", "Summary.__init__", 17067, is_resident=True, holder=""),
        seconds=12,
    ),
    Case(
        "cycles that the collector cannot see",
        python("hidden-cycles"),
        Leak("lost", "add_vertex", 2702, is_resident=True),
        seconds=8,
    ),
]
