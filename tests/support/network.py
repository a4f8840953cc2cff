"""Network namespaces of our own, and heapspy as a server in them."""

from __future__ import annotations

import os
import subprocess
from typing import Sequence

from support.processes import Child, Spy, wait_until


def can_make_namespaces() -> bool:
    return subprocess.run(["unshare", "--net", "true"], check=False).returncode == 0


class Namespace(Child):
    """`prefix` runs a command inside it."""

    def __init__(self) -> None:
        super().__init__(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        own = os.readlink("/proc/self/ns/net")
        wait_until(lambda: os.readlink(f"/proc/{self.pid}/ns/net") != own, "it has moved")
        self.prefix = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]
        self.ip("link set lo up")

    def ip(self, words: str) -> None:
        subprocess.run([*self.prefix, "ip", *words.split()], check=True, timeout=10)

    def link_to(self, other: Namespace, own_address: str, other_address: str) -> None:
        """With a device named `wire` at each end."""
        self.ip(f"link add wire type veth peer name wire netns {other.pid}")
        for end, address in ((self, own_address), (other, other_address)):
            end.ip(f"address add {address}/24 dev wire")
            end.ip("link set wire up")


class Collector(Spy):
    def __init__(self, *options: object, address: str = "0", prefix: Sequence[object] = ()) -> None:
        super().__init__(None, "collect", "--listen", address, *options, wait=False, prefix=prefix)
        assert self.await_message("heapspy: listening on "), self.messages
        self.address = self.messages[-1].split()[-1]
        self.url = f"tcp://{self.address}"
