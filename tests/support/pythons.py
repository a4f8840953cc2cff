"""The interpreters to test with: Debian's, and those in the folder that HEAPSPY_PYTHONS names."""

import os
import subprocess
from pathlib import Path

from support.processes import DEADLINE, ROOT, open_to_anyone

FOLDER = Path(os.environ.get("HEAPSPY_PYTHONS", "/nonexistent"))
PYTHONS: dict[str, Path] = {"debian": Path("/usr/bin/python3")} | {
    path.parts[-3]: path for path in sorted(FOLDER.glob("3.1[0-5]/bin/python"))
}
FREE_THREADED = FOLDER / "3.14t/bin/python"
SCRIPTS = open_to_anyone(ROOT / "tests" / "targets" / "python")


def _compile(name: str, source: str, output: Path, *flags: str) -> Path:
    question = "import sysconfig; print(sysconfig.get_path('include'))"
    include = subprocess.check_output([PYTHONS[name], "-c", question], text=True, timeout=DEADLINE)
    command = ["gcc", "-O2", "-g", "-I", include.strip(), "-o", str(output), str(SCRIPTS / source)]
    subprocess.run([*command, *flags], check=True, timeout=DEADLINE)
    return output


def build_extension(name: str, folder: Path) -> Path:
    return _compile(name, "extension.c", folder / "extension.so", "-shared", "-fPIC")


def build_embedder(folder: Path) -> Path:
    """Debian's interpreter, from its shared library."""
    flags = subprocess.check_output(["/usr/bin/python3-config", "--embed", "--libs"], text=True)
    return _compile("debian", "embedder.c", folder / "embedder", *flags.split())
