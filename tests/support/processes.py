"""Starts programs and heapspy, for the tests and the scripts. Every wait has a deadline."""

from __future__ import annotations

import atexit
import json
import os
import select
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, Callable, Mapping, Sequence, TypeVar

from support.machine import IS_EMULATED

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
HEAPSPY = Path(os.environ.get("HEAPSPY_PROGRAM", BUILD / "heapspy"))
TARGETS = BUILD / "tests" / "targets"
DEADLINE = 60.0
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
FIXED_ADDRESSES = ["setarch", "--addr-no-randomize"]

Report = dict[str, Any]
Self = TypeVar("Self", bound="Child")


def wait_until(condition: Callable[[], object], what: str, seconds: float = DEADLINE) -> None:
    """For states of the kernel that no pipe announces."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting until {what}")
        time.sleep(0.002)


def open_to_anyone(folder: Path) -> Path:
    """The folder or, in a private checkout, a copy of it. heapspy quotes no other source."""
    if all(each.stat().st_mode & stat.S_IXOTH for each in (folder, *folder.parents)):
        return folder
    place = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, place, ignore_errors=True)
    copy = Path(shutil.copytree(folder, place / folder.relative_to(ROOT)))
    for each in (place, *place.rglob("*")):
        each.chmod(0o755)
    return copy


class Lines:
    def __init__(self, stream: IO[bytes] | None) -> None:
        assert stream is not None
        self._descriptor = stream.fileno()
        self._buffer = b""

    def next(self, seconds: float = DEADLINE) -> str | None:
        """None at the end of the stream."""
        while b"\n" not in self._buffer:
            if not select.select([self._descriptor], [], [], seconds)[0]:
                raise TimeoutError("no answer")
            data = os.read(self._descriptor, 65536)
            if not data:
                return None
            self._buffer += data
        line, self._buffer = self._buffer.split(b"\n", 1)
        return line.decode(errors="replace")

    def next_with(self, words: str) -> str:
        """Skips the lines before it. Fails at the end of the stream, or at an empty line."""
        while line := self.next():
            if words in line:
                return line
        raise AssertionError(f"no '{words}'")


# The words to put before the next command that this thread starts.
NEXT_PREFIX: ContextVar[Sequence[object]] = ContextVar("next_prefix", default=())


class Child:
    """A process group of our own, which is killed on leaving a `with` block."""

    def __init__(
        self, command: Sequence[object], env: Mapping[str, str] | None = None, **options: Any
    ) -> None:
        command = [*NEXT_PREFIX.get(), *command]
        NEXT_PREFIX.set(())
        self.process: subprocess.Popen[bytes] = subprocess.Popen(
            [str(word) for word in command],
            env={**os.environ, **(env or {})},
            start_new_session=True,
            bufsize=0,
            **options,
        )
        self.pid = self.process.pid

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def is_running(self) -> bool:
        return self.process.poll() is None

    def wait(self, seconds: float = DEADLINE) -> int:
        return self.process.wait(seconds)

    def close(self) -> None:
        if self.process.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait(DEADLINE)
        for stream in (self.process.stdin, self.process.stdout, self.process.stderr):
            if stream:
                stream.close()


class Program(Child):
    """One that says "ready", and answers each line with a line, as tests/targets do."""

    def __init__(
        self,
        name: object,
        *arguments: object,
        prefix: Sequence[object] = (),
        env: Mapping[str, str] | None = None,
        patience: float = DEADLINE,
        **options: Any,
    ) -> None:
        super().__init__(
            [*prefix, TARGETS / str(name), *arguments],
            env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            **options,
        )
        self._answers = Lines(self.process.stdout)
        try:
            while self.answer(patience) != "ready":
                pass
            if IS_EMULATED:  # A busy program would leave heapspy little of the one processor.
                os.setpriority(os.PRIO_PGRP, self.pid, 15)
        except BaseException:
            self.close()
            raise

    def tell(self, command: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(command.encode() + b"\n")

    def answer(self, seconds: float = DEADLINE) -> str:
        line = self._answers.next(seconds)
        if line is None:
            raise ChildProcessError(f"the program ended with status {self.wait()}")
        return line

    def ask(self, command: str, seconds: float = DEADLINE) -> str:
        self.tell(command)
        return self.answer(seconds)

    def numbers(self, command: str) -> list[int]:
        return [int(word) for word in self.ask(command).split()[1:]]

    def finish(self) -> int:
        assert self.process.stdin
        self.process.stdin.close()
        return self.wait()


class Spy(Child):
    """heapspy, watching a process. Without one, the options start with a command."""

    def __init__(
        self,
        pid: int | None,
        *options: object,
        wait: bool = True,
        prefix: Sequence[object] = (),
        env: Mapping[str, str] | None = None,
        program: Path = HEAPSPY,
    ) -> None:
        self._output = tempfile.TemporaryFile()
        super().__init__(
            [*prefix, program, *(["--pid", pid] if pid else []), *options, "--json", "-"],
            env,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.PIPE,
        )
        self._errors = Lines(self.process.stderr)
        self.messages: list[str] = []
        if wait and not self.await_message("heapspy: attached"):
            self.close()
            raise ChildProcessError(f"heapspy did not attach: {self.messages}")

    def await_message(self, start: str) -> bool:
        while (line := self._errors.next()) is not None:
            self.messages.append(line)
            if line.startswith(start):
                return True
        return False

    def report(self, seconds: float = DEADLINE) -> Report:
        """Waits for it to end by itself."""
        # It cannot end while the pipe of its messages is full.
        while (line := self._errors.next(seconds)) is not None:
            self.messages.append(line)
        status = self.wait(seconds)
        if status != 0:
            raise ChildProcessError(f"heapspy ended with status {status}: {self.messages}")
        self._output.seek(0)
        report: Report = json.load(self._output)
        return report

    def finish(self) -> Report:
        self.signal(signal.SIGINT)
        return self.report()

    def close(self) -> None:
        super().close()
        self._output.close()


def heapspy(
    *arguments: object,
    prefix: Sequence[object] = (),
    program: Path = HEAPSPY,
    env: Mapping[str, str] | None = None,
    **options: Any,
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [str(word) for word in (*prefix, program, *arguments)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=DEADLINE,
        check=False,
        **options,
    )
