"""libc++ as scripts/build-tests unpacks it: for the system's clang, and for clang 22."""

from support.processes import BUILD


def with_libcxx(is_newest: bool, source: object, *flags: str) -> list[object]:
    """The command that builds a program."""
    folders = sorted((BUILD / "libc++").glob("usr/lib/llvm-*")) or [BUILD / "libc++"]
    root = folders[-1 if is_newest else 0]
    return [
        *("clang++-22" if is_newest else "clang++", "-O2", "-std=c++20", *flags, "-nostdinc++"),
        *("-nostdlib++", "-isystem", root / "include" / "c++" / "v1", source),
        *(root / "lib" / "libc++.a", root / "lib" / "libc++abi.a"),
    ]
