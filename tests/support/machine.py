"""What the machine under the tests can do. tests/guest runs them on emulated ones."""

import os
import platform
import struct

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
