"""Which tests are run: the core ones, or all, and then none may lack a program."""

from collections import Counter

import pytest

from support.groups import GROUPS, OTHER_VERSIONS, LeftOut, need

PROPERTY = "left out"


def pytest_addoption(parser):
    parser.addoption("--core", action="store_true", help="leave out every group")
    parser.addoption("--all", action="store_true", help="leave out none")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*groups): of tests/support/groups.py")
    if config.getoption("core"):
        LeftOut.groups = set(GROUPS)
    elif not OTHER_VERSIONS.exists():
        if config.getoption("all"):
            raise pytest.UsageError("--all needs HEAPSPY_OTHER_VERSIONS; use scripts/test --all")
        LeftOut.groups = {"versions"}


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if "browser" in item.fixturenames:
        need("browser")
    for mark in item.iter_markers("needs"):
        for group in mark.args:
            need(group)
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
        terminalreporter.line("Left out, for scripts/test --all:")
    for group in sorted(counts):
        terminalreporter.line(f"  {counts[group]:4} {group}: {GROUPS[group]}")
