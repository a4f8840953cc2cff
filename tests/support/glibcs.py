"""The system's glibc, and those that scripts/fetch-newer-glibc has put in HEAPSPY_NEWER_GLIBC."""

import os
from pathlib import Path

FOLDER = Path(os.environ.get("HEAPSPY_NEWER_GLIBC", "/nonexistent"))

# The words that start a program with each.
GLIBCS: dict[str, list[object]] = {"system": []}
for loader in sorted(FOLDER.glob("*/usr/lib/*-linux-*/ld-linux*")):
    GLIBCS[loader.parts[-5]] = [loader, "--library-path", loader.parent]
