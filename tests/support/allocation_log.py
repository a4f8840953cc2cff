"""Where each live block of a process was allocated, found out without heapspy."""

from __future__ import annotations

import json
import linecache
import re
import struct
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path

from support.processes import BUILD, DEADLINE

LIBRARY = BUILD / "tests" / "tools" / "liballocation_log.so"
FRAMES = struct.Struct("14P")
RECORD = struct.Struct(f"PN{FRAMES.size}s")


@dataclass(frozen=True)
class Frame:
    function: str
    code: str  # Its line of source.


@dataclass(frozen=True)
class Site:
    returns: list[int]  # Innermost first.
    frames: list[Frame]  # The same, with inlined calls.

    def __str__(self) -> str:
        return " < ".join(frame.function[:60] for frame in self.frames[:7])


@dataclass(frozen=True)
class Allocations:
    sites: list[Site]
    blocks: dict[int, tuple[int, int]]  # By address: the requested size, and the site.

    def save(self, path: Path) -> None:
        sites = [asdict(site) for site in self.sites]
        path.write_text(json.dumps({"sites": sites, "blocks": list(self.blocks.items())}))

    @staticmethod
    def load(path: Path) -> Allocations:
        saved = json.loads(path.read_text())
        sites = [
            Site(site["returns"], [Frame(**frame) for frame in site["frames"]])
            for site in saved["sites"]
        ]
        return Allocations(sites, dict(saved["blocks"]))


def _extents_of_files(pid: int) -> dict[str, range]:
    extents: dict[str, range] = {}
    maps = Path(f"/proc/{pid}/maps").read_text()
    for start, end, path in re.findall(r"^(\w+)-(\w+) .*? (/.*)$", maps, re.MULTILINE):
        first = extents[path].start if path in extents else int(start, 16)
        extents[path] = range(first, int(end, 16))
    return extents


def _name_calls(path: str, start: int, returns: list[int]) -> dict[int, list[Frame]]:
    """The file has to be position-independent, as all are that Debian's compiler makes."""
    output = subprocess.run(
        ["addr2line", "--addresses", "--functions", "--inlines", "--demangle", "--exe", path],
        input="".join(f"{address - 1 - start:x}\n" for address in returns),
        capture_output=True,
        text=True,
        timeout=DEADLINE,
        check=True,
    ).stdout
    named: dict[int, list[Frame]] = {}
    for address, text in zip(returns, re.split(r"(?m)^0x\w+\n", output)[1:], strict=True):
        named[address] = [
            Frame(function, linecache.getline(file, int(line or 0)).strip())
            for function, file, line in re.findall(r"(.*)\n(.*):(\d*).*\n", text)
        ]
    return named


def read_log(log: Path, pid: int) -> Allocations:
    """The process has to be stopped."""
    live: dict[int, tuple[int, bytes]] = {}
    for block, size, frames in RECORD.iter_unpack(log.read_bytes()):
        if any(frames):
            live[block] = size, frames
        else:
            live.pop(block, None)
    numbers: dict[bytes, int] = {}
    blocks = {
        block: (size, numbers.setdefault(frames, len(numbers)))
        for block, (size, frames) in live.items()
    }

    stacks = [FRAMES.unpack(frames) for frames in numbers]
    addresses = {address for stack in stacks for address in stack}
    named: dict[int, list[Frame]] = {}
    for path, extent in _extents_of_files(pid).items():
        returns = [address for address in addresses if address in extent]
        if returns and Path(path).name != LIBRARY.name:
            named |= _name_calls(path, extent.start, returns)
    callers = [[address for address in stack if address in named] for stack in stacks]
    sites = [Site(each, [frame for call in each for frame in named[call]]) for each in callers]
    return Allocations(sites, blocks)
