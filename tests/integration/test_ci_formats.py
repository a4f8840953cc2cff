"""JUnit, SARIF and GitHub's commands say what the gate says, and the text shows all that fails."""

import json
import re
import shutil
import subprocess
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from support import made_up
from support.ci_formats import read_github, read_junit, read_sarif, values_of
from support.processes import DEADLINE, ROOT, TARGETS, heapspy

pytestmark = [pytest.mark.tools, pytest.mark.needs("readers")]

SAMPLES = ROOT / "tests" / "samples"
LONG_NAME = "suites/" + "a-long-way-down/" * 20 + "the-test"
LOST = ["--fail-on", "lost"]
SOURCE = """#include <stdlib.h>
void* volatile kept;
void lose(void) {
  kept = malloc(40);
  kept = 0;
}
int main(void) {
  lose();
  volatile char wipe[4096] = {0};
  return wipe[0];
}
"""


def in_each_format(*words, **how):
    """What each format makes of one command. They must all give the same status."""
    junit, sarif, github = results = [
        heapspy(words[0], "--format", form, *words[1:], **how)
        for form in ("junit", "sarif", "github")
    ]
    [status] = {result.returncode for result in results}
    run = read_sarif(sarif.stdout)
    *annotations, closing = read_github(github.stdout)
    assert [each.level for each in annotations] == [each["level"] for each in run["results"]]
    cases = read_junit(junit.stdout)
    return SimpleNamespace(
        status=status,
        cases=cases,
        verdicts={name: [part.tag for part in case] for name, case in cases.items()},
        run=run,
        results=[(each["ruleId"], each["level"]) for each in run["results"]],
        is_successful=run["invocations"][0]["executionSuccessful"],
        annotations=annotations,
        headline=closing.message,
    )


def place_of(result):
    place = result["locations"][0]["physicalLocation"]
    return unquote(place["artifactLocation"]["uri"]), place.get("region", {}).get("startLine")


def save_made_up(path, sites, command="app"):
    report = made_up.report(sites, command)
    scan = {"lost_bytes": 0, "lost_blocks": 0, "in_use_bytes": 1, "allocator_free_bytes": 0}
    report["processes"][0]["scan"] = scan
    return made_up.save(path, report)


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """A project whose saved run has two leaking tests and two clean ones."""
    root = tmp_path_factory.mktemp("suite")
    (root / "build").mkdir()
    shutil.copy(TARGETS / "checked", root / "build")
    tests = [f"leak {root}/{LONG_NAME}", "clean", "leak leak 'two words'", "clean"]
    script = "".join(f"{root}/build/checked {test}; " for test in tests) + ":"
    options = ["--exact", "--follow-children", "--only", "build/*", "--json", "run.json"]
    heapspy("run", *options, "--", "sh", "-c", script, cwd=root).check_returncode()
    return root


def test_each_process_is_a_test_case_and_the_leaking_ones_fail(suite):
    seen = in_each_format("report", "run.json", *LOST, cwd=suite)
    first, second = f"build/checked leak {LONG_NAME}", "build/checked leak leak 'two words'"
    assert seen.status == 1 and seen.is_successful and seen.results == [("lost", "error")]
    assert seen.verdicts == {
        first: ["failure"],
        "build/checked clean": [],
        second: ["failure"],
        "build/checked clean #2": [],
    }
    assert "40 B in 1 block" in seen.cases[first][0].get("message")
    assert "80 B in 2 blocks" in seen.cases[second][0].get("message")
    for message in (seen.annotations[0].message, seen.run["results"][0]["message"]["text"]):
        assert "120 B in 3 blocks" in message and f"In {first}\nIn {second}" in message


@pytest.mark.parametrize("action", ["report", "merge"])
def test_the_text_has_the_whole_command_of_each_failing_process(suite, action):
    result = heapspy(action, "run.json", *LOST, "--top", 0, cwd=suite)
    commands = re.findall(r"^ {6}(/.*) \(pid \d+\)", result.stdout, re.MULTILINE)
    assert result.returncode == 1 and commands == [
        f"{suite}/build/checked leak {suite}/{LONG_NAME}",
        f"{suite}/build/checked leak leak 'two words'",
    ]


def test_the_text_cuts_only_findings_that_pass(tmp_path):
    sites = [made_up.site([f"grow_{number}", "main"], 9000) for number in range(7)]
    sites += [made_up.site([f"lose_{number}", "main"], 100, "lost") for number in range(30)]
    text = heapspy(
        "report", save_made_up(tmp_path / "many", sites, f"app {LONG_NAME}"), *LOST
    ).stdout
    assert len(re.findall(r"^#\d+  lost .* lose_\d+ ", text, re.MULTILINE)) == 30
    assert (
        text.count(f"Fails the gate in app {LONG_NAME} (pid 1)") == 30
        and "and 2 more findings" in text
    )


def test_what_passes_the_gate_is_no_failure(suite):
    small = in_each_format("report", "run.json", *LOST, "--min-bytes", "1k", cwd=suite)
    assert small.status == 0 and small.results == [("lost", "warning")]
    assert list(small.verdicts.values()) == [["system-out"], [], ["system-out"], []]

    (suite / "rules").write_text("leak:parse_header\n")
    hidden = in_each_format("report", "run.json", *LOST, "--suppressions", "rules", cwd=suite)
    assert hidden.status == 0 and hidden.results == [] and not any(hidden.verdicts.values())
    assert "suppressed" in hidden.headline


def test_only_the_process_that_has_lost_blocks_fails_by_them(tmp_path):
    sites = [made_up.site(["make", "main"], 500, verdict) for verdict in ("lost", "growing")]
    report = json.loads(save_made_up(tmp_path / "both", sites).read_text())
    report["processes"].append({**report["processes"][0], "pid": 2, "command": ["other"]})
    report["sites"][1]["pid"] = 2
    report["findings"] = [{**report["findings"][0], "sites": [0, 1]}]
    seen = in_each_format("report", made_up.save(tmp_path / "both", report), *LOST)
    assert seen.status == 1 and seen.verdicts == {"app": ["failure"], "other": []}


def test_growth_names_its_holder(tmp_path):
    site = made_up.site(["remember", "main"], 500, holder="cache->entries")
    seen = in_each_format("report", save_made_up(tmp_path / "held", [site]), "--fail-on-leak")
    assert seen.status == 1 and seen.results == [("growing", "error")]
    assert seen.cases["app"][0].get("message").endswith("held by cache->entries")


def test_losses_without_stacks_name_every_process(tmp_path):
    script = f"for n in 1 2 3 4 5 6 7; do {TARGETS}/checked leak {LONG_NAME}-$n; done"
    options = ["--sample-interval", "64GiB", "--follow-children", "--only", "checked", *LOST]
    text = heapspy("run", *options, "--json", tmp_path / "run", "--", "sh", "-c", script).stdout
    assert sorted(re.findall(f"Fails the gate in .*{LONG_NAME}-(.)", text)) == list("1234567")
    seen = in_each_format("report", tmp_path / "run", *LOST, cwd=TARGETS)
    assert seen.status == 1 and seen.results == [("lost-without-stack", "error")] * 7
    assert list(seen.verdicts.values()) == [["failure"]] * 7
    assert place_of(seen.run["results"][0]) == ("checked", None)


def test_what_was_not_checked_is_no_pass(suite, tmp_path):
    report = json.loads((suite / "run.json").read_text())
    del report["processes"][1]["scan"]
    report["notices"] = [
        {"kind": "process-not-watched", "message": f"Process {pid} was not checked."}
        for pid in (7, 8)
    ]
    path = made_up.save(tmp_path / "gaps", report)
    seen = in_each_format("report", path, *LOST, "--min-bytes", "1k", cwd=suite)
    assert seen.status == 3 and not seen.is_successful
    assert seen.results == [("unchecked", "error")] * 3 + [("lost", "warning")]
    assert [name for name, parts in seen.verdicts.items() if "error" in parts] == [
        "build/checked clean",
        "Not checked",
        "Not checked #2",
    ]
    # GitHub would not read the leak from an unsuccessful run.
    assert in_each_format("report", path, *LOST, cwd=suite).is_successful


def test_a_run_that_watches_nothing_or_fails_says_so():
    nothing = in_each_format("run", *LOST, "--only", "no-such-program", "--", "true")
    assert nothing.status == 3 and nothing.verdicts == {"Not checked": ["error"]}
    failed = in_each_format("run", "--exact", *LOST, "--", "false")
    assert failed.status == 1 and failed.verdicts == {"false": [], "Program failed": ["error"]}


def test_a_diff_fails_on_what_is_new_or_worse(tmp_path):
    def save(name, **sizes):
        sites = [made_up.site([each, "main"], size, "lost") for each, size in sizes.items()]
        return save_made_up(tmp_path / name, sites)

    old = save("old", same=1000, worse=1000, reduced=9000, vanished=1000)
    new = save("new", same=1000, worse=9000, reduced=1000, brand_new=1000)
    seen = in_each_format("diff", old, new, *LOST)
    assert seen.status == 1 and {
        values_of("fullyQualifiedName", each)[0]: (each["baselineState"], each["level"])
        for each in seen.run["results"]
    } == {
        "brand_new": ("new", "error"),
        "worse": ("updated", "error"),
        "same": ("unchanged", "warning"),
        "reduced": ("updated", "warning"),
    }
    assert in_each_format("diff", new, new, *LOST).verdicts == {"app": ["system-out"]}


def test_old_files_and_the_bugs_that_no_gate_counts():
    free = in_each_format("report", SAMPLES / "report-1.json")
    rules = {"lost", "double-free", "missing-put"}
    assert free.status == 0 and {(rule, "error") for rule in rules} <= set(free.results)
    [twice] = [each for each in free.run["results"] if each["ruleId"] == "double-free"]
    assert len(twice["stacks"]) == 3
    gated = in_each_format("report", SAMPLES / "report-1.json", *LOST)
    assert {("double-free", "warning"), ("missing-put", "warning")} <= set(gated.results)
    assert ("lost", "error") in in_each_format("report", SAMPLES / "recording-1.rec").results


@pytest.mark.parametrize("flags", [[], ["-ffile-prefix-map={build}=."]], ids=["plain", "mapped"])
def test_paths_are_relative_and_fingerprints_outlast_edits(tmp_path, flags):
    def check(name, source):
        real, link = tmp_path / name, tmp_path / f"link to {name}"
        (real / "my src").mkdir(parents=True)
        (real / "build").mkdir()
        link.symlink_to(real)
        (real / "my src/a,b:c.c").write_text(source)
        subprocess.run(
            ["gcc", "-g", "../my src/a,b:c.c", "-o", "test"]
            + [flag.format(build=link / "build") for flag in flags],
            cwd=link / "build",
            env={"PATH": "/usr/bin", "PWD": str(link / "build")},
            check=True,
            timeout=DEADLINE,
        )
        return in_each_format("run", "--exact", *LOST, "--", "build/test", cwd=real)

    before, after = check("one", SOURCE), check("other", "\n\n" + SOURCE.replace("(40)", "(80)"))
    [old], [new] = before.run["results"], after.run["results"]
    assert (place_of(old), place_of(new)) == (("my src/a,b:c.c", 4), ("my src/a,b:c.c", 6))
    assert old["partialFingerprints"] == new["partialFingerprints"]
    assert before.annotations[0].properties["file"] == "my src/a,b:c.c"
    assert "> lose at my src/a,b:c.c:4" in before.cases["build/test"][0].text


def test_the_annotation_is_on_the_projects_own_line(tmp_path):
    site = made_up.site(["in_dependency", "own_call", "main"], 100, "lost")
    site["stack"][2]["file"] = f"{tmp_path}/build/../own.c"
    path = save_made_up(tmp_path / "report", [site])
    [inside] = in_each_format("report", path, cwd=tmp_path).run["results"]
    assert place_of(inside) == ("own.c", len("own_call"))
    [outside] = in_each_format("report", path, cwd=ROOT).run["results"]
    assert place_of(outside) == ("file:///src/app.c", len("in_dependency"))


def test_text_from_the_target_stays_text(tmp_path):
    nasty = "]]> &lt; %0A\r\n::error::x ##[error] {0} [a](1) \x01\uffff"
    names = [nasty, "operator new[](unsigned long)", *made_up.HOSTILE_NAMES]
    sites = [made_up.site([name, "main"], 100, "lost") for name in names]
    for site in sites:
        site["stack"][1]["file"] = f"{tmp_path}/{nasty}"
    seen = in_each_format("report", save_made_up(tmp_path / "nasty", sites, nasty), cwd=tmp_path)
    shown = r"]]> &lt; %0A\x0d\x0a::error::x ##[error] {0} [a](1) \x01"
    assert list(seen.cases) == [shown + r"\xef\xbf\xbf"] and len(seen.annotations) == len(names)
    assert f"In {shown}" in seen.annotations[0].message
    assert seen.annotations[0].properties["file"].startswith(shown)
    assert place_of(seen.run["results"][0])[0] == nasty
    assert r"{{0}} \[a\](1)" in seen.run["results"][0]["message"]["text"]


def test_invalid_utf8_and_secrets_in_a_command():
    words = [TARGETS / "checked", "leak", "\udcff", "--password=hunter2"]
    seen = in_each_format("run", "--exact", "--", *words, cwd=TARGETS)
    assert list(seen.cases) == ["checked leak \ufffd --password=***"]
    assert "hunter2" not in json.dumps(seen.run) + seen.annotations[0].message


def test_the_programs_output_does_not_spoil_the_report(tmp_path):
    command = ["--exact", *LOST, "--", "sh", "-c", f"printf unended; exec {TARGETS}/checked leak"]
    assert heapspy("run", "--format", "github", *command).stdout.startswith("unended\n::error ")
    result = heapspy("run", "--format", "junit", "-o", tmp_path / "out", *command, cwd=TARGETS)
    assert list(read_junit((tmp_path / "out").read_text())) == ["checked leak"]
    assert result.stdout == "unended" and "> parse_header at" in result.stderr
