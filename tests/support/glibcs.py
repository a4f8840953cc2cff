"""The system's glibc, and those that scripts/fetch-other-versions has fetched."""

from support.groups import OTHER_VERSIONS

# The words that start a program with each.
GLIBCS: dict[str, list[object]] = {"system": []}
for loader in sorted(OTHER_VERSIONS.glob("glibc/*/usr/lib/*-linux-*/ld-linux*")):
    GLIBCS[loader.parts[-5]] = [loader, "--library-path", loader.parent]
