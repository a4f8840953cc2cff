"""Makes core files of a test's own programs, without changing any setting of the machine."""

from __future__ import annotations

import resource
import signal
import subprocess
from pathlib import Path

from support.processes import DEADLINE, Child


def allow_core() -> None:
    """For a child, before it starts its program."""
    _, most = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (most, most))


def why_no_kernel_cores() -> str | None:
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    if not pattern or pattern[0] in "|@" or "/" in pattern:
        return f"the kernel sends cores to '{pattern}', and not to the program's folder"
    if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        return "the size of cores is limited"
    return None


def kernel_core(target: Child, folder: Path) -> Path:
    """Ends a program that was started in that folder, with `allow_core`."""
    before = set(folder.iterdir())
    target.signal(signal.SIGABRT)
    target.wait()
    [core] = set(folder.iterdir()) - before
    return core


def gcore(target: Child, folder: Path) -> Path:
    command = ["gcore", "-o", str(folder / "gcore"), str(target.pid)]
    subprocess.run(
        command, check=True, capture_output=True, timeout=DEADLINE, env={"PATH": "/usr/bin:/bin"}
    )
    return folder / f"gcore.{target.pid}"
