"""The line that drops a block. tests/targets/droppers.cpp marks each right answer."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from support import inspection
from support.allocators import GLIBC, OTHERS
from support.processes import (
    BUILD,
    HEAPSPY,
    ROOT,
    TARGETS,
    Child,
    Program,
    heapspy,
    open_to_anyone,
    wait_until,
)
from support.reports import line_of

pytestmark = [pytest.mark.x86, pytest.mark.jumps]

PERF_EVENT_OPEN = 298
SOURCE = open_to_anyone(ROOT / "tests" / "targets") / "droppers.cpp"
COMMANDS = {
    compiler: [compiler, "-std=c++20", "-O2", "-pthread", SOURCE] for compiler in ("g++", "clang++")
}


@dataclass(frozen=True)
class Answer:
    how: str
    by: str | None = None
    field: str | None = None
    options: tuple = ()


ANSWERS = {
    "early_return": Answer("exit", "branch"),
    "inner_error": Answer("exit", "branch"),
    "in_callee": Answer("exit", "branch"),
    "missing_put": Answer("exit", "branch"),
    "not_erased": Answer("exit", "branch"),
    "skipped_arm": Answer("exit", "branch"),
    "logged_first": Answer("exit", "branch"),
    "not_stored": Answer("exit", "branch"),
    "refused": Answer("exit", "branch"),
    "only_logged": Answer("exit", "last-use"),
    "replaced": Answer("exit", "overwrite"),
    "thrown": Answer("exit", "throw"),
    "jumped": Answer("exit", "throw"),
    "overwritten": Answer("exit", "overwrite"),
    "destructor": Answer("owner-freed", field="Encoder.window_"),
    "field": Answer("owner-freed", field="Reply.body.bytes"),
    "behind_wrapper": Answer("owner-freed", field="Options.path"),
    "extra_get": Answer("reference", field="Page.users", options=("--refcount", "Page.users")),
    "shared": Answer("reference", field="Job.use_count", options=("--refcount", "Job.use_count")),
}
UNKNOWABLE = [
    "cleared",
    "parent_pointer",
    "never_freed",
    "echoed",
    "leftover",
    "other_field",
    "extra_get",
]
BUILDS = [("g++", 1), ("clang++", 3)]


def is_named(report):
    return any("dropped" in finding for finding in report["findings"])


def was_searched(report):
    return any("drop_search" in site for site in report["sites"])


def watch_until(condition, pid, path, *options, prefix=()):
    """The last report of a watch that is ended once a report so far meets the condition."""
    command = [*prefix, HEAPSPY, "--pid", pid, "--json", path, "--snapshot-every", "1s", *options]
    with Child(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as spy:
        seen = [0]

        def is_met():
            assert spy.is_running()
            if not path.exists() or path.stat().st_mtime_ns == seen[0]:
                return False
            seen[0] = path.stat().st_mtime_ns
            return condition(json.loads(path.read_text()))

        wait_until(is_met, f"{path.name} has its answer", 120)
        spy.signal(signal.SIGINT)
        assert spy.wait() == 0
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def watched(built, tmp_path_factory):
    """Each case's watch, as a future. They mostly wait, so several run side by side."""
    folder = tmp_path_factory.mktemp("drops")
    programs = {compiler: built(compiler) for compiler in COMMANDS}

    def watch(case, compiler, threads, condition, options):
        path = folder / f"{case}-{compiler}-{condition.__name__}.json"
        with Program(programs[compiler], case, threads) as target:
            record = ["--record", path.with_suffix(".rec")]
            return watch_until(condition, target.pid, path, *record, *options), path

    with ThreadPoolExecutor(5) as pool:
        runs = [(case, is_named, answer.options) for case, answer in ANSWERS.items()]
        runs += [(case, was_searched, ()) for case in UNKNOWABLE]
        futures = {
            (case, compiler, condition): pool.submit(
                watch, case, compiler, threads, condition, options
            )
            for case, condition, options in runs
            for compiler, threads in BUILDS
        }
    return lambda case, compiler="g++", condition=is_named: futures[
        case, compiler, condition
    ].result()


def marked_line(case):
    return line_of("droppers.cpp", f"// drops: {case}")


def check_answer(finding, case):
    dropped, answer = finding["dropped"], ANSWERS[case]
    assert (dropped["how"], dropped.get("by"), dropped.get("field")) == (
        answer.how,
        answer.by,
        answer.field,
    )
    # A branch may go by the line of its `if`, which is one or two above the `return`.
    above = marked_line(case) - dropped["line"]
    source = SOURCE.read_text().splitlines()[dropped["line"] - 1].strip()
    assert above == 0 or (answer.by == "branch" and above in (1, 2) and source.startswith("if ("))
    assert dropped["file"].endswith("droppers.cpp") and 0.5 <= dropped["share"] <= 1
    assert dropped["stack"][0]["line"] == dropped["line"]


@pytest.mark.parametrize("compiler", COMMANDS)
@pytest.mark.parametrize("case", ANSWERS)
def test_the_line_is_named(watched, validate, case, compiler):
    report, _ = watched(case, compiler)
    validate(report)
    check_answer(report["findings"][0], case)
    assert report["processes"][0]["restored"]


@pytest.mark.parametrize("compiler", COMMANDS)
@pytest.mark.parametrize("case", UNKNOWABLE)
def test_no_line_is_better_than_a_wrong_one(watched, case, compiler):
    report, path = watched(case, compiler, was_searched)
    assert report["findings"] and not any("dropped" in site for site in report["sites"])
    assert "No line was found that drops them" in heapspy("report", path).stdout


def test_a_count_is_shown_and_the_option_for_it_is_offered(watched):
    _, path = watched("extra_get", "g++", was_searched)
    words = " ".join(heapspy("report", path).stdout.split())
    assert "have users == 1 and is_dirty == 1, and freed ones do not" in words
    assert "Next: Watch again with --refcount Page.users to see" in words


def test_the_text_has_both_places_and_what_to_do(watched):
    _, path = watched("destructor")
    words = " ".join(heapspy("report", path).stdout.split())
    assert "made at Encoder::Encoder at droppers.cpp" in words
    assert f"dropped at Encoder::~Encoder at droppers.cpp:{marked_line('destructor')}" in words
    assert "~Encoder() override { delete[] table_; }" in words
    assert "Encoder.window_ was not freed when Encoder::~Encoder freed its owner" in words
    assert "Next: Free Encoder.window_ before its owner is freed" in words


def test_a_callee_that_declines_a_block_is_shown_with_its_caller(watched):
    words = " ".join(heapspy("report", watched("refused")[1]).stdout.split())
    assert "called from refused at droppers.cpp" in words
    assert "called from" not in heapspy("report", watched("early_return")[1]).stdout


def test_sarif_points_at_the_drop_and_knows_the_result_by_the_allocation(watched, tmp_path):
    report, path = watched("in_callee")

    def result_of(saved):
        return json.loads(heapspy("report", saved, "--format", "sarif").stdout)["runs"][0][
            "results"
        ][0]

    result = result_of(path)
    line = result["locations"][0]["physicalLocation"]["region"]["startLine"]
    assert line == report["findings"][0]["dropped"]["line"] != report["findings"][0]["line"]
    without = json.loads(path.read_text())
    for part in without["findings"] + without["sites"]:
        part.pop("dropped", None)
    (tmp_path / "without.json").write_text(json.dumps(without))
    assert (
        result_of(tmp_path / "without.json")["partialFingerprints"] == result["partialFingerprints"]
    )


def test_the_page_has_the_place(watched):
    _, path = watched("field")
    page = heapspy("report", path, "--format", "html").stdout
    assert f"discard_reply at droppers.cpp:{marked_line('field')}" in page


@pytest.mark.parametrize("case", ["early_return", "destructor", "extra_get"])
def test_a_recording_and_a_merge_keep_it(watched, case):
    _, path = watched(case)
    _, other = watched("never_freed", "g++", was_searched)
    replayed = json.loads(heapspy("report", path.with_suffix(".rec"), "--json", "-").stdout)
    check_answer(replayed["findings"][0], case)
    merged = json.loads(heapspy("merge", other, path, path, "--json", "-").stdout)
    [finding] = [each for each in merged["findings"] if "dropped" in each]
    check_answer(finding, case)


def test_the_demo_is_answered(start, tmp_path):
    target = start(BUILD / "examples/leaky_service")
    [finding] = watch_until(is_named, target.pid, tmp_path / "demo.json")["findings"]
    source = (ROOT / "examples/leaky_service.cpp").read_text().splitlines()
    assert (
        source[finding["dropped"]["line"] - 1]
        .strip()
        .startswith(("return false;", "if (std::strstr"))
    )


def test_a_path_that_every_block_takes_is_named_if_another_would_free_it(start, tmp_path):
    target = start("droppers", "early_return", 1, 1)
    check_answer(
        watch_until(is_named, target.pid, tmp_path / "all.json")["findings"][0], "early_return"
    )


@pytest.mark.tools
@pytest.mark.parametrize("allocator", [GLIBC, *OTHERS], ids=lambda each: each.label)
def test_an_exact_run_explains_a_single_lost_block(allocator):
    program = ["env", f"LD_PRELOAD={allocator.preload}", TARGETS / "droppers", "field", 0]
    report = json.loads(heapspy("run", "--exact", "--json", "-", "--", *program).stdout)
    [finding] = report["findings"]
    check_answer(finding, "field")
    assert finding["dropped"]["blocks"] == 1


@pytest.mark.parametrize("allocator", [GLIBC, *OTHERS[:2]], ids=lambda each: each.label)
def test_examining_frees_survives_blocks_that_cannot_be_read(start, tmp_path, allocator):
    """The other allocators write to such a block themselves."""
    target = start("droppers", "unreadable", env=allocator.env)
    check_answer(
        watch_until(is_named, target.pid, tmp_path / "report.json")["findings"][0], "field"
    )
    target.ask("check")


def test_without_perf_events_it_says_so_and_still_finds_owners(start, tmp_path):
    prefix = [TARGETS / "sandbox", "deny", PERF_EVENT_OPEN]
    target = start("droppers", "early_return")
    watch_until(was_searched, target.pid, tmp_path / "exit.json", prefix=prefix)
    words = " ".join(heapspy("report", tmp_path / "exit.json").stdout.split())
    assert words.count("Branches were not watched: perf events are not allowed") == 1
    target = start("droppers", "field")
    report = watch_until(is_named, target.pid, tmp_path / "owner.json", prefix=prefix)
    check_answer(report["findings"][0], "field")


def has_perf_events(pid):
    return "anon_inode:[perf_event]" in inspection.descriptors(pid).values()


@pytest.mark.parametrize("case, options", [("healthy", []), ("field", ["--no-drops"])])
@pytest.mark.long
def test_nothing_is_searched_without_a_suspect_or_with_no_drops(start, spy, case, options):
    report = spy(start("droppers", case), "-d", 2.5, *options).report()
    assert bool(report["findings"]) == bool(options) and not was_searched(report)


def debug(target, watchpoints):
    """Has gdb watch the target's count of steps change, and says whether it has."""
    words = ["*(long*)&'(anonymous namespace)::steps'", "*(char*)&one_in", "threads", "step"]
    commands = [f"watch -l {word}" for word in words[:watchpoints]] + ["continue", "detach"]
    arguments = [word for command in commands for word in ("-ex", command)]
    result = subprocess.run(
        ["gdb", "-q", "-batch", "-nx", "-p", str(target.pid), *arguments],
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    return "Hardware watchpoint 1" in result.stdout and "New value" in result.stdout


@pytest.mark.tools
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.long
def test_gdb_can_watch_meanwhile(start, spy, ending):
    target = start("droppers", "cleared", 2)
    before = inspection.code(target.pid)
    watch = spy(target, "--max-overhead", 50, "--scan", "never")
    wait_until(lambda: has_perf_events(watch.pid), "the search has begun")
    assert debug(target, 1)
    watch.signal(ending)
    watch.wait()
    assert heapspy("clean", "--pid", target.pid).returncode == 0
    assert inspection.code(target.pid) == before
    # No breakpoint of heapspy's is left in the way.
    assert debug(target, 4)
    target.ask("check")


@pytest.mark.tools
def test_the_search_ends_where_gdb_has_had_every_register(start, tmp_path):
    target = start("droppers", "field")
    assert debug(target, 4)
    check_answer(
        watch_until(is_named, target.pid, tmp_path / "report.json")["findings"][0], "field"
    )


@pytest.mark.parametrize(
    "options, status, words",
    [
        (["Paeg.users"], 3, "cannot follow Paeg.users: no debug file defines Paeg"),
        (["Page.text"], 3, "Page has no integer called text"),
        (["Page."], 2, "--refcount wants TYPE.FIELD, gobject, or two functions"),
        (["Page.users", "--no-drops"], 2, "is part of the search that --no-drops turns off"),
        (["Page.users", "--refcount", "Job.use_count"], 2, "can follow only one TYPE.FIELD"),
    ],
)
def test_a_count_that_cannot_be_followed_is_refused(start, options, status, words):
    target = start("droppers", "healthy")
    result = heapspy("--pid", target.pid, "-d", 1, "--refcount", *options)
    assert result.returncode == status and words in result.stderr
    assert not inspection.stub_mappings(target.pid)
