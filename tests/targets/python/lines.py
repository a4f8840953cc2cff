"""Each command keeps 100 blocks, of a size that nothing else has, on one line."""

import asyncio
import sys
import threading

import extension

KEPT = [None] * 100


def fill(make):
    for index in range(100):
        KEPT[index] = make()  # fill


def plain():
    return bytes(301)  # plain


class Shelf:
    def stock(self):
        def inner():
            return bytes(302)  # inner

        return inner()  # method


def produce():
    while True:
        yield bytes(303)  # generator


async def fetch():
    await asyncio.sleep(0)
    return bytes(304)  # coroutine


async def gather():
    for index in range(100):
        KEPT[index] = await fetch()  # await


def größe():
    return bytes(5005)  # large


def called_back():
    return bytes(306)  # callback


def descend(depth):
    return descend(depth - 1) if depth else bytes(307)  # recursion


def generated():
    for index in range(100):
        KEPT[index] = eval(compile("bytes(308)", f"<rule {index}>", "eval"))  # eval


def in_thread():
    thread = threading.Thread(target=fill, args=[plain])
    thread.start()
    thread.join()


COMMANDS = {
    "plain": lambda: fill(plain),
    "method": lambda: fill(Shelf().stock),
    "generator": lambda: fill(produce().__next__),
    "coroutine": lambda: asyncio.run(gather()),
    "thread": in_thread,
    "large": lambda: fill(größe),
    "callback": lambda: fill(lambda: extension.call(called_back)),  # through
    "malloc": lambda: fill(lambda: extension.take(309)),  # malloc
    "recursion": lambda: fill(lambda: descend(300)),
    "generated": generated,
}
print("ready", flush=True)
for line in sys.stdin:
    OLDER, KEPT = [KEPT, globals().get("OLDER")], [None] * 100
    COMMANDS[line.strip()]()
    print("done", flush=True)
