"""Each export is read by the tool that it is for, with the totals of the JSON."""

import base64
import json
import re
import subprocess

import pytest

from support import made_up
from support.processes import ROOT, heapspy, wait_until
from support.reports import total

pytestmark = pytest.mark.needs("readers")


@pytest.fixture(params=["real", "hostile"])
def source(request, tmp_path):
    if request.param == "real":
        return request.getfixturevalue("saved")
    return made_up.save(tmp_path / "hostile.json", made_up.hostile())


def export(source, form, folder):
    path = folder / f"report.{form}"
    heapspy("report", source, "--format", form, "-o", path).check_returncode()
    return path


def sum_of(source, field):
    return sum(site[field] for site in json.loads(source.read_text())["sites"])


def read_with_speedscope(browser, path):
    """Has the application import the file, and then export what it made of it."""
    script = path.with_suffix(".js")
    content = base64.b64encode(path.read_bytes()).decode()
    script.write_text(f'speedscope.loadFileFromBase64("{path.name}", "{content}")')
    page = ROOT / "tests/node_modules/speedscope/dist/release/index.html"
    browser.get("about:blank")
    browser.get(f"{page.as_uri()}#localProfilePath={script}")
    wait_until(lambda: "Export<" in browser.page_source, "it has imported the file", 20)
    exported = browser.execute_async_script(
        """
        HTMLAnchorElement.prototype.click = () => {};
        URL.createObjectURL = (blob) => blob.text().then(arguments[0]);
        const parts = [...document.querySelectorAll("div")];
        parts.findLast((div) => div.textContent.endsWith("Export")).click();"""
    )
    browser.get_log("browser")
    return json.loads(exported)


def pprof(path, *options):
    return subprocess.check_output(["go", "tool", "pprof", *options, path], text=True, timeout=60)


def test_pprof(source, tmp_path):
    path = export(source, "pprof", tmp_path)
    for kind, field in [
        ("inuse_space", "live_bytes"),
        ("inuse_objects", "live_blocks"),
        ("alloc_space", "allocated_bytes"),
        ("alloc_objects", "allocated_blocks"),
    ]:
        top = pprof(path, "-top", f"-sample_index={kind}", *["-unit=B"] * ("space" in kind))
        assert int(re.search(r"of (\d+)B? total", top)[1]) == sum_of(source, field)
    assert "Type: inuse_space" in pprof(path, "-top")


def test_pprof_has_lines_and_inlined_calls(saved, tmp_path):
    path = export(saved, "pprof", tmp_path)
    top = pprof(path, "-top", "-cum", "-lines", "-unit=B")
    [row] = [line for line in top.splitlines() if "drop_pointer" in line]
    assert (
        row.split()[3]
        == f"{total(json.loads(saved.read_text()), 'drop_pointer', 'live_bytes'):.0f}B"
    )
    assert "corpus.cpp:" in row and "(inline)" in top


@pytest.mark.parametrize("form", ["speedscope", "folded"])
def test_speedscope_reads(browser, source, form, tmp_path):
    read = read_with_speedscope(browser, export(source, form, tmp_path))
    fields = ["live_bytes", "allocated_bytes"] if form == "speedscope" else ["live_bytes"]
    assert [profile["endValue"] for profile in read["profiles"]] == [
        sum_of(source, field) for field in fields
    ]
    outermost = read["shared"]["frames"][read["profiles"][0]["events"][0]["frame"]]
    assert outermost["name"] != "malloc" and {"name": "malloc"} in [
        {"name": frame["name"]} for frame in read["shared"]["frames"]
    ]


def test_folded_names_cannot_break_a_line(tmp_path):
    text = export(
        made_up.save(tmp_path / "in.json", made_up.hostile()), "folded", tmp_path
    ).read_text()
    assert [line.count(";") for line in text.splitlines()] == [2] * len(made_up.HOSTILE_NAMES)
    assert "\x1b" not in text


def test_massif(source, tmp_path):
    printed = subprocess.check_output(["ms_print", export(source, "massif", tmp_path)], text=True)
    [root] = re.findall(r"\(([\d,]+)B\) \(heap allocation functions\)", printed)
    assert int(root.replace(",", "")) == sum_of(source, "live_bytes")
    assert "drop_pointer (corpus.cpp:" in printed or "constructor (app.c:11)" in printed


@pytest.mark.parametrize(
    "form", ["text", "json", "html", "folded", "pprof", "speedscope", "massif"]
)
def test_a_report_with_no_sites_has_every_format(form, tmp_path):
    path = export(made_up.save(tmp_path / "in.json", made_up.report([])), form, tmp_path)
    assert (path.stat().st_size == 0) == (form == "folded")
