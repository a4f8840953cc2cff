"""Containers that move their entries to other blocks on request. Imported by objects_main.py."""

import collections
import types

COUNT = 500


def texts():
    return [f"{number:02000}" for number in range(COUNT)]


LIST = texts()
DICT = dict(enumerate(texts()))
ORDERED = collections.OrderedDict(enumerate(texts()))
SET = set(texts())
QUEUE = collections.deque([None] * 6400 + texts())
bag = types.SimpleNamespace()
vars(bag).update(enumerate(texts()))
FILLING = []


def move():
    more = range(COUNT, 100 * COUNT)
    LIST.extend(more)
    SET.update(more)
    for table in (DICT, ORDERED, vars(bag)):
        table.update(dict.fromkeys(more))
    while QUEUE[0] is None:
        QUEUE.popleft()
    # What has been freed is written over.
    FILLING.extend(b"\xff" * size for size in (16000, 4000, 480) for _ in range(400))
