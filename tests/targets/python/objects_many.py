"""Holds about so many objects, 10 million by default, for a benchmark of the census. A second
argument lengthens each session's name by so many bytes."""

import sys

PADDING = "." * int(sys.argv[2]) if len(sys.argv) > 2 else ""


class Session:
    def __init__(self, number):
        self.name = f"session {number}" + PADDING
        self.events = [number + 0.5]
        self.options = {"owner": (number + 1000, self.name)}


# Each is 8 objects: its key, itself, a str, a list, a float, a dict, a tuple and an int.
count = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000
SESSIONS = {f"key {number}": Session(number) for number in range(count // 8)}
print("ready", flush=True)
sys.stdin.read()
