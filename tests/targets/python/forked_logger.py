"""A healthy master and worker. At the fork, CPython drops the lock of each log handler."""

import logging
import os
import sys

handlers = [logging.Handler() for _ in range(12)]
reading, writing = os.pipe()
if os.fork() == 0:
    os.close(writing)
    print("ready", flush=True)
    os.read(reading, 1)
    os._exit(0)
sys.stdin.read()
