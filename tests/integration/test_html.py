"""The page, in a real browser with no network."""

import json

import pytest
from selenium.webdriver.common.by import By

from support import made_up
from support.processes import heapspy, wait_until


class Page:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)",
            selector,
        )

    def frames(self):
        script = "return [...document.querySelectorAll('g.frame')].map(g => g.getAttribute('name'))"
        return set(self.browser.execute_script(script))

    def places(self):
        return self.texts("tr.row td:last-child")


@pytest.fixture
def open_page(browser, tmp_path):
    def open_(report):
        heapspy(
            "report", report, "--format", "html", "-o", tmp_path / "page.html"
        ).check_returncode()
        browser.get((tmp_path / "page.html").as_uri())
        return Page(browser)

    yield open_
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_the_headline_chart_and_sortable_findings(open_page, saved):
    page = open_page(saved)
    assert page.find("h1").text.startswith("Leak: memory is being lost at")
    assert (
        page.find("#memory canvas").is_displayed() and "In lost sites" in page.find("#memory").text
    )
    findings = json.loads(saved.read_text())["findings"]
    assert [place.split()[0] for place in page.places()][1:] == [
        each["function"] for each in findings
    ][1:]
    assert "drop_pointer at corpus.cpp" in page.find("tr.detail").text

    page.find("th[data-sort=where]").click()
    assert page.places() == sorted(page.places())
    page.find("th[data-sort=where]").click()
    assert page.places() == sorted(page.places(), reverse=True)
    page.find("#all-sites").click()
    assert any("slide_window" in place for place in page.places())


def test_the_flame_graph_zooms_and_searches(open_page, saved):
    page = open_page(saved)
    assert {"drop_pointer", "keep_history"} <= page.frames()
    frame = page.find("g[name=keep_history] rect")
    wait_until(lambda: frame.size["width"] > 20, "it is drawn")
    assert frame.value_of_css_property("fill") == "rgb(245, 134, 111)"
    frame.click()
    assert "keep_history" in page.frames() and "drop_pointer" not in page.frames()
    page.find("#reset").click()
    assert "drop_pointer" in page.frames()
    page.find("#search").send_keys("MAKE_cy")
    assert "make_cycle" in page.frames() and "keep_history" not in page.frames()
    assert len(page.places()) == 1


def test_light_and_dark(open_page, saved):
    page = open_page(saved)
    before = page.find("body").value_of_css_property("background-color")
    page.find("#theme").click()
    after = page.find("body").value_of_css_property("background-color")
    assert {before, after} == {"rgba(255, 255, 255, 1)", "rgba(20, 23, 28, 1)"}


def test_names_stay_text(open_page, browser, tmp_path):
    page = open_page(made_up.save(tmp_path / "hostile.json", made_up.hostile()))
    assert {made_up.HOSTILE_NAMES[1], "constructor"} <= page.frames()
    wait_until(
        lambda: made_up.HOSTILE_NAMES[1] in page.texts(".d3-flame-graph-label"), "labels show"
    )
    assert made_up.HOSTILE_NAMES[0] in page.find("#blind-spots").text
    assert browser.execute_script("return [window.owned, document.images.length]") == [None, 0]


def test_fifty_thousand_sites(open_page, tmp_path):
    sites = [
        made_up.site([f"leaf_{n}", f"twig_{n % 2000}", f"branch_{n % 20}", "main"], 100 + n)
        for n in range(50_000)
    ]
    page = open_page(made_up.save(tmp_path / "large.json", made_up.report(sites)))
    assert page.find("#row-count").text == "50 of 50000 shown." and 20 < len(page.frames()) < 3000
    page.find("th[data-sort=live]").click()
    assert page.places()[0].startswith("leaf_49999 ")
    page.find("#search").send_keys("leaf_31337")
    assert "leaf_31337" in page.frames() and len(page.places()) == 1
