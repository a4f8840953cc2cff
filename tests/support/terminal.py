"""A shell in tmux, to see heapspy as a user does."""

from __future__ import annotations

import subprocess
from pathlib import Path

from support.processes import wait_until


class Terminal:
    def __init__(self, folder: Path) -> None:
        self._socket = folder / "tmux"
        shell = "env PS1='$ ' LANG=C.UTF-8 LINES=24 COLUMNS=80 bash --norc"
        self.tmux("-u", "-f", "/dev/null", "new", "-d", "-x", 80, "-y", 24, "-c", folder, shell)

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *_: object) -> None:
        self.tmux("kill-server")

    def tmux(self, *arguments: object) -> str:
        command = ["tmux", "-S", str(self._socket), *map(str, arguments)]
        return subprocess.check_output(command, text=True, timeout=10)

    def press(self, *keys: str) -> None:
        self.tmux("send-keys", *keys)

    def type(self, line: str) -> None:
        self.press("-l", line)
        self.press("Enter")

    def screen(self, *options: str) -> str:
        return self.tmux("capture-pane", "-p", *options)

    def state(self, name: str) -> str:
        return self.tmux("display", "-p", "#{" + name + "}").strip()

    def await_text(self, text: str, present: bool = True) -> None:
        try:
            wait_until(lambda: (text in self.screen()) == present, f"'{text}' comes or goes", 30)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.screen()}") from None

    def check_restored(self) -> None:
        """After a command that began with `stty -g > before`."""
        wait_until(lambda: self.state("alternate_on") == "0", "the screen is given back")
        self.type("stty -g | cmp - before && echo $((6 * 7))same")
        self.await_text("42same")
        assert self.state("cursor_flag") == "1"
