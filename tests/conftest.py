"""Which tests are run: the core ones, or all, and then none may lack a program."""

from collections import Counter

import pytest

from support.groups import GROUPS, OTHER_VERSIONS, LeftOut, need
from support.pythons import PYTHONS

PROPERTY = "left out"


def pytest_addoption(parser):
    parser.addoption("--core", action="store_true", help="leave out every group")
    parser.addoption("--all", action="store_true", help="leave out none but soak")
    parser.addoption("--soak", action="store_true", help="run that too")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*groups): of tests/support/groups.py")
    config.addinivalue_line("markers", "long: in the group of that name")
    config.addinivalue_line("markers", "slow_on_each_python: most versions are in the group soak")
    LeftOut.groups = set() if config.getoption("soak") else {"soak"}
    if config.getoption("core"):
        LeftOut.groups = set(GROUPS)
    elif not OTHER_VERSIONS.exists():
        if config.getoption("all"):
            raise pytest.UsageError("--all needs HEAPSPY_OTHER_VERSIONS; use scripts/test --all")
        LeftOut.groups.add("versions")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if "browser" in item.fixturenames:
        need("browser")
    for mark in item.iter_markers("needs"):
        for group in mark.args:
            need(group)
    if item.get_closest_marker("slow_on_each_python"):
        if item.callspec.params["name"] not in (
            "debian",
            max(PYTHONS.keys() - {"debian"}, default=""),
        ):
            need("soak")
    if item.get_closest_marker("long"):
        need("long")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(LeftOut):
        [group] = call.excinfo.value.args
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], f"needs {GROUPS[group]}")
        report.user_properties.append((PROPERTY, group))


def pytest_terminal_summary(terminalreporter):
    counts = Counter(
        group
        for report in terminalreporter.stats.get("skipped", [])
        for name, group in getattr(report, "user_properties", [])
        if name == PROPERTY
    )
    if counts:
        terminalreporter.line("Left out (see scripts/test --all):")
    for group in sorted(counts):
        terminalreporter.line(f"  {counts[group]:4} {group}: {GROUPS[group]}")
