"""What is in the heap, and who holds it, against what the programs themselves count."""

import gzip
import json

import pytest

from support import cores
from support.allocators import GLIBC, JEMALLOC
from support.libcxx import with_libcxx
from support.machine import usable_size
from support.processes import ROOT, heapspy
from support.reports import line_of

pytestmark = pytest.mark.tools
SOURCES = ROOT / "tests" / "targets" / "typed"
SESSIONS = "std::unordered_map<std::string, std::shared_ptr<Session>>"
COMMANDS = {
    "libstdc++": ["g++", "-O2", "-std=c++20", SOURCES / "containers.cpp"],
    "debug mode": ["g++", "-O1", "-std=c++20", "-D_GLIBCXX_DEBUG", SOURCES / "containers.cpp"],
    "libc++": with_libcxx(False, SOURCES / "containers.cpp"),
    "libc++ 22": with_libcxx(True, SOURCES / "containers.cpp"),
    "rust": ["rustc", "-O", "--edition=2021", SOURCES / "collections.rs"],
    "c": ["gcc", "-O2", SOURCES / "jobs.c"],
}
CPP_HOLDERS = [
    *("g_shop->" + field for field in ("book.open", "book.done", "index")),
    *"g_by_name g_vector g_deque g_forward g_set g_numbers g_shapes g_variants".split(),
    *("g_callbacks", "g_tree", "g_first_owner", "t_log", "main: local"),
]
RUST_HOLDERS = [
    *("collections::" + name for name in ("LOG", "CACHE")),
    *(
        "collections::main: state." + field
        for field in "by_name sorted names queue list events shapes".split()
    ),
]


def holders(scan):
    return {holder["path"]: holder for holder in scan["holders"]}


def types(scan):
    return {row["name"]: row["blocks"] for row in scan["types"]}


@pytest.mark.parametrize("allocator", [GLIBC, JEMALLOC], ids=lambda each: each.label)
@pytest.mark.parametrize("name", ["libstdc++", "libc++", "libc++ 22", "rust"])
@pytest.mark.long
def test_a_holder_retains_what_destroying_it_frees(built, start, scan, name, allocator):
    target = start(built(name), env=allocator.env)
    found = scan(target)
    assert found["typed_bytes"] >= 0.95 * found["in_use_bytes"]
    for path in RUST_HOLDERS if name == "rust" else CPP_HOLDERS:
        holder = holders(found)[path]
        assert holder["certain"], path
        assert holder["retained_bytes"] == pytest.approx(int(target.ask(path)), rel=0.02), path


@pytest.mark.parametrize("name", ["libstdc++", "debug mode", "libc++", "libc++ 22"])
def test_types_are_counted_exactly_and_spelled_as_written(built, start, scan, name):
    found = scan(start(built(name)))
    counts = types(found)
    assert (counts["Polygon"], counts["Tree"], counts["Shop"]) == (4000, 3280, 1)
    assert counts["std::map<int, Order>"] == counts["std::list<Order>"] == 4000
    assert counts["std::vector<double>"] == 4000
    assert counts["std::vector<std::variant<long, std::string, std::vector<int>>>"] == 1
    by_name = holders(found)["g_by_name"]
    assert by_name["type"] == "std::unordered_map<std::string, std::shared_ptr<Order>>"
    assert by_name["entries"] == 4000
    assert holders(found)["g_first_owner"]["shared_with"] == "g_second_owner"


def test_c_is_followed_as_far_as_its_types_go(built, start, scan):
    found = scan(start(built("c")))
    queue = holders(found)["main: queue"]
    assert queue["retained_bytes"] == 1000 * usable_size(1000) + usable_size(8000)
    assert queue["certain"] and queue["entries"] == 1000
    assert holders(found)["g_table->names"]["blocks"] == types(found)["job"] == 1000
    assert not holders(found)["g_jobs.first"]["certain"]
    assert {each["field"] for each in found["opaque_fields"]} == {"job.payload"}
    assert "--type-hint job.payload=TYPE" in " ".join(found["text"].split())
    # The union has a member for it, and the `void*` may as well be a reply.
    assert types(found)["Request"] == 1000 and "reply" not in types(found)
    assert "no report may show" not in json.dumps(found)


def test_hints_carry_types_past_a_void_pointer_and_a_union(built, start, scan):
    hints = ["struct job.payload=Request", "value.as=Request *", "job.nothing=Request"]
    found = scan(start(built("c")), *(f"--type-hint={hint}" for hint in hints), "--show-contents")
    assert types(found)["Request"] == 2000 and found["opaque_fields"] == []
    assert holders(found)["g_jobs.first"]["certain"]
    assert "no report may show" in holders(found)["g_table->names"]["contents"][0]
    [unused] = [each for each in found["report"]["notices"] if each["kind"] == "type-hint-unused"]
    assert unused["cause"] == "job has no nothing"
    refused = heapspy("scan", "--pid", 1 << 30, "--type-hint", "payload")
    assert refused.returncode == 2 and "STRUCT.FIELD=TYPE" in refused.stderr


def test_a_scan_leads_with_the_holder_live_or_from_a_core(start, scan, tmp_path):
    target = start("sessions", "map", 20000)
    live = scan(target)
    assert "is held by main: server->sessions_\n" in live["text"]
    assert "20,000 Session, in a std::unordered_map" in " ".join(live["text"].split())
    assert live["holders"][0]["type"] == SESSIONS
    assert types(live)["Session"] == 20000 and types(live)["std::string"] == 40000
    for other in scan(target, "--scan-stopped", "--max-pause", "30s"), scan(
        None, "--core", cores.gcore(target, tmp_path)
    ):
        assert other["holders"][0] == live["holders"][0] and other["types"] == live["types"]
    assert "holders" not in scan(target, "--no-holders")


def test_without_debug_information_there_is_a_census_and_a_range(start, scan, build, tmp_path):
    program = build("sessions.cpp", "g++", "-std=c++20", "-s")
    target = start(program, "map", 20000)
    found = scan(target)
    holder = found["holders"][0]
    assert holder["path"].endswith(f"of thread {target.pid}") and not holder["certain"]
    assert holder["retained_bytes"] <= holder["reachable_bytes"] <= found["in_use_bytes"]
    assert holder["reachable_bytes"] > 0.95 * found["in_use_bytes"]
    assert types(found) == {"Session": 20000}
    assert sum(row["blocks"] for row in found["untyped"] if row["text"]) >= 40000
    [notice] = [each for each in found["report"]["notices"] if each["kind"] == "no-types"]
    assert notice["subject"] == str(program) and notice["build_id"] in notice["message"]


def test_each_bug_of_a_running_service_is_one_finding_with_its_holder(start, spy):
    report = spy(start("sessions", "bugs"), "-d", 3).report()
    found = {
        finding.get("holder") or tuple(finding["cycle"]): finding for finding in report["findings"]
    }
    assert len(report["findings"]) == 3 and set(found) == {
        ("Connection::on_close",),
        "main: server->sessions_",
        "main: server->events_.listeners",
    }
    assert found["main: server->sessions_"]["line"] == line_of("sessions.cpp", "sessions_[")
    cache = holders(report["processes"][0]["scan"])["main: server->recent_"]
    assert cache["type"] == "std::list<std::string>"


def test_two_scans_say_which_holder_and_types_grew(start, scan, validate, tmp_path):
    target = start("sessions", "map", 5000)
    scan(target, name="old.json")
    target.ask("add 3000")
    scan(target, name="new.json")
    files = [tmp_path / name for name in ("old.json", "new.json")]
    text = heapspy("diff", *files, "--json", tmp_path / "diff.json").stdout
    report = json.loads((tmp_path / "diff.json").read_text())
    validate(report)
    [holder] = report["comparison"]["holders"]
    assert holder["name"] == "main: server->sessions_"
    assert holder["blocks"] - holder["blocks_before"] == 5 * 3000
    grown = {
        row["name"]: row["blocks"] - row["blocks_before"] for row in report["comparison"]["types"]
    }
    assert (grown["Session"], grown["std::vector<int>"]) == (3000, 3000)
    assert "Holders that grew" in text and holder["name"] in text


def test_the_exports_and_the_page_have_the_holders(start, scan, browser, tmp_path):
    found = scan(start("sessions", "map", 5000))

    def export(kind):
        heapspy("report", tmp_path / "scan.json", "--format", kind, "-o", tmp_path / f"out.{kind}")
        return tmp_path / f"out.{kind}"

    stacks = dict(line.rsplit(" ", 1) for line in export("folded").read_text().splitlines())
    below = [int(size) for stack, size in stacks.items() if f";sessions_: {SESSIONS}" in stack]
    assert sum(below) == found["holders"][0]["retained_bytes"]
    assert sum(map(int, stacks.values())) == found["in_use_bytes"]
    assert SESSIONS.encode() in gzip.decompress(export("pprof").read_bytes())
    browser.get(export("html").as_uri())
    script = "return [...document.querySelectorAll('g.frame')].map(g => g.getAttribute('name'))"
    assert f"sessions_: {SESSIONS}" in browser.execute_script(script)
