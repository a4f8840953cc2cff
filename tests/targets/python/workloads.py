"""Repeats the named step, at the pace of a service, until its input ends."""

import asyncio
import functools
import gc
import json
import sys
import threading
import time


def use_numpy(number):
    import numpy

    table = numpy.random.rand(100, 40) * number
    numpy.linalg.norm(numpy.sort(table, axis=0)[::2].T @ table[::2])


def use_asyncio(number):
    async def echo(reader, writer):
        writer.write(await reader.readline())
        writer.close()

    async def ask(port):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(json.dumps({"number": number}).encode() + b"\n")
        json.loads(await asyncio.wait_for(reader.readline(), 30))
        writer.close()

    async def main():
        async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:
            await asyncio.gather(*(ask(server.sockets[0].getsockname()[1]) for _ in range(3)))

    asyncio.run(main())


@functools.lru_cache(maxsize=5000)
def page(number):
    return f"page {number} " * 20


def use_cache(number):
    for each in range(number * 5000, number * 5000 + 5000) if number == 0 else [-number]:
        page(each)


def make_cycles(number):
    gc.disable()
    ring = [bytes(20000)]  # ring
    ring.append(ring)


def make_variables(number):
    globals()[f"result_{number}"] = bytes(5000)  # variable


NOTES = {}


def store_under_long_keys(number):
    if number == 0:  # With this much room, the table is not made again during a watch.
        NOTES.update(dict.fromkeys(map(str, range(50000))))
    key = "x" * 2000 + str(number)
    NOTES[key] = bytes(200)  # stored


@functools.cache
def dates():
    import pandas

    return pandas.DataFrame({"day": pandas.date_range("2020-01-01", periods=50)}).set_index("day")


def write_dates(number):
    dates().reset_index().to_json(date_format="iso")  # to_json


def work(step):
    for number in range(1, sys.maxsize):
        step(number)
        time.sleep(0.002)


step = globals()[sys.argv[1]]
step(0)
threading.Thread(target=work, args=[step], daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
