"""Finds things in a JSON report."""

from __future__ import annotations

from typing import Any

from support.machine import WORD
from support.processes import ROOT, Report

Site = dict[str, Any]


def functions(site: Site) -> list[str]:
    return [frame.get("function", "?") for frame in site["stack"]]


def sites_under(report: Report, function: str) -> list[Site]:
    return [site for site in report["sites"] if function in functions(site)]


def total(report: Report, function: str, field: str) -> float:
    return float(sum(site[field] for site in sites_under(report, function)))


def verdicts(report: Report, function: str) -> set[str]:
    return {site["verdict"] for site in sites_under(report, function)}


def leaks(report: Report) -> list[Site]:
    return [site for site in report["sites"] if site["verdict"] in ("lost", "growing")]


def warnings_of(report: Report) -> list[str]:
    """Less the one that is true of any C++ program on 32-bit ARM: Debian's libstdc++ allocates as
    it starts, from code that has no unwind table."""
    expected = [
        notice["message"]
        for notice in report["notices"]
        if WORD == 4 and notice["kind"] == "no-unwind-table" and "/libstdc++." in notice["subject"]
    ]
    return [warning for warning in report["warnings"] if warning not in expected]


def line_of(source: str, text: str) -> int:
    """In one of the targets."""
    lines = (ROOT / "tests" / "targets" / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)
