"""Builds Debian's source packages, optimised and with debug information."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from support.processes import ROOT

FOLDER = Path(os.environ.get("HEAPSPY_REAL_PROGRAMS", ROOT / "build-programs"))
FLAGS = {"CFLAGS": "-O2 -g", "CXXFLAGS": "-O2 -g"}
LONGEST_STEP = 1800


def output_of(*command: object, folder: Path = ROOT) -> str:
    done = subprocess.run(
        [str(word) for word in command],
        cwd=folder,
        env={**os.environ, **FLAGS},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=LONGEST_STEP,
        check=False,
    )
    if done.returncode != 0:
        raise ChildProcessError(f"{command} failed in {folder}:\n{done.stdout[-3000:]}")
    return done.stdout


def private_apt() -> list[str]:
    """One that knows the sources on this machine's mirror, and leaves its settings alone."""
    state = FOLDER / "apt"
    settings = {
        "Dir::State": state,
        "Dir::Cache": state,
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": "/dev/null",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    if not any(state.glob("lists/*Sources*")):
        (state / "lists" / "partial").mkdir(parents=True, exist_ok=True)
        line = "deb-src $(REPO_URI) $(RELEASE) main"
        # The tables of labels name functions of this release's versions.
        mirrors = output_of(
            "apt-get", "indextargets", "--no-release-info", "--format", line, "Release: bookworm"
        )
        if not mirrors:
            raise FileNotFoundError("apt has no mirror of Debian 12")
        (state / "sources.list").write_text(mirrors.splitlines()[0] + "\n")
        output_of(*apt, "update", "--error-on=any")
    return apt


@dataclass(frozen=True)
class Source:
    package: str
    commands: str  # For a shell, in its folder.
    product: str
    needs: tuple[str, ...] = ()

    def program(self) -> Path:
        """Builds it, unless that has been done."""
        folder = FOLDER / self.package
        if not (folder / "source" / self.product).exists():
            print(f"Building {self.package} in {folder}", file=sys.stderr)
            output_of(ROOT / "scripts" / "install-packages", "dpkg-dev", *self.needs)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            output_of(*private_apt(), "source", "--download-only", self.package, folder=folder)
            output_of("dpkg-source", "--extract", *folder.glob("*.dsc"), "source", folder=folder)
            output_of("sh", "-ec", self.commands, folder=folder / "source")
        return folder / "source" / self.product
