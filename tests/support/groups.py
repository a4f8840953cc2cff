"""The groups of tests that scripts/test leaves to --all, for their time or their packages."""

import os
from pathlib import Path

GROUPS = {
    "browser": "Chromium",
    "compilers": "Clang, libc++, Rust and other linkers",
    "libraries": "GLib, Boost and the libraries of public leaks",
    "lua": "Lua and LuaJIT",
    "packaging": "the .deb, the manual and the completions",
    "python": "NumPy, pandas and Flask",
    "readers": "Prometheus, pprof, Valgrind, debuginfod and others that read or serve files",
    "runtimes": "Java, Node, Go, Ruby, PHP and Perl",
    "sandboxes": "gVisor",
    "servers": "Redis, nginx and memcached",
    "versions": "other releases of Python, glibc and the allocators",
    "long": "those that take the most time",
    "soak": "slow tests again, on the Pythons between Debian's and the newest; these need --soak",
}
# The folder of scripts/fetch-other-versions. Without it, tests run with the system's own alone.
OTHER_VERSIONS = Path(os.environ.get("HEAPSPY_OTHER_VERSIONS", "/nonexistent"))


class LeftOut(Exception):
    """A test's group is not among those that are run."""

    groups: set[str] = set()


def need(group: str) -> None:
    assert group in GROUPS
    if group in LeftOut.groups:
        raise LeftOut(group)


def need_other_version(path: Path) -> Path:
    need("versions")
    return path
