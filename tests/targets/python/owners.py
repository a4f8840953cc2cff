"""owners.py NAME: as ../owners.cpp, in Python."""

import collections
import concurrent.futures
import gc
import json
import os
import random
import sys
import threading
import time

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "site-packages"))
steps = 0


def answer():
    print("ready", flush=True)
    for _ in sys.stdin:
        print("steps", steps, flush=True)
    os._exit(0)


def every(seconds):
    global steps
    threading.Thread(target=answer).start()
    due = time.monotonic()
    while True:
        yield
        steps += 1
        due += seconds
        time.sleep(max(0, due - time.monotonic()))


def lose_in_framework():
    import small_server

    small_server.serve(lambda request: len(request.fields), every(0.02))


def work(job):
    time.sleep(0.04)


def submit(pool):
    pool.submit(work, bytes(3000))


def outrun_workers():
    """Two of five jobs are done, and those are from before any watch."""
    pool = concurrent.futures.ThreadPoolExecutor(4)
    for _ in range(3000):
        submit(pool)
    for _ in every(0.004):
        submit(pool)


class Summary:
    def __init__(self, base):
        self.rows = [(base + row, base - row, row, None) for row in range(110)]
        self.parent = self


def promote_cycles(queued):
    """Each summary lives long enough to reach the oldest generation, which is too large to be
    collected often."""
    settled = [[number] for number in range(300_000)]
    latest = collections.deque((Summary(5000) for _ in range(queued)), maxlen=100)
    gc.collect()
    for _ in every(0.1):
        latest.append(Summary(len(settled) + steps))


def warm_cache_up():
    cache = {}
    for _ in every(0.003):
        key = random.randrange(8000)
        if key not in cache:
            cache[key] = bytes(2000)
        json.loads(json.dumps({"key": [key] * 20}))


class Vertex:
    pass


def add_vertex(numpy):
    vertex = Vertex()
    vertex.label = bytes(2400)
    vertex.edges = numpy.empty(1, dtype=object)
    vertex.edges[0] = vertex


def hide_cycles_from_collector():
    """The collector does not look into a numpy array."""
    import numpy

    catalogue = [bytes(4000) for _ in range(15_000)]
    gc.freeze()
    for _ in every(0.005):
        add_vertex(numpy)
        if steps % 200 == 0:
            gc.collect()
    return catalogue


LOADS = {
    "framework": lose_in_framework,
    "backlog": outrun_workers,
    "old-cycles": lambda: promote_cycles(100),
    "filling-queue": lambda: promote_cycles(50),
    "warm-up": warm_cache_up,
    "hidden-cycles": hide_cycles_from_collector,
}
LOADS[sys.argv[1]]()
