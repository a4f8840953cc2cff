"""A control group with a memory limit, below the one that we are in."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Iterator

from support.processes import wait_until


@contextlib.contextmanager
def memory_limit(limit: int) -> Iterator[list[object]]:
    """Gives the words that start a program in it. Raises an OSError where that is not allowed."""
    own = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    version_1 = "memory" in own
    parent = Path("/sys/fs/cgroup" + ("/memory" + own["memory"] if version_1 else own[""]))
    folder = parent / f"heapspy-{os.getpid()}"
    folder.mkdir()
    try:
        (folder / ("memory.limit_in_bytes" if version_1 else "memory.max")).write_text(str(limit))
        yield ["sh", "-c", f'echo $$ > {folder}/cgroup.procs && exec "$@"', "sh"]
    finally:
        wait_until(lambda: not (folder / "cgroup.procs").read_text(), "the group is empty")
        folder.rmdir()
