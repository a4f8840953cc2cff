"""The allocators that a test can preload."""

import subprocess
from pathlib import Path

LIBRARIES = {
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so",
}


def library_path(allocator: str) -> Path:
    command = ["gcc", f"-print-file-name={LIBRARIES[allocator]}"]
    return Path(subprocess.check_output(command, text=True).strip()).resolve()
