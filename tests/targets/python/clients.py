"""Containers of like elements, in each of which one is far the largest."""

import sys


class Client:
    def __init__(self, size):
        self.inbox = bytes(size)


def size_of(index):
    return 100_000 if index == 77 else 200


clients = {f"private-{n}-ü": Client(size_of(n)) for n in range(300)}
by_number = {-(n << 70): bytes(size_of(n)) for n in range(300)}
by_pair = {(n, b"p", 0.5): bytes(size_of(n)) for n in range(300)}
long_keys = {str(n) + "s" * size_of(n): None for n in range(300)}
log = [[bytes(size_of(n))] for n in range(300)]
by_room = {f"room-{n}": [bytes(size_of(n))] for n in range(300)}
latest = [clients[f"private-{77}-ü"]]

print("ready", flush=True)
for _ in sys.stdin:
    print("at", id(latest[0]), flush=True)
