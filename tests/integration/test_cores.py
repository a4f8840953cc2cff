"""A core file gives the answer that its process would have, or says what it lacks."""

import json
import os
import resource
import shutil
import subprocess

import pytest

from support import allocators, cores
from support.processes import TARGETS, heapspy

pytestmark = pytest.mark.tools

# Each allocator whose heap can be walked, with the library to preload for it.
HEAPS = {each.name: each.preload for each in (allocators.GLIBC, *allocators.OTHERS[:4])}

HOLDINGS = [
    *(f"{way} 50" for way in "pointers cycles lost-objects list objects thread-local".split()),
    *(f"{way} 50" for way in "interior mapping shared wiped cached".split()),
    *("large 3", "ended-thread 1", "register 1", "stack 1"),
]


@pytest.fixture
def folder(tmp_path):
    """Cores are too large to keep."""
    (tmp_path / "cores").mkdir()
    yield tmp_path / "cores"
    shutil.rmtree(tmp_path / "cores")


@pytest.fixture
def start_here(start, folder):
    def run(program, *arguments, commands=(), preload=""):
        target = start(
            program,
            *arguments,
            cwd=folder,
            preexec_fn=cores.allow_core,
            env={"LD_PRELOAD": preload},
        )
        for command in commands:
            target.ask(command)
        return target

    return run


def dump(maker, target, folder):
    if maker == "gcore":
        return cores.gcore(target, folder)
    if reason := cores.why_no_kernel_cores():
        pytest.skip(reason)
    return cores.kernel_core(target, folder)


@pytest.fixture(params=["gcore", "kernel"])
def make_core(request, folder):
    return lambda target: dump(request.param, target, folder)


@pytest.fixture
def scan(validate):
    def run(*options, status=0):
        result = heapspy("scan", *options, "--json", "-")
        assert result.returncode == status, result.stderr
        report = json.loads(result.stdout)
        validate(report)
        return report

    return run


def live(target):
    return "--pid", target.pid, "--scan-stopped", "--max-pause", "50s"


def process_of(report):
    [process] = report["processes"]
    return process


def notices(report, kind):
    return [notice for notice in report["notices"] if notice["kind"] == kind]


def check_nothing_is_called_lost(scan, *options):
    report = scan(*options, "--fail-on-leak", status=3)
    process = process_of(report)
    assert not process["core"]["complete"] and process["diagnosis"] == "undecided"
    assert process.get("scan", {}).get("lost_blocks", 0) == 0
    return report


@pytest.mark.parametrize("allocator", HEAPS)
@pytest.mark.long
def test_every_live_block_is_found(start_here, build, scan, folder, allocator):
    target = start_here(build("mixed_heap.c", "gcc"), 200000, preload=HEAPS[allocator])
    blocks, _ = target.numbers("list")
    for maker in ("gcore", "kernel"):
        process = process_of(scan("--core", dump(maker, target, folder)))
        assert process["allocator"] == allocator and process["scan"]["whole_heap"]
        # The blocks form one chain, so one that was missed would lose those that follow.
        assert process["scan"]["lost_blocks"] == 0
        assert 0 <= process["scan"]["in_use_blocks"] - blocks < blocks * 0.0001


@pytest.mark.parametrize("allocator", HEAPS)
def test_the_same_is_lost_as_in_the_process(start_here, scan, folder, allocator):
    target = start_here("holdings", "an argument", commands=HOLDINGS, preload=HEAPS[allocator])
    wanted = process_of(scan(*live(target)))
    assert wanted["scan"]["lost_blocks"] >= 190
    assert "Session" in [group.get("type") for group in wanted["scan"]["lost_groups"]]
    # Some allocators' free memory counts only if it is resident, which a core does not quite tell.
    free = wanted["scan"]["allocator_free_bytes"]
    wanted["scan"]["allocator_free_bytes"] = pytest.approx(free, rel=0.1)
    for maker in ("gcore", "kernel"):
        report = scan("--core", dump(maker, target, folder), "--fail-on-leak", status=1)
        found = process_of(report)
        for field in ("scan", "pid", "command", "allocator", "diagnosis"):
            assert found[field] == wanted[field], (maker, field)
        assert found["scan"]["stopped"] and found["core"]["complete"]
        assert notices(report, "core-lacks-roots")


@pytest.mark.parametrize("flags", [["-fno-rtti"], ["-static", "-s"]], ids=["symbols", "static"])
def test_other_builds(start_here, build, scan, make_core, flags):
    target = start_here(build("holdings.cpp", "g++", "-std=c++20", *flags), commands=HOLDINGS)
    wanted = process_of(scan(*live(target)))["scan"]
    assert "Session" in [group.get("type") for group in wanted["lost_groups"]]
    assert process_of(scan("--core", make_core(target)))["scan"] == wanted


def test_a_packed_core_takes_little_memory_and_leaves_no_file(start_here, scan, folder):
    core = dump("gcore", start_here("holdings", commands=HOLDINGS), folder)
    assert core.stat().st_size > 100 << 20
    wanted = process_of(scan("--core", core))["scan"]
    subprocess.run(["zstd", "-q", "-1", "--rm", core, "-o", folder / "core.zst"], check=True)
    result = heapspy(
        *("scan", "--core", folder / "core.zst", "--json", "-"),
        env={"TMPDIR": str(folder)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (48 << 20, 48 << 20)),
    )
    assert process_of(json.loads(result.stdout))["scan"] == wanted
    assert os.listdir(folder) == ["core.zst"]

    os.truncate(folder / "core.zst", (folder / "core.zst").stat().st_size // 2)
    report = check_nothing_is_called_lost(scan, "--core", folder / "core.zst")
    assert notices(report, "core-truncated")


def test_a_truncated_core(start_here, scan, make_core):
    core = make_core(start_here("holdings", commands=HOLDINGS))
    size = core.stat().st_size
    for left in (size - 20000, size // 2, 100000):
        os.truncate(core, left)
        [notice] = notices(check_nothing_is_called_lost(scan, "--core", core), "core-truncated")
        assert notice["bytes"] == pytest.approx(size - left, abs=10000)
    text = heapspy("scan", "--core", core)
    assert text.returncode == 0 and "Undecided: the core is truncated" in text.stdout


def test_the_program_has_to_be_the_same_build(start_here, scan, make_core, tmp_path):
    program = tmp_path / "service"
    shutil.copy(TARGETS / "holdings", program)
    core = make_core(start_here(program, commands=["lost-objects 30"]))
    wanted = process_of(scan("--core", core))["scan"]
    assert wanted["lost_groups"][0]["type"] == "Session"

    program.unlink()
    report = check_nothing_is_called_lost(scan, "--core", core)
    assert [notice["subject"] for notice in notices(report, "file-not-found")] == [str(program)]
    assert process_of(report)["scan"]["unchecked_blocks"] == wanted["lost_blocks"]
    # Opening this would wait for a writer.
    os.mkfifo(program)
    assert notices(check_nothing_is_called_lost(scan, "--core", core), "file-not-found")
    program.unlink()

    shutil.copy(TARGETS / "idle", program)
    for options, cause in (([], program), (["--exe", TARGETS / "pool"], TARGETS / "pool")):
        report = check_nothing_is_called_lost(scan, "--core", core, *options)
        [notice] = notices(report, "wrong-build")
        assert (notice["subject"], notice["cause"]) == (str(program), str(cause))

    in_root = tmp_path / "root" / program.relative_to("/")
    in_root.parent.mkdir(parents=True)
    shutil.copy(TARGETS / "holdings", in_root)
    shutil.copy(TARGETS / "holdings", tmp_path / "root" / "by another name")
    for option in (
        ["--exe", in_root],
        *([name, tmp_path / "root"] for name in ("--sysroot", "--debug-dir")),
    ):
        assert process_of(scan("--core", core, *option))["scan"] == wanted


def test_a_core_made_during_a_watch(start_here, spy, scan, folder):
    target = start_here("holdings")
    watch = spy(target, "--exact", "--scan", "never")
    target.ask("pointers 100")
    core = dump("kernel", target, folder)
    watch.report()
    assert process_of(scan("--core", core))["scan"]["lost_blocks"] == 100


@pytest.mark.parametrize(
    "contents, words",
    [
        (None, "No such file"),
        (b"", "it is empty"),
        (b"{}", "it is not a core file"),
        (b"\x28\xb5\x2f\xfd" + b"\xff" * 100, "it cannot be unpacked"),
        (b"\x7fELF", "truncated"),
        (b"\x7fELF\2\1\1" + bytes(9) + b"\4\0\xf3\0" + bytes(100), "it is not for"),
        (TARGETS / "idle", "it is a program or a library"),
    ],
    ids=["missing", "empty", "text", "zstd", "short", "foreign", "program"],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, contents, words):
    path = tmp_path / "core"
    if contents is not None:
        path.write_bytes(contents if isinstance(contents, bytes) else contents.read_bytes())
    result = heapspy("scan", "--core", path)
    assert result.returncode == 2 and str(path) in result.stderr and words in result.stderr


@pytest.mark.parametrize(
    "typed, meant",
    [
        ("1234", "`heapspy --pid 1234`"),
        ("scan 1234", "`heapspy scan --pid 1234`"),
        ("scan dump", "`heapspy scan --core dump`"),
        ("scan nginx", "`heapspy scan --name nginx`"),
        ("dump", "`heapspy scan --core dump`"),
        ("leak.json", "`heapspy report leak.json`"),
        ("scan --core dump --pid 1", "excludes"),
        ("scan --exe dump", "requires --core"),
    ],
)
def test_it_says_what_was_probably_meant(tmp_path, typed, meant):
    (tmp_path / "dump").write_bytes(b"\x7fELF" + bytes(12) + b"\4\0")
    (tmp_path / "leak.json").write_text("{}")
    result = heapspy(*typed.split(), cwd=tmp_path)
    assert result.returncode == 2 and meant in result.stderr
