"""What can be seen of a process from outside, to compare before and after a watch."""

from __future__ import annotations

import contextlib
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from support.machine import EXECUTES_DATA


@dataclass(frozen=True)
class Mapping:
    start: int
    end: int
    permissions: str
    path: str


def mappings(pid: int) -> list[Mapping]:
    found = []
    for line in Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines():
        fields = line.split(maxsplit=5)
        start, end = (int(part, 16) for part in fields[0].split("-"))
        found.append(Mapping(start, end, fields[1], fields[5] if len(fields) > 5 else ""))
    return found


def stub_mappings(pid: int) -> list[Mapping]:
    return [mapping for mapping in mappings(pid) if "memfd:heapspy" in mapping.path]


def read_memory(pid: int, mapping: Mapping) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), mapping.end - mapping.start, mapping.start)


def write_memory(pid: int, address: int, data: bytes) -> None:
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        os.pwrite(memory.fileno(), data, address)


def code(pid: int) -> dict[Mapping, str]:
    """A digest of each executable mapping of a file."""
    return {
        mapping: hashlib.sha1(read_memory(pid, mapping)).hexdigest()
        for mapping in mappings(pid)
        if "x" in mapping.permissions and "/" in mapping.path
        if not (EXECUTES_DATA and "w" in mapping.permissions)
    }


def descriptors(pid: int) -> dict[str, str]:
    found = {}
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[entry.name] = os.readlink(entry)
    return found


def threads(pid: int) -> list[int]:
    return sorted(int(name) for name in os.listdir(f"/proc/{pid}/task"))


def children(pid: int) -> list[int]:
    found: list[int] = []
    for tid in threads(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found += map(int, Path(f"/proc/{pid}/task/{tid}/children").read_text().split())
    return found


def status(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def is_stopped(pid: int) -> bool:
    return all(status(tid)["State"].startswith("T") for tid in threads(pid))


def signal_state(pid: int) -> dict[int, list[str]]:
    names = ("SigBlk", "SigIgn", "SigCgt", "TracerPid")
    return {tid: [status(tid)[name] for name in names] for tid in threads(pid)}


def everything(pid: int) -> dict[str, object]:
    """For a process that is not changing any of it by itself."""
    return {
        "code": code(pid),
        "mappings": mappings(pid),
        "descriptors": descriptors(pid),
        "signals": signal_state(pid),
        "children": children(pid),
    }
