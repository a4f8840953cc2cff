"""One exception is raised again and again, and each time its traceback gains its callers."""

import select
import sys


class Resolver:
    def __init__(self):
        self.failure = OSError("no address yet")

    def address(self):
        raise self.failure


def render(number):
    rows = [f"row {row} of page {number}" * 10 for row in range(8)]
    try:
        rows.append(resolver.address())
    except OSError:
        rows.append("unknown")
    return len(rows)


resolver = Resolver()
print("ready", flush=True)
pages = 0
while not select.select([sys.stdin], [], [], 0.004)[0]:
    pages += 1
    render(pages)
