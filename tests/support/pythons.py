"""The interpreters to test with: Debian's, and those in the folder that HEAPSPY_PYTHONS names."""

import os
from pathlib import Path

FOLDER = Path(os.environ.get("HEAPSPY_PYTHONS", "/nonexistent"))
PYTHONS: dict[str, Path] = {"debian": Path("/usr/bin/python3")} | {
    path.parts[-3]: path for path in sorted(FOLDER.glob("3.1[0-4]/bin/python"))
}
FREE_THREADED = FOLDER / "3.14t/bin/python"
