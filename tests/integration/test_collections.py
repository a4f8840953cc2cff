"""Collections that heapspy has no rule for: their holders, their elements and their types."""

import subprocess

import pytest

from support.allocators import GLIBC, JEMALLOC
from support.machine import usable_size
from support.processes import ROOT, Program
from support.reports import line_of

pytestmark = pytest.mark.tools
SOURCES = ROOT / "tests" / "targets" / "typed"
PYTHON = "/usr/bin/python3"
ALLOCATORS = pytest.mark.parametrize("allocator", [GLIBC, JEMALLOC], ids=lambda each: each.label)
PACKAGES = "glib-2.0 absl_flat_hash_map absl_node_hash_map absl_btree"
CPP = ["g++", "-O2", "-std=c++20"]
RUST = ["rustc", "-O", "--edition=2021"]
COMMANDS = {
    "gcc": ["gcc", "-O2", SOURCES / "linked.c"],
    "clang": ["clang", "-O2", SOURCES / "linked.c"],
    "libraries": [
        *CPP,
        SOURCES / "libraries.cpp",
        *subprocess.getoutput(f"pkg-config --cflags --libs {PACKAGES}").split(),
    ],
    "messages": [*CPP, SOURCES / "messages.cpp", "-lprotobuf"],
    "readings": ["gcc", "-O2", SOURCES / "readings.c"],
    "ring": ["gcc", "-O2", SOURCES / "ring.c"],
    "teams": [*RUST, SOURCES / "teams.rs"],
    "tasks": [*RUST, SOURCES / "tasks.rs"],
}


@pytest.fixture
def scan(scan):
    def run(target, *options):
        found = scan(target, *options)
        assert sum(map(size_of, found["holders"])) + found["lost_bytes"] <= found["in_use_bytes"]
        return {
            **found,
            "by_path": {holder["path"]: holder for holder in found["holders"]},
            "by_name": {row["name"]: row for row in found["types"]},
            "text": " ".join(found["text"].split()),
            "notices": found["report"]["notices"],
        }

    return run


def size_of(holder):
    return holder["retained_bytes"] + holder.get("shared_bytes", 0)


def elements(found, paths):
    holders = {path: found["by_path"].get(path, {}) for path in paths}
    return {path: (it.get("entries"), it.get("element_type")) for path, it in holders.items()}


LINKED = {
    "g_parcels.all": (3000, "parcel"),
    "g_office->sessions": (2300, "session"),
    "g_office->timers": (1700, "timer"),
    "g_letters": (1900, "letter"),
    "g_cache.newest": (1500, "page"),
    "g_words": (1100, "word"),
    "g_events.oldest": (1300, "event"),
    "g_arena.newest": (9, "chunk"),
    "g_orders": (900, "cell"),
    "g_badges": (700, "badge"),
    "g_hosts": (600, "host"),
}


@ALLOCATORS
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_linked_collection_is_held_by_its_head(built, start, scan, compiler, allocator):
    found = scan(start(built(compiler), env=allocator.env))
    assert elements(found, LINKED) == LINKED
    holders = found["by_path"]
    for path in set(LINKED) - {"g_cache.newest", "g_arena.newest", "g_orders", "g_badges"}:
        assert holders[path]["blocks"] == 2 * LINKED[path][0], path
    users = {user["path"]: user["entries"] for user in holders["g_parcels.all"]["used_by"]}
    assert users == {"g_parcels.seen[]": 8, "g_sampled[]": 8}
    assert not {"g_first_plan", "g_found", "g_last_posted", "g_arena.cursor"} & set(holders)
    cache = holders["g_cache.newest"]
    assert cache["retained_bytes"] == 0 and cache["shared_with"] == "g_cache.buckets[]"
    assert "shared by g_cache.newest and g_cache.buckets[]" in found["text"]


@ALLOCATORS
def test_an_inferred_type_is_marked_and_makes_no_holder_certain(built, start, scan, allocator):
    found = scan(start(built("gcc"), env=allocator.env))
    counts = {name: (row["blocks"], row["inferred"]) for name, row in found["by_name"].items()}
    declared = {"parcel": 3000, "letter": 1900, "page": 1500, "word": 1100, "event": 1300}
    inferred = {"session": 2300, "timer": 1700, "order": 900, "badge": 700}
    assert {name: counts[name] for name in declared} == {k: (n, False) for k, n in declared.items()}
    assert {name: counts[name] for name in inferred} == {k: (n, True) for k, n in inferred.items()}
    assert not {"plan", "step", "ring"} & set(counts) and found["lost_blocks"] == 0
    guessed = {path for path in LINKED if not found["by_path"][path]["certain"]}
    assert guessed == {"g_office->sessions", "g_office->timers", "g_orders", "g_badges"}


def test_lists_are_folded_without_debug_information_too(build, start, scan):
    found = scan(start(build("typed/linked.c", "gcc", "-g0")))
    note = usable_size(200)
    assert size_of(found["by_path"]["g_parcels"]) == 3000 * (note + usable_size(32))
    assert size_of(found["by_path"]["g_words"]) == 1100 * (note + usable_size(96))
    assert size_of(found["by_path"]["g_events"]) == 1300 * (note + usable_size(112))
    assert found["types"] == [] and not any(each["certain"] for each in found["holders"])


DEPOT = {
    "depot->parcels": (3000, "Parcel"),
    "depot->alarms": (2800, "Alarm"),
    "depot->drivers": (2600, "Driver"),
    "depot->routes": (2400, "Route"),
    "depot->detours": (2200, "Route"),
    "depot->reserves": (2000, "Driver"),
    "depot->shortcuts": (1800, "Route"),
    "depot->invoices": (1600, "Invoice"),
    "depot->spares": (1400, "Route"),
    "depot->drafts": (1200, "Invoice"),
    "depot->visitors": (1000, "Visitor"),
    "depot->receipts": (1500, None),
}


@ALLOCATORS
@pytest.mark.needs("libraries")
def test_a_path_ends_at_the_field_that_has_a_librarys_container(built, start, scan, allocator):
    found = scan(start(built("libraries"), env=allocator.env))
    assert elements(found, DEPOT) == DEPOT
    assert sum(size_of(found["by_path"][path]) for path in DEPOT) > 0.97 * found["in_use_bytes"]
    assert found["by_path"]["depot->routes"]["type"] == "absl::flat_hash_map<long, Route>"
    assert found["by_path"]["depot->visitors"]["type"] == "GHashTable*"
    assert found["by_path"]["depot->parcels"]["used_by"] == [
        {"path": "depot->recent[]", "entries": 8}
    ]


@pytest.mark.needs("libraries")
def test_where_two_types_fit_a_hint_for_the_container_decides(built, start, scan):
    target = start(built("libraries"))
    found = scan(target)
    assert not {"Receipt", "Voucher"} & set(found["by_name"])
    assert [each["field"] for each in found["opaque_fields"]] == ["Depot.receipts[]"]
    found = scan(target, "--type-hint=Depot.receipts[]=Receipt", "--type-hint=nothing[]=Receipt")
    assert elements(found, ["depot->receipts"]) == {"depot->receipts": (1500, "Receipt")}
    assert found["by_name"]["Receipt"]["blocks"] == 1500 and found["opaque_fields"] == []
    [unused] = [each for each in found["notices"] if each["kind"] == "type-hint-unused"]
    assert unused["subject"] == "nothing[]=Receipt"


@pytest.mark.needs("libraries")
def test_a_class_that_only_its_library_describes_is_a_holder(built, start, scan):
    found = scan(start(built("messages")))
    expected = {
        "app->names": (3000, "std::string"),
        "app->audit": (5000, "google::protobuf::Value"),
        "g_rejected": (2000, "google::protobuf::Value"),
    }
    assert elements(found, expected) == expected
    assert sum(size_of(found["by_path"][path]) for path in expected) > 0.95 * found["in_use_bytes"]


@pytest.mark.parametrize(
    "debug, names",
    [("-g", ["namesakes.c: cache", "namesakes_other.c: cache"]), ("-g0", ["cache", "cache #2"])],
)
def test_two_statics_of_one_name_are_two_holders(build, start, scan, debug, names):
    found = scan(start(build("typed/namesakes.c", "gcc", SOURCES / "namesakes_other.c", debug)))
    assert {name: found["by_path"][name]["blocks"] for name in names} == dict(
        zip(names, [301, 201])
    )


def test_a_watch_types_blocks_by_the_line_that_makes_them(built, start, spy, scan):
    target = start(built("readings"))
    assert "reading" not in scan(target)["by_name"]
    report = spy(target, "-d", 2).report()
    [finding] = report["findings"]
    assert finding["holder"] == "g_log.newest"
    assert finding["line"] == line_of("typed/readings.c", "malloc(sizeof *entry)")
    found = report["processes"][0]["scan"]
    types = {row["name"]: row for row in found["types"]}
    assert types["reading"]["inferred"] and "setting" not in types
    assert types["reading"]["blocks"] == pytest.approx(types["entry"]["blocks"], abs=50)


def test_a_pool_grows_for_the_line_that_takes_from_it(built, start, spy):
    [finding] = spy(start(built("readings"), "pool"), "-d", 3).report()["findings"]
    assert (finding["holder"], finding["function"]) == ("g_pool", "remark")


def test_blocks_that_point_to_each_other_by_their_headers_are_walked(built, start, scan):
    found = scan(start(built("ring")))
    assert found["by_path"]["g_window"]["blocks"] == 2
    assert [found["by_name"][name]["blocks"] for name in ("window", "screen")] == [1, 1]


def test_a_lost_cycle_of_rc_is_named_by_its_fields(built, start, spy, scan):
    target = start(built("teams"))
    report = spy(target, "-d", 2).report()
    fields = ["teams::Member.team", "teams::Team.members"]
    assert [finding.get("cycle") for finding in report["findings"]] == [fields]
    assert report["processes"][0]["scan"]["lost_cycles"] == [{"fields": fields}]


def test_a_task_of_async_rust_goes_by_its_function(built, start, scan):
    found = scan(start(built("tasks")))
    waiting, reading = found["holders"][:2]
    assert (waiting["path"], waiting["entries"]) == ("task tasks::wait_for_ever", 500)
    assert (reading["path"], reading["entries"]) == ("task tasks::read_slowly: backlog", 1000)
    assert size_of(waiting) + size_of(reading) > 0.98 * found["in_use_bytes"]


def test_an_exception_that_is_raised_again_holds_its_tracebacks(keep, spy):
    target = keep(Program(PYTHON, ROOT / "tests" / "targets" / "python" / "remembered_failure.py"))
    report = spy(target, "-d", 4).report()
    [finding] = report["findings"]
    assert finding["holder"] == "__main__.resolver.failure"
    holder = report["processes"][0]["scan"]["holders"][0]
    assert (holder["path"], holder["element_type"]) == (finding["holder"], "traceback")
