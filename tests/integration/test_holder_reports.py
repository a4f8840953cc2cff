"""What reports say of holders: the table, comparisons, later names, and hints without types."""

import json
import re
import subprocess

import pytest

from support import made_up
from support.machine import usable_size
from support.processes import ROOT, heapspy

pytestmark = pytest.mark.tools
MIB = 1 << 20
ROW = re.compile(r"^ +([\d.]+ \w+) +(\d+)%  (.*?)(?:  +(.*))?$", re.MULTILINE)


def holder(path, size, **more):
    plain = {"type": "", "blocks": 9, "certain": True, "named": False}
    return {"path": path, "retained_bytes": size, **plain, **more}


def guess(path, least, most, **more):
    return holder(path, least, certain=False, reachable_bytes=most, **more)


def branch(name, size, parent=None, **more):
    above = {} if parent is None else {"parent": parent}
    return {"name": name, "type": "", "blocks": 1, "bytes": size, **above, **more}


def process(holders, in_use, tree=(), pid=1, lost=0, **more):
    return {
        "pid": pid,
        "kind": "scanned",
        "command": ["app"],
        "allocator": "glibc",
        "end": "detached",
        "diagnosis": "leak" if lost else "undecided",
        "scan": {
            "lost_bytes": lost,
            "lost_blocks": lost // 1024,
            "in_use_bytes": in_use,
            "allocator_free_bytes": 0,
            "holders": holders,
            "holder_tree": list(tree),
            **more,
        },
    }


@pytest.fixture
def save(tmp_path):
    def run(*processes, name="made-up.json"):
        report = {**made_up.report([]), "processes": processes, "warnings": [], "notices": []}
        return made_up.save(tmp_path / name, report)

    return run


def text_of(*arguments):
    result = heapspy(*arguments)
    result.check_returncode()
    return result.stdout


@pytest.fixture
def run(validate, tmp_path):
    """Gives the text, and the report that is saved under that name."""

    def run_(name, *arguments):
        text = text_of(*arguments, "--json", tmp_path / name)
        report = json.loads((tmp_path / name).read_text())
        validate(report)
        return text, report

    return run_


@pytest.fixture
def compare(save, run):
    def run_(old, new):
        text, report = run("diff.json", "diff", save(old, name="a"), save(new, name="b"))
        sizes = report["comparison"]["holders"]
        return text, {each["name"]: (each["bytes_before"], each["bytes"]) for each in sizes}

    return run_


@pytest.mark.parametrize("options, rows", [([], 9), (["--top", "2"], 4), (["-v"], 10)])
def test_the_shares_come_to_a_hundred(save, options, rows):
    holders = [holder(f"g_{n}", 10 * MIB) for n in range(7)] + [holder("g_small", 1000)]
    text = text_of("report", save(process(holders, 75 * MIB, lost=MIB)), *options)
    found = ROW.findall(text)
    assert len(found) == rows and sum(int(row[1]) for row in found) == 100
    assert [row[2] for row in found[-2:]] == ["the rest", "lost"]
    assert text.splitlines()[1] == "10.0 MiB is held by g_0"


def test_a_row_says_what_is_held_and_with_whom_in_eighty_columns(save):
    long_type = "ns::Table<std::pair<std::string, std::vector<ns::Entry>>, ns::Hash<std::string>>"
    holders = [
        holder(
            "depot->alarms",
            40 * MIB,
            type="boost::intrusive::set<Alarm, boost::intrusive::compare<Sooner>>",
            element_type="Alarm",
            entries=15000,
        ),
        holder(
            "db.all",
            30 * MIB,
            type="msg*",
            element_type="msg",
            entries=8052,
            used_by=[{"path": "db.topics[].retained", "entries": 252}],
        ),
        holder("lru.head", 0, shared_bytes=20 * MIB, shared_with="table", entries=7),
        guess("depot->routes", 6 * MIB, 7 * MIB),
        holder("main: server->connections_->by_address_.entries_", 4 * MIB, type=long_type),
    ]
    types = [{"name": "Alarm", "blocks": 15000, "bytes": MIB, "inferred": True}]
    text = text_of("report", save(process(holders, 100 * MIB, types=types)))
    assert max(map(len, text.splitlines())) <= 80
    words = " ".join(text.split())
    for phrase in (
        "40% depot->alarms 15,000 Alarm, in a boost::intrusive::set",
        "30% db.all 8,052 msg 252 of 8,052 are also in db.topics[].retained",
        "20% shared by lru.head and table 7 entries",
        "6% depot->routes 9 blocks, guessed",
        "entries_ ns::Table<std::pair<...>, ns::Hash<...>>, 9 blocks",
        "15,000 blocks Alarm, inferred",
    ):
        assert phrase in words


def test_a_wide_range_names_no_holder(save, compare):
    def scan(path, size):
        tied = guess(path, 1000, size, shared_bytes=size - 1000, named=True, entries=5)
        tree = [branch(path, size, path=path), branch("g_log", MIB, path="g_log")]
        return process([tied, holder("g_log", MIB)], size + MIB, tree)

    text = text_of("report", save(scan("g_zone", 49 * MIB)))
    assert text.splitlines()[1] == "The holder of 49.0 MiB is not known."
    assert [row[1:3] for row in ROW.findall(text)] == [("98", "holder not known"), ("2", "g_log")]
    assert "take entries out" not in text
    folded = text_of("report", save(scan("g_zone", 49 * MIB)), "--format", "folded")
    assert f"holder not known;may be g_zone {49 * MIB}" in folded.splitlines()
    text, sizes = compare(scan("g_zone", 49 * MIB), scan("g_locale", 60 * MIB))
    assert sizes == {"holder not known": (49 * MIB, 60 * MIB)}
    assert text.startswith("The holder of what grew most is not known: from 49.0 MiB to 60.0 MiB.")


def test_a_family_is_added_up_by_identity(save):
    def worker(pid, chosen):
        stack = f"stack of thread {pid}"
        tree = [
            branch("rooms", 0, path="rooms"),
            branch("[]", 3 * MIB, 0, path="rooms[]"),
            branch(stack, MIB, path=stack, id="stack of thread 0"),
        ]
        return process([holder(chosen, 3 * MIB), guess(stack, MIB, MIB)], 4 * MIB, tree, pid)

    text = text_of("report", save(worker(11, "rooms[]"), worker(12, "rooms")))
    assert [row[:3] for row in ROW.findall(text)] == [
        ("6.0 MiB", "75", "rooms"),
        ("2.0 MiB", "25", "a thread's stack"),
    ]
    assert text.count("Added up over 2 processes") == 2


def test_a_report_without_paths_or_ids_is_compared_by_its_tree(compare):
    old_tree = [branch("app", 8), branch("list", 8, 0), branch("next", 9 * MIB, 1)]
    old = process(
        [holder("app->list.next", 9 * MIB), guess("stack of thread 7", MIB, MIB)],
        10 * MIB,
        [*old_tree, branch("stack of thread 7", MIB)],
    )
    new_tree = [
        branch("app", 8, path="app"),
        branch("list", 8, 0, path="app->list"),
        branch("[]", 9 * MIB, 1, path="app->list[]"),
        branch("stack of thread 8", 3 * MIB, path="stack of thread 8", id="stack of thread 0"),
    ]
    holders = [holder("app->list", 9 * MIB, branch=1), guess("stack of thread 8", 3 * MIB, 3 * MIB)]
    _, sizes = compare(old, process(holders, 12 * MIB, new_tree))
    assert sizes == {"a thread's stack": (MIB, 3 * MIB)}


@pytest.mark.parametrize(
    "listed, rest, before", [(0, 0, "0 B"), (5000, 5000, "4.9 KiB"), (0, 5000, "at most 4.9 KiB")]
)
def test_what_was_too_small_for_the_older_tree_did_not_start_from_nothing(
    compare, listed, rest, before
):
    big, big_branch = holder("g_big", 100 * MIB), branch("g_big", 100 * MIB, path="g_big")
    small = [holder("g_new", listed)] if listed else []
    old = process([big, *small], 100 * MIB + rest, [big_branch, branch("smaller holders", rest)])
    tree = [big_branch, branch("g_new", MIB, path="g_new")]
    text, _ = compare(old, process([big, holder("g_new", MIB)], 101 * MIB, tree))
    assert text.startswith(f"What g_new holds grew most: from {before} to 1.0 MiB.")


def test_a_dict_that_gains_small_entries_is_still_the_same_holder(start, run, tmp_path):
    script = """
shelves = {key: [bytes(1000) + b"%d" % n for n in range(2000)] for key in range(4)}
inbox = [bytes(1000) + b"%d" % n for n in range(500)]
input("ready\\n")
shelves.update({key: [b"%d" % key] for key in range(100, 200)})
inbox += [bytes(1000) + b"%d" % n for n in range(2000)]
input("grown\\n")
"""
    target = start("/usr/bin/python3", "-c", script)
    run("old.json", "scan", "--pid", target.pid)
    target.ask("")
    run("new.json", "scan", "--pid", target.pid)
    text, report = run("diff.json", "diff", tmp_path / "old.json", tmp_path / "new.json")
    assert text.startswith("What __main__.inbox holds grew most")
    first, *others = report["comparison"]["holders"]
    assert first["blocks"] - first["blocks_before"] == 2000
    assert all(abs(each["bytes"] - each["bytes_before"]) < 100_000 for each in others)


@pytest.fixture(scope="module")
def stripped(tmp_path_factory):
    """The program, and the folder that has its debug file."""
    folder = tmp_path_factory.mktemp("stripped")
    program, debug = folder / "pools", tmp_path_factory.mktemp("debug")
    source = ROOT / "tests" / "targets" / "typed" / "pools.c"
    subprocess.run(["gcc", "-O2", "-g", "-Wl,--build-id", source, "-o", program], check=True)
    subprocess.run(["objcopy", "--only-keep-debug", program, debug / "pools.debug"], check=True)
    subprocess.run(["strip", program], check=True)
    return program, debug


def test_without_types_there_are_names_and_strides(start, run, stripped):
    text, report = run("scan.json", "scan", "--pid", start(stripped[0]).pid, "--top", 9)
    scan = report["processes"][0]["scan"]
    assert scan["labels"] == [
        {"name": "query plans", "blocks": 200, "bytes": 200 * usable_size(4008)}
    ]
    strides = {row["stride"]: row["blocks"] for row in scan["untyped"] if "stride" in row}
    assert strides == {120: 4, 384: 2}
    assert sum(row["bytes"] for row in scan["untyped"]) == scan["in_use_bytes"]
    assert '"query plans"' in text and "120 B slots" in text
    assert "writable text" not in json.dumps(report)


def test_a_later_debug_file_names_the_globals_of_two_processes(start, run, stripped, tmp_path):
    program, debug = stripped
    run("old.json", "scan", "--pid", start(program).pid)
    other = start(program)
    other.ask("")
    text, _ = run("new.json", "scan", "--pid", other.pid)
    assert "is held by a global of pools (guessed)" in text

    _, report = run("named.json", "report", tmp_path / "new.json", "--debug-dir", debug)
    scan = report["processes"][0]["scan"]
    holders = {each["path"]: each for each in scan["holders"]}
    assert holders["g_users"]["retained_bytes"] == 1000 * usable_size(904) + usable_size(24000)
    assert holders["g_orders"]["blocks"] == 2001 and holders["g_orders"]["named"]
    assert scan["holder_tree"][holders["g_orders"]["branch"]]["path"] == "g_orders"
    assert sum(each["bytes"] for each in scan["holder_tree"]) == scan["in_use_bytes"]

    files = tmp_path / "old.json", tmp_path / "new.json"
    _, report = run("diff.json", "diff", *files, "--debug-dir", debug)
    grown = {
        each["name"]: each["blocks"] - each["blocks_before"]
        for each in report["comparison"]["holders"]
    }
    assert grown == {"g_orders": 1000, "a thread's stack": 1000}


def test_a_later_debug_file_names_the_holder_of_a_site(run, stripped, tmp_path):
    program, debug = stripped
    symbols = subprocess.check_output(["nm", debug / "pools.debug"], text=True)
    address = int(re.search(r"(\w+) B g_users", symbols)[1], 16)
    notes = subprocess.check_output(["readelf", "-n", program], text=True)
    path = {"root": "global", "variable": f"pools+{address:#x}", "steps": []}
    report = made_up.report([made_up.site(["add", "main"], MIB, holder_path=path)])
    build_id = re.search(r"Build ID: (\w+)", notes)[1]
    report.update(notices=[], modules=[{"path": str(program), "build_id": build_id}])
    saved = made_up.save(tmp_path / "watch.json", report)
    text, named = run("named.json", "report", saved, "--debug-dir", debug)
    assert named["findings"][0]["holder"] == "g_users" and "Held by g_users" in text


@pytest.mark.parametrize("file, advice", [("main.rs", "fields a Weak."), ("main.cpp", "weak, or")])
def test_the_advice_for_a_lost_cycle_goes_by_the_language(tmp_path, file, advice):
    cycle = ["app::Member.team", "app::Team.members"]
    site = made_up.site(["join", "main"], MIB, "lost", cycle=cycle)
    for frame in site["stack"]:
        frame["file"] = "/src/" + file
    report = made_up.report([site])
    report["findings"][0]["cycle"] = cycle
    words = " ".join(text_of("report", made_up.save(tmp_path / "cycle.json", report)).split())
    assert "Next: Break the cycle through app::Member.team -> app::Team.members" in words
    assert advice in words and "without freeing" not in words
