"""The corpus as saved evidence, so that the analysis can be replayed without a process."""

from __future__ import annotations

import gzip
import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Mapping

from support import cases
from support.processes import BUILD, DEADLINE, ROOT

FOLDER = ROOT / "tests" / "corpus"
SCORECARD = FOLDER / "scorecard.txt"


def path_of(case: cases.Case) -> Path:
    return FOLDER / (re.sub(r"\W+", "-", case.name.lower()).strip("-") + ".json.gz")


def run_tool(action: str, path: Path) -> str:
    command = [str(BUILD / "tests" / "tools" / "evidence"), action, str(path)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=DEADLINE, check=True
    ).stdout


def save(case: cases.Case, recording: Path, steps_per_second: float) -> None:
    evidence = json.loads(run_tool("freeze", recording).replace(str(ROOT), "/project"))
    text = json.dumps({**evidence, "steps_per_second": steps_per_second}, separators=(",", ":"))
    path_of(case).write_bytes(gzip.compress(text.encode(), mtime=0))


def freeze(case: cases.Case) -> None:
    """Watches it once, and keeps whatever that gives."""
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder) / "recording"
        save(case, recording, cases.watch(case, 1, "--record", recording).steps_per_second)


def replay(case: cases.Case) -> cases.Outcome:
    pace = json.loads(gzip.decompress(path_of(case).read_bytes()))["steps_per_second"]
    return cases.Outcome(json.loads(run_tool("answer", path_of(case))), pace)


def scorecard(faults: Mapping[str, list[str]]) -> str:
    right = sum(not each for each in faults.values())
    lines = [
        f"{'WRONG' if wrong else 'right'}  {name}{': ' if wrong else ''}{'; '.join(wrong)}\n"
        for name, wrong in faults.items()
    ]
    return f"{right} of {len(faults)} are right.\n\n{''.join(lines)}"
