"""Compares the type that each block is given with its label."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Iterable

from support.allocation_log import Allocations
from support.labelled_programs import LabelledProgram


@dataclass(frozen=True)
class Claim:
    address: int
    size: int
    type: str  # Empty if it has none.
    is_inferred: bool


def _element_of(name: str) -> str:
    """An array goes by its element, and all kinds of text and bytes are one."""
    name = re.sub(r"\b(const|struct) |(\[\d*\])+$", "", name)
    return re.sub(r"^((un)?signed char|std::string$)", "char", name)


@cache
def is_right(claimed: str, label: str) -> bool:
    return _element_of(claimed) in map(_element_of, label.split(" | "))


class Grades:
    """All counts are of bytes."""

    def __init__(
        self, program: LabelledProgram, allocations: Allocations, claims: Iterable[Claim]
    ) -> None:
        self.verdicts: Counter[str] = Counter()
        self.details: dict[str, Counter[str]] = {
            verdict: Counter() for verdict in ("wrong", "no label", "untyped")
        }
        unseen = dict(allocations.blocks)
        groups: Counter[tuple[int | None, str, bool]] = Counter()
        for claim in claims:
            _, number = unseen.pop(claim.address, (0, None))
            groups[number, claim.type, claim.is_inferred] += claim.size
        self.total = groups.total()
        self.unseen = sum(size for size, _ in unseen.values())

        for (number, claimed, is_inferred), size in groups.items():
            site = None if number is None else allocations.sites[number]
            label = program.label(site) if site else None
            if not claimed:
                verdict = "untyped"
            elif not label:
                verdict = "no label"
            else:
                verdict = "right" if is_right(claimed, label) else "wrong"
            self.verdicts[verdict] += size
            if verdict in self.details:
                said = f"{claimed}{' (inferred)' * is_inferred} for " if claimed else ""
                truth = (label or "?").split(" | ")[0]
                self.details[verdict][f"{said}{truth}, from {site or 'no known site'}"] += size

    def share(self, verdict: str) -> float:
        return self.verdicts[verdict] / self.total

    def passes(self) -> bool:
        """What has no label may be wrong too."""
        return self.share("wrong") + self.share("no label") < 0.01
