"""The page, in a real browser with no network."""

import json
import re

import pytest

from support import made_up
from support.page import Page, key
from support.processes import Program, heapspy, wait_until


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


@pytest.fixture(scope="module")
def kinds(saved, tmp_path_factory):
    """A real report of each kind."""
    folder = tmp_path_factory.mktemp("kinds")

    def save(name, *words):
        heapspy(*words, "--json", folder / name).check_returncode()
        return folder / name

    with Program("prefork") as master:
        workers = save("workers", "-p", master.pid, "--follow-children", "-d", 1.2)
        scans = save("scans", "scan", "-p", master.pid, "--follow-children")
    with Program("sessions", "map", 5000) as target:
        scan = save("scan", "scan", "-p", target.pid)
    with Program("corpus", "pointer", "map") as target:
        target.ask("go")
        other = save("other", "-p", target.pid, "-d", 1.2)
    return {
        "watch": saved,
        "other": other,
        "workers": workers,
        "scan": scan,
        "scans": scans,
        "diff": save("diff", "diff", saved, other),
        "merge": save("merge", "merge", saved, other),
    }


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


@pytest.mark.long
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


@pytest.mark.parametrize(
    "name, headline",
    [
        ("watch", r"Leak: memory is being lost at \d+ KiB/s\."),
        ("workers", r"Leak: memory is being lost at \d+ KiB/s, in 1 of 5 processes\."),
        ("scan", r".* is held by main: server->sessions_$"),
        ("scans", r"Leak in 1 of 5 processes: nothing points to"),
        ("diff", r"Findings: 1 new, .* 2 unknown\."),
        ("merge", r"Leak: memory is being lost at \d+ KiB/s, in 2 of 2 processes\."),
    ],
)
def test_the_page_starts_as_the_text_does(open_page, kinds, name, headline):
    page = open_page(kinds[name])
    first, second = heapspy("report", kinds[name]).stdout.split("\n\n")[:2]
    assert re.match(headline, page.find("h1").text)
    assert page.find("#summary").text.split() == first.split()
    if name not in ("watch", "scan"):
        assert page.find("#tables").text.lower().split() == second.lower().split()


def test_the_leaking_worker_comes_first_and_is_found_by_its_pid(open_page, kinds):
    report = json.loads(kinds["workers"].read_text())
    leaker, master = report["sites"][0]["pid"], report["processes"][0]["pid"]
    page = open_page(kinds["workers"])
    assert page.texts("#tables td:nth-child(2)") == ["leak", "steady", "steady", "steady", "idle"]
    assert page.texts("#tables td:first-child")[::4] == [str(leaker), str(master)]
    assert page.places() == [f"leak at prefork.cpp:12, pid {leaker}"]
    assert page.texts(".u-label")[1] == f"Pid {leaker}"
    colours = "return [...document.querySelectorAll('.u-marker')].map(m => m.style.borderColor)"
    assert len(set(page.run(colours)) - {""}) == 5
    page.find("#search").send_keys(str(leaker))
    assert len(page.texts("#tables tbody tr")) == len(page.places()) == 1
    page.find("#search").send_keys(key("BACKSPACE") * 10, str(master))
    assert page.places() == [] and page.texts("#tables td:nth-child(2)") == ["idle"]
    page.find("#search").send_keys(key("CONTROL"), "a", key("NULL"), key("DELETE"))
    assert "leak" in page.frames()


def test_each_merged_process_keeps_its_own_rate(open_page, kinds):
    page = open_page(kinds["merge"])
    rates = dict(zip(page.texts("#tables td:first-child"), page.texts("#tables td:nth-child(3)")))
    for name in ("watch", "other"):
        pid, rate = re.search(
            r"pid (\d+).*\n.*lost at (.*?/s)", heapspy("report", kinds[name]).stdout
        ).groups()
        assert rates[pid] == rate


def test_a_scan_has_no_dead_controls_and_a_healthy_process_no_findings(open_page, kinds, tmp_path):
    page = open_page(kinds["scan"])
    assert page.texts("table:not(#holders-section *), select, label, #memory") == []
    assert sum(int(text[:-1]) for text in page.texts("#holders td:nth-child(2)")) == 100
    assert page.texts("button") == ["Light or dark"]
    page.find("#search").send_keys("SESSIONS_")
    assert any(name.startswith("sessions_") for name in page.frames())

    healthy = made_up.report([made_up.site(["pool", "main"], 100, "steady")])
    page = open_page(made_up.save(tmp_path / "healthy.json", healthy))
    assert "Findings" not in page.texts("h2")
    assert page.texts("tr.row td")[0] == "steady"


def test_tab_passes_through_everything_and_rows_keep_no_keys(open_page, saved):
    page = open_page(saved)
    stops = []
    while "What the words mean" not in stops:
        page.press(key("TAB"))
        stops.append(page.focus())
        assert len(stops) < 30, stops
    wanted = [
        "search",
        "theme",
        "In lost sites",
        "all-sites",
        "Where",
        *page.places(),
        "metric",
        "flame",
    ]
    assert [stop for stop in stops if stop in wanted] == wanted

    row = page.find("tr.row:has([aria-expanded=false])")
    row.click()
    assert len(page.texts("tr.detail")) == 2 and page.focus() == page.places()[1]
    before = page.run("return scrollY")
    page.press(key("PAGE_DOWN"))
    wait_until(lambda: page.run("return scrollY") > before, "it scrolls")
    first_stack = page.texts("tr.detail")[1]
    page.press(key("TAB"), key("TAB"), key("TAB"), key("ENTER"))
    assert page.focus() == "Next" and "Stack 1 of 2" in first_stack
    assert "Stack 2 of 2" in page.texts("tr.detail")[1]


def test_the_flame_graph_by_keyboard_has_the_right_figures(open_page, tmp_path):
    sites = [
        made_up.site(["drip", "main"], 1 << 20),
        made_up.site(["pool", "main"], 3 << 20, "steady"),
        *(made_up.site([f"tiny_{n}", "main"], 256) for n in range(4)),
    ]
    page = open_page(made_up.save(tmp_path / "mixed.json", made_up.report(sites)))

    def after(*keys):
        page.find("#flame").send_keys(*keys)
        return page.find("#flame-detail").text

    assert after(key("DOWN"), key("DOWN")).startswith("pool: 3.0 MiB, 0 B leaking")
    assert after(key("RIGHT")) == "4 smaller: 1.0 KiB, 1.0 KiB leaking"
    assert after(key("LEFT"), key("ENTER"), key("UP")).startswith("main: 4.0 MiB, 1.0 MiB leaking")
    assert "drip" not in page.frames()
    after(key("ESCAPE"))
    assert "drip" in page.frames()
    page.find("#metric").send_keys("A")
    assert after(key("UP")) == "all: 8.0 MiB allocated, 1.0 MiB leaking"


@pytest.mark.parametrize("name", ["watch", "workers", "scan", "diff"])
def test_a_phone_shows_whole_places(open_page, browser, kinds, name):
    size = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    try:
        page = open_page(kinds[name])
        assert page.run("return document.documentElement.scrollWidth") <= 390
        widths = page.run(
            "return [...document.querySelectorAll(arguments[0])].map(cell => cell.offsetWidth)",
            ":is(#findings, #tables) td:last-child, #holders-section:not([hidden]), #flame",
        )
        assert min(widths) > 320
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_long_name_keeps_its_end_and_is_found_by_any_part(open_page, tmp_path):
    scopes = "::".join(f"a_rather_long_scope_{n}" for n in range(6))
    name = f"{scopes}::Table<std::pair<Needle, {'Box<' * 40}int{'>' * 40}>>::insert_row(int)"
    sites = [
        made_up.site([name, "main"], 2000),
        made_up.site(["other", "main"], 1000, holder="g_shop->orders", holder_type="Book"),
    ]
    page = open_page(made_up.save(tmp_path / "long.json", made_up.report(sites)))
    assert "::Table::insert_row at app.c" in page.places()[0] and len(page.places()[0]) < 100
    page.find(".names").click()
    assert name in page.find("tr.detail").text
    page.find("#search").send_keys("needle")
    assert len(page.places()) == 1 and "insert_row" in page.places()[0]
    page.find("#search").send_keys(key("BACKSPACE") * 6, "shop->ord")
    assert [place.split()[0] for place in page.places()] == ["other"]


def test_a_served_page_follows_the_watch_to_its_end(browser, start, spy):
    target = start("corpus", "pointer", "list")
    watch = spy(target, "--serve", 0)
    browser.get(next(line for line in watch.messages if "serving on" in line).split()[-1])
    page = Page(browser)
    page.find("#theme").click()
    theme = page.find("html").get_attribute("data-theme")
    page.find("#search").send_keys("behave")
    target.ask("go")
    wait_until(lambda: len(page.places()) == 2 and "Findings" in page.texts("h2"), "leaks show")
    assert page.texts("#summary p")[0].endswith("so far") and page.focus() == "search"
    page.run("document.querySelector('g[name=keep_history]').dispatchEvent(new Event('click'))")

    report = watch.finish()
    wait_until(lambda: page.texts("#status") == ["The watch has ended"], "the end shows")
    assert report["findings"][0]["verdict"] == "lost"
    assert page.find("h1").text.startswith("Leak:") and "so far" not in page.find("#summary").text
    assert page.find("#search").get_attribute("value") == "behave"
    assert page.find("html").get_attribute("data-theme") == theme
    assert "keep_history" in page.frames() and "drop_pointer" not in page.frames()
    assert browser.get_log("browser") == []
