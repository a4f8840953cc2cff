"""Threads, forks and tracemalloc, all checking their results. It ends if one is wrong.

Commands: `on` and `off` for tracemalloc, `toggle` to have it come and go, and `check`.
"""

import asyncio
import contextlib
import json
import os
import sys
import threading
import time
import tracemalloc
import warnings
import zlib

warnings.simplefilter("ignore")  # Of forking with threads.
forking = threading.Lock()


def compute():
    document = {str(n): [n * 0.5, (n, "x" * n), {"n": [n] * (n % 90)}] for n in range(0, 700, 7)}
    text = json.dumps(document)
    again = json.dumps(json.loads(zlib.decompress(zlib.compress(text.encode()))))
    if again != text or eval(compile("sum(range(300))", "<sum>", "eval")) != 44850:
        os._exit(3)


async def in_task():
    await asyncio.sleep(0)
    compute()


# A thread takes tracemalloc's lock without the GIL as it starts and ends. A child that is forked
# just then waits for that lock for ever, with or without heapspy.
def spawn():
    thread = threading.Thread(target=lambda: asyncio.run(in_task()))
    with forking:
        thread.start()
        thread.join()
        while os.path.exists(f"/proc/self/task/{thread.native_id}"):
            time.sleep(0.0001)


def fork():
    with forking:
        child = os.fork()
    if child == 0:
        compute()
        os._exit(0)
    if os.waitpid(child, 0)[1] != 0:
        os._exit(4)


# Before 3.12, Python crashes by itself if tracing stops while a thread allocates without the GIL.
@contextlib.contextmanager
def all_at_rest():
    with contextlib.ExitStack() as stack:
        for lock in working:
            stack.enter_context(lock)
        yield


def trace(is_wanted, is_toggling=False):
    global toggling
    with all_at_rest():
        toggling = is_toggling
        (tracemalloc.start if is_wanted else tracemalloc.stop)()


def toggle():
    while True:
        with all_at_rest():
            if toggling:
                (tracemalloc.stop if tracemalloc.is_tracing() else tracemalloc.start)()
        time.sleep(0.003 if toggling else 0.1)


def repeat(step, lock):
    while True:
        with lock:
            step()
        progress[lock] += 1
        time.sleep(0.01 if step is fork else 0.0005)


def check():
    before = dict(progress)
    while any(progress[lock] == count for lock, count in before.items()):
        time.sleep(0.001)


def start(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


threading.excepthook = lambda _: os._exit(5)
working = [threading.Lock() for _ in range(4)]
progress = dict.fromkeys(working, 0)
toggling = False
COMMANDS = {
    "on": lambda: trace(True),
    "off": lambda: trace(False),
    "toggle": lambda: trace(False, is_toggling=True),
    "check": check,
}
for each in zip([compute, compute, spawn, fork], working):
    start(repeat, *each)
start(toggle)
print("ready", flush=True)
for line in sys.stdin:
    COMMANDS[line.strip()]()
    print("ok", flush=True)
os._exit(0)
