"""What the machine under the tests can do. tests/guest runs them on emulated ones."""

import os
import platform
import re
import struct
import subprocess

IS_X86 = platform.machine() == "x86_64"
IS_EMULATED = "EMULATED" in os.environ
WORD = struct.calcsize("P")
PAGE = os.sysconf("SC_PAGESIZE")
HAS_JUMPS = WORD == 8
# ARMv5 cannot forbid it, so all that is readable is mapped as executable.
EXECUTES_DATA = platform.machine().startswith("armv5")


def usable_size(size: int) -> int:
    """Of a block in glibc's heap."""
    return max(4 * WORD, -(-(size + WORD) // (2 * WORD)) * 2 * WORD) - WORD


def release_of(package: str) -> tuple[int, ...]:
    """Of the program in an installed Debian package."""
    query = ["dpkg-query", "--show", "--showformat=${source:Upstream-Version}", package]
    return tuple(map(int, re.findall(r"\d+", subprocess.check_output(query, text=True))))
