"""Reference counts, where blocks are freed, and the table of sizes."""

import json
import subprocess

import pytest

from support import inspection, made_up
from support.processes import heapspy
from support.reports import functions, line_of, sites_under

COUNTS = ["--refcount", "object_get:object_put"]


def caller(entry):
    return functions(entry)[1]


def blamed(group):
    return group["stack"][group["blamed_frame"]]


def test_the_get_with_no_put_comes_first(start, record, kind):
    report = record(start("counted"), "objects 200", options=[*COUNTS, "--breakpoints", kind])
    [group] = report["reference_groups"]
    assert (group["objects"], blamed(group)["line"]) == (20, line_of("counted.cpp", "with no put"))
    assert (
        len(report["references"]) == 20
        and len({each["object"] for each in report["references"]}) == 20
    )
    # Each of these addresses had been used by other objects before.
    for reference in report["references"]:
        assert reference["balance"] == 1 and "older_than_attach" not in reference
        assert [
            (event["change"], event["count"], caller(event)) for event in reference["events"]
        ] == [
            (1, 1, "subscribe"),
            (1, 2, "remember"),
            (1, 3, "borrow"),
            (-1, 2, "borrow"),
            (-1, 1, "unsubscribe"),
        ]


def test_a_reference_from_creation_is_worked_out(start, record, kind):
    # Of every ten objects, one has a forgotten get, and one is still held by its creator.
    report = record(start("counted"), "handed-on 200", options=[*COUNTS, "--breakpoints", kind])
    [group] = report["reference_groups"]
    assert (group["objects"], blamed(group)["function"]) == (20, "remember")
    events = report["references"][0]["events"]
    assert [event["count"] for event in events] == [1, 2, 3, 4, 3, 2, 1]
    assert (caller(events[0]), caller(events[-1])) == ("make_object", "handle")


def test_a_busy_old_object_takes_bounded_room(start, record):
    report = record(start("counted"), "busy 300000", "old 1", "busy 100", options=COUNTS)
    [reference] = report["references"]
    assert reference["older_than_attach"] and len(reference["events"]) <= 1000
    assert len(reference["events"]) + reference["omitted_events"] == 600201
    assert blamed(report["reference_groups"][0])["function"] == "remember"


def test_objects_that_never_get_a_history_are_owned_up_to(start, spy):
    target = start("counted")
    watch = spy(target, *COUNTS, "--max-overhead", 0.01)
    target.ask("healthy 200000")
    assert any("sample of the objects" in warning for warning in watch.finish()["warnings"])


def test_under_the_budget_busy_objects_are_left_out_and_histories_stay_whole(start, spy):
    target = start("counted")
    watch = spy(target, *COUNTS)
    for command in ("objects 100", "healthy 100000", "busy 5000000"):
        target.ask(command)
    report = watch.finish()
    assert [len(each["events"]) for each in report["references"]] == [5] * 10
    assert report["watch"]["dropped_events"] == 0
    assert any("sample of the objects" in warning for warning in report["warnings"])


def test_the_object_can_be_another_argument_or_the_result(start, record, kind):
    report = record(
        start("counted"),
        "lookup 5",
        options=["--refcount", "object_lookup@ret:object_release@2", "--breakpoints", kind],
    )
    assert [[event["change"] for event in each["events"]] for each in report["references"]] == [
        [1, -1, 1]
    ] * 5


def notice_kinds(report):
    return {notice["kind"] for notice in report["notices"]}


def check_only_the_forgotten_get_is_accused(report):
    [group] = report["reference_groups"]
    line = line_of("counted_slots.cpp", "with no put")
    assert (group["objects"], group["missing_puts"], blamed(group)["line"]) == (10, 10, line)
    assert "puts-unmatched" not in notice_kinds(report)


@pytest.mark.parametrize(
    "put, command", [("message_unref", "leaky"), ("message_drop_if@2", "leaky-references")]
)
def test_a_put_that_takes_the_place_of_the_pointer(start, record, kind, put, command):
    target = start("counted_slots")
    options = ["--refcount", f"message_ref:{put}", "--breakpoints", kind]
    report = record(target, "bad-pointers 3", f"{command} 100", options=options)
    check_only_the_forgotten_get_is_accused(report)


@pytest.mark.parametrize("command, accused", [("keep", []), ("keep-and-overwrite", [5])])
def test_references_that_a_ring_holds_are_not_accused(start, record, command, accused):
    options = ["--refcount", "message_ref:message_unref"]
    report = record(start("counted_slots"), f"{command} 500", options=options)
    assert [group["objects"] for group in report["reference_groups"]] == accused
    assert "puts-unmatched" not in notice_kinds(report)


def test_such_a_put_without_debug_information(start, record, build, kind, tmp_path):
    target = start(build("counted_slots.cpp", "g++", "-std=c++20", "-g0"))
    how = ["--breakpoints", kind, "--refcount"]
    report = record(target, "keep 100", options=[*how, "message_ref:message_unref"])
    assert report["reference_groups"] == [] and "puts-unmatched" in notice_kinds(report)
    text = heapspy("report", made_up.save(tmp_path / "out", report)).stdout
    assert "a put matched no get" in text and "PUT@*1" in text
    told = record(target, "healthy 50", "leaky 100", options=[*how, "message_ref:message_unref@*1"])
    [group] = told["reference_groups"]
    assert (group["objects"], blamed(group)["function"]) == (10, "remember")


def test_a_get_that_takes_the_same_pointer_makes_it_the_object(start, record):
    report = record(
        start("counted_slots"), "slots 100", options=["--refcount", "slot_ref:slot_unref"]
    )
    assert [group["objects"] for group in report["reference_groups"]] == [10]


def test_nothing_is_accused_if_the_put_is_never_called(start, record):
    options = ["--refcount", "message_ref:slot_unref"]
    report = record(start("counted_slots"), "leaky 100", options=options)
    assert report["reference_groups"] == [] and "puts-unmatched" in notice_kinds(report)


@pytest.mark.jumps
def test_a_put_whose_object_the_budget_leaves_unread_accuses_nothing(start, spy):
    target = start("counted_slots")
    watch = spy(target, "--refcount", "message_ref:message_unref", "--max-overhead", 0.01)
    target.ask("healthy 200000")
    report = watch.finish()
    assert report["reference_groups"] == [] and "references-sampled" in notice_kinds(report)


def test_a_function_that_is_not_there_is_named(start):
    result = heapspy("--pid", start("counted").pid, "--refcount", "object_get:Object::unref")
    assert result.returncode == 3 and "named Object::unref; it may be inlined" in result.stderr


@pytest.mark.parametrize("options", [[], ["--exact"], ["--breakpoints", "trap"]], ids=str)
@pytest.mark.needs("libraries")
def test_a_forgotten_g_object_ref_is_the_first_thing_shown(start, spy, options, tmp_path):
    target = start("gobjects")
    code = inspection.code(target.pid)
    watch = spy(target, "--refcount", "gobject", *options)
    target.ask("go")
    report = watch.finish()
    [group] = report["reference_groups"]
    assert group["type"] == "DemoWidget" and blamed(group)["line"] == line_of(
        "gobjects.c", "forgotten reference"
    )
    assert group["objects"] == 10 or (not options and group["objects"] > 0)
    assert [event["count"] for event in report["references"][0]["events"]] == [1, 2, 1, 2, 3, 2, 1]
    assert inspection.code(target.pid) == code

    path = made_up.save(tmp_path / "report.json", report)
    assert (
        heapspy("report", path)
        .stdout.split("\n\n")[1]
        .startswith("Missing put for the reference taken in remember_focus")
    )
    assert "      +1 = 2\n" in heapspy("report", path, "-v").stdout
    assert "Missing put" in heapspy("report", path, "--format", "html").stdout
    assert json.loads(heapspy("report", path, "--format", "json").stdout) == report
    assert len(
        json.loads(heapspy("merge", path, path, "--format", "json").stdout)["references"]
    ) == 2 * len(report["references"])


@pytest.mark.parametrize("library", ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_where_blocks_are_freed(start, record, kind, library):
    target = start("counted", env={"LD_PRELOAD": library})
    report = record(
        target, "frees 400", "threads 10", options=["--free-stacks", "--breakpoints", kind]
    )
    freed = {}
    for site in sites_under(report, "make_block"):
        for place in site["freed_at"]:
            name = caller(place) if "free" in caller(place) else functions(place)[0]
            freed[name] = freed.get(name, 0) + place["blocks"]
    assert freed == {"free_here": 110, "free_there": 300, "free_at_thread_exit": 10, "realloc": 10}
    assert report["errors"] == []


@pytest.mark.parametrize(
    "command, error, culprit",
    [("twice", "double-free", "free_there"), ("resize-freed", "realloc-after-free", "resize")],
)
def test_misuse_has_three_stacks(start, spy, kind, command, error, culprit, tmp_path):
    target = start("counted", stderr=subprocess.DEVNULL)
    watch = spy(target, "--exact", "--free-stacks", "--breakpoints", kind)
    target.ask("frees 100")
    target.tell(command + " 1")
    assert target.finish() == -6 or command != "twice"
    report = watch.report()
    [found] = report["errors"]
    assert [
        found["kind"],
        *(found[stack][1]["function"] for stack in ("allocated_at", "freed_at", "stack")),
    ] == [error, "make_block", "free_here", culprit]
    assert (
        f"Error: {error} in {culprit}"
        in heapspy("report", made_up.save(tmp_path / "out", report)).stdout
    )


def test_addresses_that_threads_race_to_reuse_are_no_error(start, spy):
    target = start("turmoil")
    report = spy(target, "--exact", "--free-stacks", "-d", 1.5).report()
    assert report["watch"]["samples"] > 10000 and report["errors"] == []
    assert target.ask("check") == "alive 0"


def test_the_size_table_is_the_programs_own_tally(start, record, kind):
    stats = record(start("counted"), "tally 1", options=["--stats", "--breakpoints", kind])[
        "processes"
    ][0]["stats"]
    assert {
        row["size"]: (
            row["live_bytes"],
            {each["function"]: (each["allocated"], each["freed"]) for each in row["functions"]},
        )
        for row in stats["sizes"]
    } == {
        7: (7, {"malloc": (1, 0)}),
        30: (750, {"malloc": (100, 0), "calloc": (100, 0), "free": (0, 100), "realloc": (0, 75)}),
        500: (0, {"realloc": (75, 0), "free": (0, 75)}),
    }
    assert {(each["function"], each["size"]) for each in stats["failures"]} == {
        ("malloc", 1 << 40),
        ("realloc", 1 << 40),
        ("malloc", 2**64 - 1),
        ("calloc", 2**64 - 1),
    }
    assert [
        stats[name]
        for name in (
            "estimated",
            "failed_allocations",
            "allocated_bytes",
            "zeroed_bytes",
            "freed_bytes",
            "live_bytes",
        )
    ] == [False, 4, 43507, 3000, 42750, 757]


def test_one_block_that_grows_millions_of_times(start, record, tmp_path):
    count = 2_000_000
    report = record(start("counted"), f"grow {count}", options=["--stats"])
    stats = report["processes"][0]["stats"]
    assert (stats["allocated_bytes"], stats["live_bytes"]) == (count * (count + 1) // 2, count)
    assert sum(row["allocated"] for row in stats["sizes"]) == count and len(stats["sizes"]) < 10100
    assert "1048576-2097151" in heapspy("report", made_up.save(tmp_path / "out", report)).stdout


def test_estimates_are_marked(start, spy):
    target = start("counted")
    watch = spy(target, "--stats", "--free-stacks", "--sample-interval", "2k", "--seed", 1)
    target.ask("frees 200000")
    report = watch.finish()
    stats = report["processes"][0]["stats"]
    assert stats["estimated"] and stats["freed_bytes"] == pytest.approx(200000 * 64, rel=0.06)
    assert [place["blocks"] for place in report["sites"][0]["freed_at"]] == pytest.approx(
        [150000, 50000], rel=0.1
    )
