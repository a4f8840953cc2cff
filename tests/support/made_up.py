"""Reports that no watch made, for sizes and names that are hard to come by."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Sequence

from support.processes import Report
from support.reports import Site

HOSTILE_NAMES = [
    "</script><script>window.owned=1</script>",
    "<img src=x onerror='window.owned=1'>",
    "a;b\nc\x1b[31m\u202e",
    "ends in 12",
    "constructor",
    "#(comment)",
]


def site(names: Sequence[str], live: int, verdict: str = "growing", **more: Any) -> Site:
    stack = [
        {
            "function": name,
            "file": "/src/app.c",
            "line": len(name),
            "module": "/srv/app",
            "offset": 1,
        }
        for name in ("malloc", *names)
    ]
    return {
        "pid": 1,
        "verdict": verdict,
        "suppressed": False,
        "live_bytes": live,
        "live_bytes_low": live,
        "live_bytes_high": live,
        "live_blocks": 1,
        "allocated_bytes": 2 * live,
        "allocated_blocks": 2,
        "growth_bytes_per_second": live / 10,
        "stack_complete": True,
        "stack": stack,
        **more,
    }


def report(sites: Sequence[Site], command: str = "app") -> Report:
    leaking = [
        (index, each) for index, each in enumerate(sites) if each["verdict"] in ("lost", "growing")
    ]
    return {
        "format": "heapspy-report",
        "version": 1,
        "watch": {
            "seconds": 10,
            "breakpoints": "jump",
            "exact": True,
            "samples": 1,
            "dropped_events": 0,
            "overhead": 0,
            "longest_pause_ms": 1,
        },
        "processes": [
            {
                "pid": 1,
                "command": [command],
                "allocator": "glibc",
                "end": "detached",
                "diagnosis": "growth",
            }
        ],
        "findings": [
            {
                "verdict": each["verdict"],
                "sites": [index],
                "live_bytes": each["live_bytes"],
                "growth_bytes_per_second": each["growth_bytes_per_second"],
            }
            for index, each in leaking
        ],
        "sites": list(sites),
        "warnings": [command],
    }


def hostile() -> Report:
    return report(
        [site([name, "main"], 1000 + index) for index, name in enumerate(HOSTILE_NAMES)],
        HOSTILE_NAMES[0] + HOSTILE_NAMES[2],
    )


def save(path: Path, content: Report) -> Path:
    path.write_text(json.dumps(content))
    return path
