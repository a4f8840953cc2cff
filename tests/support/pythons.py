"""The interpreters to test with: Debian's, and those of scripts/fetch-other-versions."""

import subprocess
from pathlib import Path

from support.groups import OTHER_VERSIONS, need_other_version
from support.processes import DEADLINE, ROOT, open_to_anyone

FOLDER = OTHER_VERSIONS / "pythons"
PYTHONS: dict[str, Path] = {"debian": Path("/usr/bin/python3")} | {
    path.parts[-3]: path for path in sorted(FOLDER.glob("3.1[0-5]/bin/python"))
}
SCRIPTS = open_to_anyone(ROOT / "tests" / "targets" / "python")


def other_python(version: str) -> Path:
    return need_other_version(FOLDER / version / "bin/python")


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
