"""The allocators whose heaps are walked, and how a program is made to use one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

from support.groups import OTHER_VERSIONS
from support.machine import usable_size
from support.processes import TARGETS

# A folder with jemalloc 5.3.1, gperftools 2.18 and mimalloc 3 in lib/, and Redis in bin/.
NEWER = OTHER_VERSIONS / "heaps"
SIDS_MIMALLOC = OTHER_VERSIONS / "sid/usr/lib/x86_64-linux-gnu/libmimalloc.so.3"


@dataclass(frozen=True)
class Allocator:
    label: str
    preload: str

    @property
    def name(self) -> str:
        """As a report has it."""
        return self.label.split("-")[-1]

    @property
    def suffix(self) -> str:
        return f" on {self.label}" if self.preload else ""

    @property
    def env(self) -> dict[str, str]:
        return {"LD_PRELOAD": self.preload}

    def sizes_for(self, request: int) -> Sequence[int]:
        """What a block may take. Only for requests that fall in a class which all of them have."""
        if self.name == "glibc":
            # A block gets the next size up if what is left of its chunk is too small to use.
            return usable_size(request), usable_size(request) + 16
        if self.name == "musl":
            return [(request + 3) // 16 * 16 + 12]
        step = max(16, 1 << (request - 1).bit_length() - 3)
        return [-(-request // step) * step]


GLIBC = Allocator("glibc", "")
JEMALLOC = Allocator("jemalloc", "libjemalloc.so.2")
OTHERS = [
    JEMALLOC,
    Allocator("tcmalloc", "libtcmalloc_minimal.so.4"),
    Allocator("mimalloc", "libmimalloc.so"),
    Allocator("musl", str(TARGETS / "libmusl_malloc.so")),
]
if OTHER_VERSIONS.exists():
    OTHERS += [
        Allocator("newer-jemalloc", f"{NEWER}/lib/libjemalloc.so.2"),
        Allocator("newer-tcmalloc", f"{NEWER}/lib/libtcmalloc_minimal.so.4"),
        Allocator("newer-mimalloc", f"{TARGETS}/libmi_override.so:{NEWER}/lib/libmimalloc.so.3"),
        Allocator("sid-mimalloc", str(SIDS_MIMALLOC)),
    ]


def among(words: Sequence[str]) -> tuple[list[Allocator], list[str]]:
    """The allocators that the words name, or else glibc; and the other words."""
    known = {allocator.label: allocator for allocator in (GLIBC, *OTHERS)}
    chosen = [known[word] for word in words if word in known]
    return chosen or [GLIBC], [word for word in words if word not in known]
