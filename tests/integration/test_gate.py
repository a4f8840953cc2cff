"""Suppressions, diff and merge."""

import json
import os
import subprocess

import pytest

from support import made_up
from support.processes import FIXED_ADDRESSES, HEAPSPY, TARGETS, Child, heapspy, wait_until
from support.reports import total

RULES = """# Known, and accepted.
leak:^drop_point*r$
leak:never_there

{
   cycle
   Memcheck:Leak
   match-leak-kinds: definite,indirect
   fun:_Znwm
   ...
   fun:make_cy?le
}
{
   not for leaks
   Memcheck:Param
   write(buf)
   fun:write
}
"""


@pytest.fixture
def run_json(validate):
    def run(*arguments):
        result = heapspy(*arguments, "--format", "json", "--fail-on-leak")
        assert result.returncode in (0, 1), result.stderr
        report = json.loads(result.stdout)
        validate({**report, "processes": report["processes"][:5]})
        return result.returncode, report

    return run


def test_rules_hide_what_they_match_and_say_so(saved, run_json, tmp_path):
    rules = tmp_path / "rules"
    rules.write_text(RULES)
    status, report = run_json("report", saved, "--suppressions", rules)
    assert status == 1 and [each["function"] for each in report["findings"]] == ["keep_history"]
    assert [
        (each["rule"], each["line"], each["live_bytes"]) for each in report["suppressions"]
    ] == [
        ("leak:^drop_point*r$", 2, total(report, "drop_pointer", "live_bytes")),
        ("leak:never_there", 3, 0),
        ("cycle", 5, total(report, "make_cycle", "live_bytes")),
    ]
    text = heapspy("report", saved, "--suppressions", rules).stdout
    assert "by cycle (" in text and "matched nothing\n  leak:never_there" in text

    rules.write_text(RULES + "leak:stl_list.h\nleak:keep_history\n")
    assert run_json("report", saved, "--suppressions", rules)[0] == 0


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", " \t\r\n\r\n").encode(),
        lambda text: text.replace("\n", "\r").replace(":", ": ").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("   ", "\u00a0").rstrip().encode(),
    ],
    ids=["windows", "old mac", "utf-16", "from a web page"],
)
def test_rules_as_people_save_them(saved, run_json, save, tmp_path):
    (tmp_path / "rules").write_bytes(save(RULES))
    _, report = run_json("report", saved, "--suppressions", tmp_path / "rules")
    assert [each["function"] for each in report["findings"]] == ["keep_history"]


@pytest.mark.parametrize(
    "text, words",
    [
        ("leak:a\nrace:b\n", "line 2: expected leak:PATTERN"),
        ("leak:\n", "line 1: expected leak:PATTERN"),
        ("{\nname\nMemcheck:Leak\nfun:malloc\n", "starts on line 1 has no closing }"),
        ("{\nname\nMemcheck:Leak\nfunc:malloc\n}", "line 4: expected fun:"),
        ("{\nname\nMemcheck:Leak\nmatch-leak-kinds: most\n}", "line 4: 'most' is not one of"),
        ("leak:a\n" * 10001, "limit is 10000 rules"),
        ("#" * (17 << 20), "limit of 16.0 MiB"),
    ],
    ids=range(7),
)
def test_a_damaged_rule_is_refused_before_attaching(text, words, tmp_path):
    (tmp_path / "bad.supp").write_text(text)
    result = heapspy("--pid", 2**22 + 1, "--suppressions", tmp_path / "bad.supp")
    assert result.returncode == 2 and "bad.supp" in result.stderr and words in result.stderr


def test_diff_fails_only_on_what_is_new_or_worse(start, build, record, run_json, tmp_path):
    def save(name, program, *commands):
        # One heap is at a low address. At some of those, other numbers look like pointers.
        target = start(program, prefix=FIXED_ADDRESSES)
        return made_up.save(tmp_path / name, record(target, *commands))

    old = save("old", "holdings", "pointers 300", "cycles 300", "records 300")
    rebuilt = build("holdings.cpp", "g++", "-std=c++20", "-no-pie", "-falign-functions=64")
    status, same = run_json("diff", old, save("same", rebuilt, "cycles 300", "pointers 300"))
    assert status == 0 and [each["change"] for each in same["findings"]] == ["same", "same"]
    assert [each["function"] for each in same["comparison"]["unknown"]] == ["lose_records"]

    new = save("new", rebuilt, "pointers 900", "cycles 100", "lost-objects 100")
    status, changed = run_json("diff", old, new)
    assert status == 1 and [(each["function"], each["change"]) for each in changed["findings"]] == [
        ("lose_objects", "new"),
        ("lose_pointers", "worse"),
        ("new_node", "better"),
    ]
    assert heapspy("diff", old, new).stdout.startswith(
        "Findings: 1 new, 1 worse, 0 the same, 1 better, 0 fixed, 1 unknown."
    )


def test_diff_needs_evidence_of_a_fix(tmp_path):
    def save(name, *command):
        heapspy("run", "--exact", "--json", tmp_path / name, "--", *command).check_returncode()
        return tmp_path / name

    def outcome(new):
        result = heapspy("diff", old, new, "--fail-on", "lost", "--format", "json")
        comparison = json.loads(result.stdout)["comparison"]
        return result.returncode, len(comparison["fixed"]), len(comparison["unknown"])

    old = save("old", TARGETS / "checked", "leak")
    assert outcome(save("fixed", TARGETS / "checked", "clean")) == (0, 1, 0)
    assert outcome(save("not run", TARGETS / "checked")) == (0, 0, 1)
    assert outcome(save("other", "true")) == (3, 0, 1)


def test_scans_compare_and_merge_by_what_is_lost(start, record, tmp_path):
    def scan(name):
        heapspy("scan", "--pid", target.pid, "--json", tmp_path / name).check_returncode()
        return tmp_path / name

    def status(*words):
        return heapspy(*words, "--fail-on-leak").returncode

    target = start("holdings")
    before = scan("before")
    watch = made_up.save(tmp_path / "watch", record(target, "pointers 300"))
    after = scan("after")
    assert [status("diff", *pair) for pair in [(before, after), (after, after)]] == [1, 0]
    assert status("diff", before, after, "--min-bytes", "1MiB") == 0
    assert "Lost memory went from 0 B" in heapspy("diff", before, after).stdout
    idle = made_up.save(tmp_path / "idle", record(target))
    for newer in (idle, after):
        result = heapspy("diff", watch, newer, "--fail-on-leak")
        assert result.returncode == 3 and "0 fixed, 1 unknown" in result.stdout
    healthy = made_up.save(tmp_path / "healthy", record(start("holdings")))
    merged = heapspy("merge", after, healthy, "--fail-on-leak")
    assert merged.returncode == 1 and "suppressed" not in merged.stdout


@pytest.mark.needs("runtimes")
def test_a_scan_that_could_check_nothing_does_not_pass(keep):
    # Go has an allocator of its own. The program waits for its input.
    target = keep(Child(["gofmt"], stdin=subprocess.PIPE))
    wait_until(lambda: len(os.listdir(f"/proc/{target.pid}/task")) > 1, "its runtime has started")
    result = heapspy("scan", "--pid", target.pid, "--fail-on-leak", "--json", "-")
    assert result.returncode == 3 and "was not scanned in full" in result.stderr
    assert "no-heap-walker" in [notice["kind"] for notice in json.loads(result.stdout)["notices"]]


def test_headlines_leave_out_what_is_suppressed(saved, tmp_path):
    def headline(rules):
        (tmp_path / "rules").write_text(rules)
        text = heapspy("report", saved, "--suppressions", tmp_path / "rules").stdout
        return " ".join(text.split("Resident")[0].split("\n")[1:])

    partly = headline(RULES)
    assert partly.startswith("Growth:") and "which is suppressed" in partly
    wholly = headline("leak:behave\n")
    assert wholly.startswith("No other leak was seen.") and "which is suppressed" in wholly


def test_valgrinds_rules_match_without_the_c_librarys_debug_file(run_json, tmp_path):
    def in_libc(name):
        return {**({"function": name} if name else {}), "module": "/lib/libc.so.6", "offset": 1}

    thread = made_up.site(["play_tone", "main"], 100)
    thread["stack"][:1] = map(in_libc, ["calloc", "_dl_allocate_tls", "pthread_create"])
    thread["stack"][-1] = in_libc(None)
    other = made_up.site(["play_other", "main"], 100)
    names = "calloc calloc allocate_dtv _dl_allocate_tls allocate_stack pthread_create@@GLIBC_2.34"
    frames = "".join(f"fun:{name}\n" for name in [*names.split(), "play_tone", "start_thread"])
    (tmp_path / "rules").write_text(f"{{\nr\nMemcheck:Leak\nmatch-leak-kinds: possible\n{frames}}}")
    saved = made_up.save(tmp_path / "in", made_up.report([thread, other]))
    _, report = run_json("report", saved, "--suppressions", tmp_path / "rules")
    assert [each["function"] for each in report["findings"]] == ["play_other"]


def test_running_out_of_memory_names_the_file(tmp_path):
    sites = [made_up.site([f"function_{n}_" + "x" * 4000], 100) for n in range(12000)]
    large = made_up.save(tmp_path / "large.json", made_up.report(sites))
    command = ["prlimit", f"--data={40 << 20}", HEAPSPY, "report", large]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "large.json" in result.stderr and "memory" in result.stderr


def test_diff_follows_lines_that_move(run_json, tmp_path):
    def at_lines(name, *lines):
        sites = [made_up.site(["handle", "main"], live, verdict) for _, live, verdict in lines]
        for site, (line, _, _) in zip(sites, lines):
            site["stack"][1]["line"] = line
        return made_up.save(tmp_path / name, made_up.report(sites))

    old = at_lines("old", (10, 9000, "lost"), (20, 500, "steady"))
    assert run_json("diff", old, at_lines("new", (15, 9000, "lost"), (25, 500, "steady")))[0] == 0
    assert run_json("diff", old, at_lines("new", (15, 9000, "lost"), (25, 500, "lost")))[0] == 1
    assert (
        run_json(
            "diff", old, at_lines("new", (12, 70, "lost"), (15, 9000, "lost"), (25, 500, "steady"))
        )[1]["findings"][0]["live_bytes"]
        == 70
    )


def test_merge_adds_up_and_counts_processes(start, record, run_json, tmp_path):
    both = made_up.save(tmp_path / "both", record(start("holdings"), "pointers 100", "cycles 10"))
    one = made_up.save(tmp_path / "one", record(start("holdings"), "pointers 50"))
    _, merged = run_json("merge", *[both] * 400, *[one] * 600)
    assert len(merged["processes"]) == 1000 and len(merged["sites"]) == 3
    assert total(merged, "lose_pointers", "live_blocks") == 400 * 100 + 600 * 50
    assert [(each["function"], each["processes"]) for each in merged["findings"]] == [
        ("lose_pointers", 1000),
        ("new_node", 400),
    ]
    again = made_up.save(tmp_path / "merged", merged)
    assert "In 401 of 1001 processes" in heapspy("merge", again, both).stdout


def test_many_stacks_under_one_caller_are_one_finding(run_json, tmp_path):
    sites = [
        made_up.site([f"part_{n}", *["recurse"] * (n % 5), "new_session", "serve", "main"], 100)
        for n in range(68)
    ]
    sites += [made_up.site([name, "serve", "main"], 5000) for name in ("other_bug", "third_bug")]
    _, report = run_json("merge", made_up.save(tmp_path / "in", made_up.report(sites)))
    assert [(each["function"], len(each["sites"])) for each in report["findings"]] == [
        ("new_session", 68),
        ("other_bug", 1),
        ("third_bug", 1),
    ]
