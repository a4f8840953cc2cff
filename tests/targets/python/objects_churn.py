"""Makes garbage of several kinds. Imported by objects_main.py."""

import array
import asyncio
import json
import threading
import time

ADDRESSES = array.array("Q", [0] * 1000)


class Peer:
    def __init__(self):
        self.payload = [bytes(300), {"self": self}]


class Kept:
    pass


class Orphan:
    def __init__(self):
        self.rows = [bytes(333)]


def make_cycles(count):
    for _ in range(count):
        Peer()


def make_cycles_with_stale_pointers(count):
    for _ in range(count):
        ADDRESSES[ADDRESSES.index(0)] = id(Peer())
        time.sleep(0.002)  # It is paced, as a service is.


def make_cycles_with_arrays(count, through_array):
    """The collector does not look into a numpy array, so it can free only those where the cycle
    does not run through one."""
    import numpy

    def array_of(item):
        array = numpy.empty(1, dtype=object)
        array[0] = item
        return array

    for _ in range(count):
        peer = Peer()
        peer.items = array_of([array_of(peer if through_array else Peer())])


def make_and_drop_tuples(count):
    rows = [(number,) * 17 for number in range(count)]
    del rows


async def answer(number):
    await asyncio.sleep(0)
    make_cycles(5)
    return json.loads(
        json.dumps({"rows": [{"id": each, "name": str(each)} for each in range(number)]})
    )


async def serve():
    while True:
        await asyncio.gather(*map(answer, range(40)))


def keep_busy():
    threading.Thread(target=asyncio.run, args=(serve(),), daemon=True).start()
