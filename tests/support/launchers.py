"""The ways in which a test gets started by something else."""

from __future__ import annotations

from pathlib import Path

from support.processes import TARGETS

PROGRAM = TARGETS / "checked"
GATE = ["run", "--exact", "--follow-children", "--fail-on", "lost"]
NAMES = ["make", "sh", "env", "fork", "ctest"]


def through(launcher: str, mode: str, folder: Path) -> list[object]:
    """heapspy's arguments after GATE. ctest runs three clean tests beside this one."""
    (folder / "Makefile").write_text(f"test:\n\t{PROGRAM} {mode}\n")
    (folder / "CTestTestfile.cmake").write_text(
        "".join(
            f"add_test(test{number} {PROGRAM} {each})\n"
            for number, each in enumerate(["clean", mode, "clean", "clean"])
        )
    )
    commands: dict[str, list[object]] = {
        "make": ["--only", "checked", "--", "make", "-s", "-C", folder],
        "sh": ["--", "sh", "-c", f"{PROGRAM} {mode}; true"],
        "env": ["--only", f"{TARGETS}/*", "--", "env", "A=1", PROGRAM, mode],
        "fork": ["--", PROGRAM, "fork", mode],
        "ctest": ["--only", "checked", "--", "ctest", "-Q", "-j2", "--test-dir", folder],
    }
    return commands[launcher]
