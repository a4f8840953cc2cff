"""Keeps objects in each kind of place. Imported by objects_main.py."""

import asyncio
import collections
import functools
import threading

COUNT = 2000


def text(number):
    return f"no report may show {number:0200}"


def texts():
    return [text(number) for number in range(COUNT)]


class Session:
    def __init__(self, number):
        self.name = text(number)
        self.events = [float(number)]


class Slotted:
    __slots__ = ("rows",)


class Desk:
    archive = texts()

    def __init__(self):
        self.backlog = texts()

    def serve(self):
        pass


class Link:
    def __init__(self, after):
        self.after = after
        self.name = text(0)


class Row(collections.namedtuple("Row", "name")):
    pass


class Table(dict):
    pass


@functools.lru_cache(maxsize=None)
def unbounded(number):
    return text(number)


@functools.lru_cache(maxsize=COUNT)
def bounded(number):
    return text(number)


def make_counter():
    seen = texts()
    return lambda: len(seen)


def with_default(memo=texts()):
    return memo


def produce():
    produced = texts()
    yield len(produced)


def fail():
    evidence = texts()
    raise ValueError(len(evidence))


def worker(is_filled):
    pending = texts()
    is_filled.set()
    threading.Event().wait()
    return pending


async def consume(is_filled):
    inbox = texts()
    is_filled.set()
    await asyncio.sleep(3600)
    return inbox


async def linger(number):
    body = text(number)
    await asyncio.sleep(3600)
    return body


async def serve(is_filled):
    TASKS.extend(asyncio.create_task(linger(number)) for number in range(COUNT))
    await asyncio.sleep(0)
    await consume(is_filled)


def start(run):
    is_filled = threading.Event()
    threading.Thread(target=run, args=(is_filled,), daemon=True).start()
    is_filled.wait()


def fill():
    global chain, error
    for number in range(COUNT):
        unbounded(number)
        bounded(number)
        chain = Link(chain)
    try:
        fail()
    except ValueError as caught:
        error = caught
    start(worker)
    start(lambda is_filled: asyncio.run(serve(is_filled)))


_CACHE = {f"secret key {number}": Session(number) for number in range(COUNT)}
QUEUE = collections.deque(texts())
SEEN = set(texts())
ORDERED = collections.OrderedDict(enumerate(texts()))
ROWS = tuple(map(Row, texts()))
TABLE = Table(enumerate(texts()))
TASKS = []
desk = Desk()
opened = Desk()
vars(opened)
callback = Desk().serve
slotted = Slotted()
slotted.rows = texts()
counter = make_counter()
generator = produce()
next(generator)
chain = error = None
fill()
