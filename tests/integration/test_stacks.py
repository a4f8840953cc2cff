"""Stacks are whole and the same, whether the thread left a copy or waited."""

import pytest

from support.reports import functions, sites_under

CHAIN = ["malloc", "at_the_bottom", "with_alloca", "realigned", "begin"]


@pytest.mark.parametrize("where", ["main", "thread"])
def test_any_depth_gives_the_same_stack(start, spy, kind, where):
    target = start("deep_stacks")
    watch = spy(target, "--exact", "--breakpoints", kind)
    for kibibytes in (1, 40, 2000, 1):
        target.ask(f"{where} {kibibytes}")
    [site] = sites_under(watch.finish(), "at_the_bottom")
    assert functions(site)[:5] == CHAIN and site["stack_complete"] and site["live_blocks"] == 80


def test_a_handler_on_another_stack(start, spy, kind):
    target = start("deep_stacks")
    watch = spy(target, "--exact", "--breakpoints", kind)
    target.ask("handler")
    [site] = sites_under(watch.finish(), "at_the_bottom")
    assert functions(site)[:6] == [*CHAIN, "in_handler"]
    assert "main" in functions(site) and site["stack_complete"]
