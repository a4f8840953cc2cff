"""Pages that processes share since a fork, and copy as they write to them."""

import json
import time

import re

import pytest

from support.processes import ROOT, heapspy

pytestmark = pytest.mark.jumps

MIB = 1 << 20
READER = ROOT / "tests" / "targets" / "python" / "forked_reader.py"
WITHOUT_FRAMES = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"]


def private_bytes(pid):
    with open(f"/proc/{pid}/smaps_rollup") as lines:
        return 1024 * next(int(line.split()[1]) for line in lines if "Private_Dirty" in line)


def text_of(report, folder):
    (folder / "shown.json").write_text(json.dumps(report))
    return " ".join(heapspy("report", folder / "shown.json").stdout.split())


def copied_by_pid(report):
    return {each["pid"]: each["memory"]["growth"]["copied_bytes"] for each in report["processes"]}


@pytest.mark.parametrize("sees_frames", [True, False])
def test_copies_are_counted_for_the_process_that_writes(start, spy, tmp_path, request, sees_frames):
    if not sees_frames:
        request.getfixturevalue("public")  # Only root has a capability to drop.
    target = start("forked_writer")
    [worker] = target.numbers("write 0")
    watch = spy(target, "--follow-children", prefix=[] if sees_frames else WITHOUT_FRAMES)
    before = private_bytes(worker)
    target.ask("write 12000")
    truth = private_bytes(worker) - before
    report = watch.finish()
    copied = copied_by_pid(report)
    assert copied.pop(worker) == pytest.approx(truth, rel=0.05) and truth > 10 * MIB
    assert len(copied) == 2 and max(copied.values()) < MIB / 4
    text = text_of(report, tmp_path)
    assert "Copied pages: " in text and "of Account" in text and "is held by accounts" in text
    assert "gc.freeze" not in text


@pytest.mark.x86
def test_reference_counts_copy_pages(start, spy, tmp_path):
    target = start("/usr/bin/python3", READER)
    [worker] = target.numbers("read 0")
    watch = spy(worker)
    for _ in range(40):
        target.ask("read 600")
        time.sleep(0.1)
    report = watch.finish()
    [process] = report["processes"]
    copying = process["memory"]["copying"]
    assert (process["diagnosis"], report["findings"]) == ("growth", [])
    assert copying["bytes_per_second"] == pytest.approx(
        copied_by_pid(report)[worker] / process["seconds"], rel=0.3
    )
    assert copying["contents"]["by_reference_counts"] and not copying["contents"]["by_collector"]
    assert "Keep __main__.CATALOGUE in arrays" in text_of(report, tmp_path)


@pytest.mark.x86
def test_the_collector_copies_pages(start, spy, tmp_path):
    target = start("/usr/bin/python3", READER)
    [worker] = target.numbers("read 0")
    watch = spy(worker)
    target.ask("collect")
    report = watch.finish()
    contents = report["processes"][0]["memory"]["copying"]["contents"]
    assert contents["by_collector"] and not contents["by_reference_counts"]
    assert "Next: Call gc.freeze() in the parent" in text_of(report, tmp_path)


def test_a_family_counts_what_it_shares_once(start, scan, tmp_path):
    target = start("forked_writer")
    target.ask("write 10000")
    family = scan(target, "--follow-children")
    text = " ".join(family["text"].split())
    # 40,000 accounts, and the copies of a quarter of them.
    expected = 50_000 * 1016 / MIB
    size = float(text.split(" MiB is held by accounts")[0].split()[-1])
    assert size == pytest.approx(expected, rel=0.05) and "40,000 Account" in text
    together = float(text.split("Together they take ")[1].split()[0])
    assert expected <= together <= expected + 8
    folded = heapspy("report", tmp_path / "scan.json", "--format", "folded").stdout
    drawn = sum(int(line.split()[-1]) for line in folded.splitlines())
    assert drawn / MIB == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("options", [[], ["--no-holders"]])
def test_a_family_counts_what_was_lost_before_the_fork_once(start, scan, options):
    target = start("forked_writer", "loses")
    target.ask("write 0")
    text = " ".join(scan(target, "--follow-children", *options)["text"].split())
    found = re.search(
        r"3 of 3 processes: nothing points to (\S+) MiB in (\S+) blocks, of (\S+) MiB", text
    )
    lost, blocks, in_use = (float(each.replace(",", "")) for each in found.groups())
    assert blocks == pytest.approx(20_000, rel=0.02)
    assert (lost, in_use) == pytest.approx((20_000 * 1016 / MIB, 40_000 * 1016 / MIB), rel=0.03)
