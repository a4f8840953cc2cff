"""Control groups of our own, in version 1 or 2."""

from __future__ import annotations

import contextlib
import tempfile
from pathlib import Path
from typing import Iterator

from support.processes import wait_until

MOUNT = Path("/sys/fs/cgroup")


class Cgroup:
    """It is removed on leaving a `with` block, when its processes must have ended."""

    def __init__(self, folder: Path, version: int) -> None:
        self._folder, self._version = folder, version
        # For a command that is to run in it.
        self.prefix = ["sh", "-c", f'echo $$ >{folder}/cgroup.procs && exec "$@"', "sh"]
        # The same, with a mount that shows this group alone, as in a container.
        mount = next(each for each in folder.parents if each.is_mount())
        script = f'mount --bind {folder} {mount} && exec "$@"'
        self.container_prefix = [*self.prefix, "unshare", "--mount", "sh", "-c", script, "sh"]

    @staticmethod
    def create(controller: str, version: int) -> Cgroup | None:
        """Below our own group. In version 2 that may not hand out memory, so then beside it."""
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, name, path = line.split(":", 2)
            if name != (controller if version == 1 else ""):
                continue
            mount = MOUNT / (name or ("unified" if (MOUNT / "unified").is_dir() else ""))
            own = mount / path.lstrip("/")
            for parent in (own, own.parent) if own != mount else (own,):
                with contextlib.suppress(OSError):
                    folder = Path(tempfile.mkdtemp(prefix="heapspy-", dir=parent))
                    if version == 1 or controller == "freezer" or (folder / "memory.max").exists():
                        return Cgroup(folder, version)
                    folder.rmdir()
        return None

    def __enter__(self) -> Cgroup:
        return self

    def __exit__(self, *_: object) -> None:
        wait_until(lambda: not (self._folder / "cgroup.procs").read_text(), "the group is empty")
        self._folder.rmdir()

    def _file(self, *names: str) -> Path:
        return self._folder / names[self._version - 1]

    def leave_room(self, size: int) -> None:
        """Limits its memory to this much more than it uses now."""
        used = int(self._file("memory.usage_in_bytes", "memory.current").read_text())
        self._file("memory.limit_in_bytes", "memory.max").write_text(str(used + size))

    def forbid_swap(self) -> None:
        """So that its limit ends in a kill. A kernel without swap has no such file."""
        switch = self._file("memory.swappiness", "memory.swap.max")
        if switch.exists():
            switch.write_text("0")

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        switch = self._file("freezer.state", "cgroup.freeze")
        state = self._file("freezer.state", "cgroup.events")
        switch.write_text("FROZEN" if self._version == 1 else "1")
        try:
            wait_until(lambda: state.read_text().endswith(("FROZEN\n", "frozen 1\n")), "it freezes")
            yield
        finally:
            switch.write_text("THAWED" if self._version == 1 else "0")
