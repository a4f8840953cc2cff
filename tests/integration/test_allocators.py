"""Whichever allocator a program has, it is found and named, and each block counts once."""

import platform
import subprocess

import pytest

from support.libraries import LIBRARIES
from support.machine import PAGE
from support.processes import TARGETS, heapspy
from support.reports import functions, sites_under, total

BLOCKS_PER_ROUND = {"operators": 13, "standard": 6, "own_calls": 4}


def check_calls(report, allocator, rounds, sites=BLOCKS_PER_ROUND):
    assert report["processes"][0]["allocator"] == allocator and report["processes"][0]["restored"]
    for function, blocks in sites.items():
        assert (
            total(report, function, "allocated_blocks"),
            total(report, function, "live_bytes"),
        ) == (rounds * blocks, rounds * 256), function
    assert total(report, "large_block", "live_bytes") == 40 << 20
    assert all(site["stack_complete"] and "resident_bytes" not in site for site in report["sites"])


@pytest.mark.parametrize("allocator", LIBRARIES)
def test_preloaded(start, record, kind, allocator):
    target = start("allocator_calls", env={"LD_PRELOAD": LIBRARIES[allocator]})
    report = record(target, "run 20", "large", options=["--breakpoints", kind])
    check_calls(report, allocator, 20)


@pytest.mark.parametrize("allocator", LIBRARIES)
def test_sampling_is_unbiased_through_every_entry_point(start, spy, allocator):
    target = start("allocator_calls", env={"LD_PRELOAD": LIBRARIES[allocator]})
    watch = spy(target, "--sample-interval", 1000, "--seed", 1)
    target.ask("run 20000")
    report = watch.finish()
    by_line = {}
    for site in report["sites"]:
        caller = next(frame for frame in site["stack"] if frame.get("function") in BLOCKS_PER_ROUND)
        by_line[caller["offset"]] = by_line.get(caller["offset"], 0) + site["allocated_blocks"]
    assert len(by_line) >= 21
    for blocks in by_line.values():
        assert blocks / 20000 == pytest.approx(3 if blocks > 50000 else 1, rel=0.07)


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc"])
def test_a_sampled_new_still_throws(start, spy, kind, allocator):
    target = start(
        "allocator_calls", env={"LD_PRELOAD": LIBRARIES[allocator]}, stderr=subprocess.DEVNULL
    )
    watch = spy(target, "--exact", "--breakpoints", kind)
    assert target.ask("throw") == "done 1"
    assert watch.finish()["processes"][0]["restored"]


@pytest.mark.parametrize(
    "allocator, flags",
    [
        ("jemalloc", ["-ljemalloc"]),
        ("jemalloc", ["-l:libjemalloc_pic.a"]),
        ("tcmalloc", ["-l:libtcmalloc_minimal.a"]),
    ],
    ids=["linked", "static jemalloc", "static tcmalloc"],
)
def test_linked_in(start, build, record, allocator, flags):
    program = build("allocator_calls.cpp", "g++", "-std=c++20", *flags)
    check_calls(record(start(program), "run 20", "large"), allocator, 20)


@pytest.mark.parametrize(
    "allocator, archive", [("jemalloc", "libjemalloc_pic.a"), ("tcmalloc", "libtcmalloc_minimal.a")]
)
def test_linked_in_and_stripped(start, build, record, kind, allocator, archive):
    sites = [f"-Wl,--export-dynamic-symbol={name}" for name in (*BLOCKS_PER_ROUND, "large_block")]
    program = build("allocator_calls.cpp", "g++", "-std=c++20", f"-l:{archive}", "-s", *sites)
    target = start(program, stderr=subprocess.DEVNULL)
    report = record(target, "run 20", "large", "throw", options=["--breakpoints", kind])
    check_calls(report, allocator, 20, {"operators": 13, "standard": 6})


def test_a_build_that_checks_where_each_block_came_from(start, record):
    target = start("allocator_calls", env={"LD_PRELOAD": "libtcmalloc_minimal_debug.so.4"})
    target.ask("run 1")  # Its first delete allocates a queue.
    check_calls(record(target, "run 20", "large"), "tcmalloc", 20)


@pytest.fixture
def own_allocator(start, build):
    return lambda *flags: start(
        build("linked_in/own_allocator.cpp", "g++", "-std=c++20", "-fno-ipa-icf", *flags)
    )


def check_own_allocator(report, allocator):
    assert report["processes"][0]["allocator"] == allocator and report["processes"][0]["restored"]
    assert total(report, "leaks", "allocated_blocks") == total(report, "leaks", "live_blocks") == 20
    assert total(report, "churns", "allocated_blocks") == 40
    assert [
        site for site in report["sites"] if "leaks" not in functions(site) and site["live_bytes"]
    ] == []


@pytest.mark.parametrize(
    "variant, allocator",
    [("POSES_AS_GLIBC", "custom"), ("LIKE_GOOGLES", "google-tcmalloc"), ("LIKE_RUSTS", "mimalloc")],
)
def test_an_allocator_is_known_by_any_entry_point(own_allocator, record, kind, variant, allocator):
    report = record(own_allocator("-D" + variant), "run 20", options=["--breakpoints", kind])
    check_own_allocator(report, allocator)


@pytest.mark.jumps
def test_a_sampled_new_of_an_unknown_allocator_still_throws(own_allocator, spy):
    target = own_allocator("-DPOSES_AS_GLIBC")
    watch = spy(target, "--exact")
    assert target.ask("throw") == "done 1"
    assert watch.finish()["processes"][0]["restored"]


def test_a_new_that_wraps_malloc_is_left_alone(own_allocator, record, kind):
    report = record(own_allocator("-DWRAPS_MALLOC"), "run 20", options=["--breakpoints", kind])
    check_own_allocator(report, "custom")
    assert {functions(site)[0] for site in sites_under(report, "leaks")} == {"malloc"}


def test_a_new_that_cannot_be_hooked_is_owned_up_to(own_allocator, record):
    report = record(own_allocator("-DPOSES_AS_GLIBC", "-DLACKS_NOTHROW"), "run 20")
    assert [
        notice["subject"]
        for notice in report["notices"]
        if notice["kind"] == "function-not-watched"
    ] == ["_Znwm"]


def test_static_with_a_prefix(start, build, record, tmp_path):
    names = [
        "malloc",
        "calloc",
        "realloc",
        "free",
        "posix_memalign",
        "aligned_alloc",
        "memalign",
        "valloc",
        "mallocx",
        "rallocx",
        "dallocx",
        "sdallocx",
        "mallctl",
    ]
    archive = subprocess.check_output(["gcc", "-print-file-name=libjemalloc_pic.a"], text=True)
    subprocess.run(
        [
            "objcopy",
            *(f"--redefine-sym={name}=je_{name}" for name in names),
            archive.strip(),
            tmp_path / "prefixed.a",
        ],
        check=True,
    )
    program = build(
        "allocator_calls.cpp",
        "g++",
        "-std=c++20",
        "-lstdc++",
        "-uje_malloc",
        tmp_path / "prefixed.a",
    )
    report = record(start(program), "run 20", "large")
    check_calls(report, "jemalloc", 20)
    assert {functions(site)[0] for site in sites_under(report, "own_calls")} == {"je_malloc"}


def test_an_allocator_that_is_loaded_later(start, record, kind):
    target = start("plugin_host", LIBRARIES["mimalloc"])
    report = record(target, "allocate 1", options=["--breakpoints", kind])
    assert total(report, "from_late_allocator", "live_bytes") == 500
    assert report["processes"][0]["allocator"] == "mimalloc" and report["processes"][0]["restored"]


def test_files_that_are_mapped_as_data_are_not_hooked(start, record, tmp_path):
    (tmp_path / "a font.ttf").write_bytes(b"\0\1\0\0" * 1000)
    target = start(
        "plugin_host",
        "/lib/x86_64-linux-gnu/libc.so.6",
        tmp_path / "a font.ttf",
        TARGETS / "libplugin_a.so",
    )
    before = heapspy("doctor", "--pid", target.pid).stdout
    assert target.ask("map 1") == target.ask("map 2") == "at 1"
    # From glibc 2.38, aligned_alloc is no longer memalign.
    count = 12 + (tuple(map(int, platform.libc_ver()[1].split("."))) >= (2, 38))
    assert f"would watch {count} functions" in before
    assert heapspy("doctor", "--pid", target.pid).stdout == before
    assert total(record(target, "work 3"), "plugin_a", "live_blocks") == 5


@pytest.mark.parametrize("sampling", [["--exact"], ["--sample-interval", "1k", "--seed", 1]])
def test_a_pool_of_the_users_own(start, spy, kind, sampling):
    count = 2000 if kind == "trap" else 100000
    target = start("pool")
    watch = spy(
        target, *sampling, "--breakpoints", kind, "--alloc", "Pool::take:2", "--free", "give_back:1"
    )
    target.ask(f"run {count}")
    [site] = watch.finish()["sites"]
    assert functions(site)[0].startswith("Pool::take(")
    assert site["live_bytes_low"] * 0.9 <= count * 32 <= site["live_bytes_high"] * 1.1


def test_a_function_that_is_not_there(start):
    result = heapspy("--pid", start("pool").pid, "--alloc", "pool_alloc:1")
    assert result.returncode == 3 and "no function named pool_alloc" in result.stderr


@pytest.mark.tools
def test_mappings_that_tcmalloc_makes_for_the_program_are_seen(start, record):
    target = start("mapper", env={"LD_PRELOAD": "libtcmalloc_minimal.so.4"})
    assert (
        total(record(target, "run"), "half_touched", "live_bytes")
        == total(record(start("mapper"), "run"), "half_touched", "live_bytes")
        > 0
    )


def test_mappings_count_each_byte_once(start, record, kind):
    report = record(start("mapper"), "run", options=["--breakpoints", kind])
    assert {
        function: total(report, function, "live_bytes") / PAGE
        for function in (
            "half_touched",
            "with_a_hole",
            "unmapped",
            "remapped",
            "not_remapped",
            "overlaid",
            "overlaid_by_file",
            "large_block",
        )
    } == {
        "half_touched": 10,
        "with_a_hole": 6,
        "unmapped": 0,
        "remapped": 500,
        "not_remapped": 10,
        "overlaid": 10,
        "overlaid_by_file": 9,
        "large_block": (8 << 20) / PAGE,
    }
    assert total(report, "half_touched", "resident_bytes") == 5 * PAGE


def test_mappings_can_be_left_out(start, record):
    report = record(start("mapper"), "run", options=["--no-mmap"])
    assert {functions(site)[1] for site in report["sites"]} == {"large_block"}


def test_mappings_are_ranked_by_what_is_resident(start, spy):
    target = start("mapper")
    target.ask("grow")
    report = spy(target, "-d", 2).report()
    ranking = [
        name
        for site in report["sites"]
        if "resident_bytes" in site
        for name in functions(site)
        if name.startswith("leak_")
    ]
    assert ranking == ["leak_touched", "leak_thread", "leak_untouched"]
    assert report["processes"][0]["diagnosis"] == "growth"
