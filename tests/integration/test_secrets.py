"""Credentials in a command line or a source line, and source that not everyone may read."""

import gzip
import json
import os
import shutil
import struct
import subprocess
import urllib.request

import pytest

from support.cores import gcore
from support.network import Collector
from support.processes import DEADLINE, HEAPSPY, ROOT, TARGETS, heapspy
from support.terminal import Terminal

SECRET = "hunter2"
ARGUMENTS = [f"--password={SECRET}", "--token", SECRET, f"db://me:{SECRET}@host", "--port=80"]
MASKED = ["--password=***", "--token", "***", "db://me:***@host", "--port=80"]
FORMATS = ["text", "json", "html", "folded", "pprof", "speedscope", "massif"]
FORMATS += ["junit", "sarif", "github"]
# The @ lies beyond the width at which the line is cut.
URL = f"postgres://{'u' * 30}:{SECRET * 5}@db"
SOURCE = f"""#include <stdio.h>
#include <string.h>
char* volatile kept;
int main(void) {{
  puts("ready");
  for (char line[64]; fflush(stdout), fgets(line, sizeof line, stdin); puts("ok"))
    for (int i = 0; i < 100; ++i)
      kept = strdup("{URL}");
}}
"""


@pytest.fixture
def compile_in(build):
    def compile_(folder, *flags):
        folder.mkdir(exist_ok=True, parents=True)
        (folder / "app.c").write_text(SOURCE)
        return build(folder / "app.c", "gcc", *flags)

    return compile_


@pytest.fixture
def program(compile_in, public):
    return compile_in(public)


def titled(title):
    """The words that give a program this title in place of its name."""
    return ["bash", "-c", f'exec -a "{title}" "$0"']


def sources(report):
    frames = (frame for site in report["sites"] for frame in site["stack"])
    return {frame["source"] for frame in frames if "source" in frame}


def as_json(*arguments, **options):
    result = heapspy(*arguments, "--json", "-", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_no_output_of_a_watch_has_the_secret(program, start, spy, tmp_path):
    target = start(program, *ARGUMENTS)
    watch = spy(target, "--exact", "--record", tmp_path / "a.rec")
    target.ask("leak")
    report = watch.finish()
    assert report["processes"][0]["command"][1:] == MASKED
    assert sources(report) == {f'kept = strdup("{URL.replace(SECRET * 5, "***")}");'}
    assert SECRET not in json.dumps(report) + "".join(watch.messages)
    assert SECRET.encode() not in (tmp_path / "a.rec").read_bytes()
    assert sources(as_json("report", tmp_path / "a.rec")) == sources(report)


@pytest.mark.parametrize("saved", ["a.json", "a.rec"])
def test_what_was_saved_with_secrets_shows_them_only_if_asked(program, tmp_path, saved):
    options = ["--exact", "--show-contents", "--json", "a.json", "--record", "a.rec"]
    heapspy("run", *options, "--", program, *ARGUMENTS, input="leak\n", cwd=tmp_path)
    whole = as_json("report", saved, "--show-contents", cwd=tmp_path)
    assert whole["processes"][0]["command"][1:] == ARGUMENTS and SECRET in sources(whole).pop()
    assert sources(whole) == sources(json.loads((tmp_path / "a.json").read_text()))
    for command in (["report", saved], ["diff", saved, saved], ["merge", saved, saved]):
        report = as_json(*command, cwd=tmp_path)
        assert report["processes"][0]["command"][1:] == MASKED
        assert SECRET not in sources(report).pop()


@pytest.mark.parametrize("form", FORMATS)
def test_an_older_report_is_masked_in_every_format(tmp_path, form):
    report = json.loads((ROOT / "tests" / "samples" / "report-1.json").read_text())
    report["processes"][0]["command"] = [f"app --token={SECRET}", *ARGUMENTS]
    output = tmp_path / "out"
    result = heapspy("report", "-", "-v", "--format", form, "-o", output, input=json.dumps(report))
    text = gzip.decompress(output.read_bytes()) if form == "pprof" else output.read_bytes()
    assert result.returncode == 0 and text and SECRET.encode() not in text


def test_a_title_is_masked_when_served_and_in_messages(program, start, spy):
    target = start(program, prefix=titled(f"app: db://me:{SECRET}@host --token {SECRET}"))
    watch = spy(target, "--exact", "--serve", 0)
    target.ask("leak")
    [address] = [line.split()[-1] for line in watch.messages if "serving on" in line]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for route in ("/", "/report.json", "/metrics"):
        page = opener.open(address.rstrip("/") + route, timeout=DEADLINE).read().decode()
        assert "--token ***" in page and SECRET not in page, route
    assert "--token ***" in watch.messages[-1] and SECRET not in "".join(watch.messages)


def test_collect_masks_what_a_device_shows(program, start, keep):
    collector = keep(Collector())
    target = start(program, prefix=titled(f"app --token={SECRET}"))
    heapspy("-p", target.pid, "-d", 0.1, "--show-contents", "--record", collector.url)
    assert collector.report()["processes"][0]["command"] == ["app --token=***"]
    assert SECRET not in "".join(collector.messages)


def test_the_live_view_is_masked(program, start, keep, tmp_path):
    terminal = keep(Terminal(tmp_path))
    terminal.type(f"{HEAPSPY} -p {start(program, ARGUMENTS[0]).pid}")
    terminal.await_text("--password=***")
    terminal.press("q")


def test_diff_matches_a_masked_title_with_a_shown_one(program, start, tmp_path):
    target = start(program, prefix=titled(f"app --token={SECRET}"))
    heapspy("scan", "-p", target.pid, "--json", "old", "--show-contents", cwd=tmp_path)
    heapspy("scan", "-p", target.pid, "--json", "new", cwd=tmp_path)
    for options in ([], ["--show-contents"]):
        assert as_json("diff", "old", "new", *options, cwd=tmp_path)["comparison"]["comparable"]


def test_a_scan_and_a_core_are_masked(program, start, tmp_path):
    target = start(program, *ARGUMENTS)
    for subject in (["-p", target.pid], ["--core", gcore(target, tmp_path)]):
        for options, wanted in (([], MASKED), (["--show-contents"], ARGUMENTS)):
            assert as_json("scan", *subject, *options)["processes"][0]["command"][1:] == wanted


def test_a_usage_error_repeats_no_secret():
    result = heapspy("run", "true", f"--password={SECRET}")
    assert result.returncode == 2 and "--password=***" in result.stderr


def test_the_list_of_processes_with_one_name_is_masked(start, tmp_path):
    name = f"twin{os.getpid()}"
    shutil.copy(TARGETS / "idle", tmp_path / name)
    for _ in range(2):
        start(tmp_path / name, prefix=titled(f"app --token={SECRET}"))
    result = heapspy("--name", name)
    assert result.returncode == 2 and result.stderr.count("(app --token=***)") == 2


def deny_one_user(path):
    """As `setfacl -m u:123:- PATH` does."""
    entries = [(0x01, 7, -1), (0x02, 0, 123), (0x04, 5, -1), (0x10, 5, -1), (0x20, 5, -1)]
    value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, "system.posix_acl_access", value)
    except OSError:
        pytest.skip("the file system has no access lists")


@pytest.mark.parametrize(
    "change, is_shown",
    [
        ("true", True),
        ("chmod 711 a", True),
        ("mv a/b c; ln -s ../c a/b", True),
        ("mv a/b/app.c real.c; ln -s $PWD/real.c a/b/app.c", True),
        ("chmod 700 a", False),
        ("chmod 750 a/b", False),
        ("chmod 705 a", False),
        ("chmod 640 a/b/app.c", False),
        ("mkdir -m 700 closed; mv a/b closed; ln -s $PWD/closed/b a/b", False),
        ("mv a/b c; ln -s ../c a/b; chmod 700 a", False),
        ("mv a/b c; ln -s b a/b", False),
        (deny_one_user, False),
    ],
)
def test_source_is_shown_only_if_anyone_can_reach_it(compile_in, public, change, is_shown):
    program = compile_in(public / "a" / "b")
    if callable(change):
        change(public / "a")
    else:
        subprocess.run(["sh", "-ec", change], cwd=public, check=True)
    options = ["--exact", "--show-contents", "--json", public / "a.json"]
    heapspy("run", *options, "--", program, input="leak\n").check_returncode()
    report = json.loads((public / "a.json").read_text())
    assert report["findings"][0]["line"] == 8 and bool(sources(report)) == is_shown


@pytest.mark.parametrize("mode", [0o755, 0o700], ids=oct)
def test_the_way_to_a_chroot_counts_too(compile_in, public, start, record, mode):
    jail = public / "outer" / "jail"
    program = compile_in(jail / "real", "-static", f"-fdebug-prefix-map={jail}/real=/link")
    (jail / "link").symlink_to("/real")
    # The report names the program by its path outside.
    for place in (jail / "program", jail / jail.relative_to("/") / "program"):
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(program, place)
    jail.parent.chmod(mode)
    report = record(
        start("/program", prefix=["chroot", jail]), "leak", options=["--breakpoints", "trap"]
    )
    assert report["findings"][0]["line"] == 8 and bool(sources(report)) == (mode == 0o755)
