"""Threads, forks and tracemalloc, all checking their results. It ends if one is wrong.

Commands: `on` and `off` for tracemalloc, `toggle` to have it come and go, and `check`.
"""

import asyncio
import json
import os
import sys
import threading
import time
import tracemalloc
import warnings
import zlib

warnings.simplefilter("ignore")  # Of forking with threads.
progress = {"compute": 0, "spawn": 0, "fork": 0, "toggle": 0}


def compute():
    document = {str(n): [n * 0.5, (n, "x" * n), {"n": [n] * (n % 90)}] for n in range(0, 700, 7)}
    text = json.dumps(document)
    again = json.dumps(json.loads(zlib.decompress(zlib.compress(text.encode()))))
    if again != text or eval(compile("sum(range(300))", "<sum>", "eval")) != 44850:
        os._exit(3)


async def in_task():
    await asyncio.sleep(0)
    compute()


def spawn():
    thread = threading.Thread(target=lambda: asyncio.run(in_task()))
    thread.start()
    thread.join()


def fork():
    with tracing:
        child = os.fork()
        if child == 0:
            compute()
            os._exit(0)
    if os.waitpid(child, 0)[1] != 0:
        os._exit(4)
    time.sleep(0.01)


def trace(is_wanted, is_toggling=False):
    global toggling
    with tracing:
        toggling = is_toggling
        (tracemalloc.start if is_wanted else tracemalloc.stop)()


def toggle():
    with tracing:
        if toggling:
            (tracemalloc.stop if tracemalloc.is_tracing() else tracemalloc.start)()
    time.sleep(0.003)


def repeat(step):
    while True:
        step()
        progress[step.__name__] += 1
        time.sleep(0.0005)


def check():
    before = dict(progress)
    while any(progress[name] == count for name, count in before.items()):
        time.sleep(0.001)


def start(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


threading.excepthook = lambda _: os._exit(5)
tracing = threading.Lock()
toggling = False
COMMANDS = {
    "on": lambda: trace(True),
    "off": lambda: trace(False),
    "toggle": lambda: trace(False, is_toggling=True),
    "check": check,
}
for each in (compute, compute, spawn, fork, toggle):
    start(repeat, each)
print("ready", flush=True)
for line in sys.stdin:
    COMMANDS[line.strip()]()
    print("ok", flush=True)
os._exit(0)
