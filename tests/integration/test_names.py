"""However a program was built, stripped, moved or replaced, it gets its own names and no others."""

import json
import os
import select
import shutil
import signal
import socket
import subprocess

import pytest

from support import inspection
from support.processes import NOBODY, TARGETS, Child, heapspy, wait_until
from support.reports import functions, line_of, sites_under, total

CHAIN = ["malloc", "inlined_helper", "static_keeper", "with_variable_frame", "keep_ten"]


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def kept(report):
    """The sites of plain_leaker.c's blocks: the main thread's first."""
    sites = [site for site in report["sites"] if site["live_bytes"] == 1000]
    assert len(sites) == 2
    return sorted(sites, key=lambda site: "main" not in functions(site))


def check_names(report, complete=True):
    main, thread = kept(report)
    assert functions(main)[:6] == [*CHAIN, "main"] and functions(thread)[:5] == CHAIN
    inlined, caller = main["stack"][1:3]
    assert inlined["inlined"] and inlined["line"] == line_of("plain_leaker.c", "The inlined line")
    assert "inlined" not in caller and caller["line"] == line_of(
        "plain_leaker.c", "The calling line"
    )
    assert main["stack_complete"] == thread["stack_complete"] == complete


def split(program, debug_file, link=False):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug_file)
    run("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug_file}"] * link, program)


@pytest.mark.parametrize(
    "recipe",
    [
        "gcc -fuse-ld=bfd -no-pie -fno-pie",
        pytest.param("gcc -fuse-ld=gold -gdwarf-4", marks=pytest.mark.needs("compilers")),
        pytest.param("gcc -fuse-ld=mold -gz", marks=pytest.mark.needs("compilers")),
        "gcc -fcf-protection -Wl,-z,noseparate-code",
        "clang -fuse-ld=lld -gdwarf-5",
        "clang -fuse-ld=lld -no-pie",
        "gcc -static",
        "gcc -static-pie",
    ],
)
def test_compilers_and_linkers(start, build, record, kind, recipe):
    target = start(build("plain_leaker.c", *recipe.split()))
    check_names(record(target, "go", options=["--breakpoints", kind]))


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["shared", "static"])
def test_musl_which_has_no_unwind_tables(start, build, record, kind, flags):
    target = start(build("plain_leaker.c", "musl-gcc", *flags))
    report = record(target, "go", options=["--breakpoints", kind])
    assert report["processes"][0]["allocator"] == "musl"
    check_names(report, complete=False)
    assert sum(site["live_bytes"] for site in report["sites"]) == 2000


def test_a_stripped_static_program_needs_its_debug_file(start, build, record, tmp_path):
    program = build("plain_leaker.c", "gcc", "-static")
    split(program, tmp_path / "symbols" / "deep" / "any name")
    target = start(program)
    result = heapspy("--pid", target.pid)
    assert (
        result.returncode == 3
        and "stripped static" in result.stderr
        and "--debug-dir" in result.stderr
    )
    check_names(record(target, "go", options=["--debug-dir", tmp_path / "symbols"]))


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build id", "checksum"])
def test_a_debug_link_and_a_file_from_another_build(start, build, record, tmp_path, flags):
    program = build("plain_leaker.c", "gcc", *flags)
    split(program, tmp_path / ".debug" / "program.debug", link=True)
    target = start(program)
    check_names(record(target, "go"))
    split(
        build("plain_leaker.c", "gcc", "-O1", *flags, name="other"),
        tmp_path / ".debug" / "program.debug",
    )
    for frame in kept(record(target, "go"))[0]["stack"][1:4]:
        assert frame["module"] == str(program) and not {"function", "file", "line"} & frame.keys()


def test_the_wanted_file_is_named_and_a_saved_report_can_use_it(start, spy, tmp_path):
    program = tmp_path / "service"
    shutil.copy(TARGETS / "steady_load", program)
    split(program, tmp_path / "elsewhere" / "service.debug", link=True)
    shutil.copy(TARGETS / "idle", tmp_path / "service.debug")
    report = spy(start(program, "leak"), "-d", 1).report()
    build_id = report["sites"][0]["stack"][1]["build_id"]
    [advice] = report["warnings"]
    assert build_id in advice and "service.debug is from another build" in advice
    assert "function" not in report["findings"][0]

    assert report["notices"][0].items() >= {"kind": "no-debug-file", "build_id": build_id}.items()
    (tmp_path / "saved.json").write_text(json.dumps(report))
    del report["notices"]
    (tmp_path / "old.json").write_text(json.dumps(report))
    by_id = tmp_path / "root/usr/lib/debug/.build-id" / build_id[:2]
    by_id.mkdir(parents=True)
    shutil.copy(tmp_path / "elsewhere" / "service.debug", by_id / f"{build_id[2:]}.debug")
    for option in (["--debug-dir", tmp_path / "elsewhere"], ["--sysroot", tmp_path / "root"]):
        for saved in (tmp_path / "saved.json", tmp_path / "old.json"):
            named = json.loads(heapspy("report", saved, "--format", "json", *option).stdout)
            assert named["findings"][0]["function"] == "inlined_copy" and named["warnings"] == []


def test_dwarf_that_is_shared_between_files(start, build, record, tmp_path):
    programs = [build("plain_leaker.c", "gcc", name=name) for name in ("one", "two")]
    run("dwz", "-m", tmp_path / "common.debug", *programs)
    check_names(record(start(programs[0]), "go"))


def test_mini_debug_info(start, build, record, tmp_path):
    program = build("plain_leaker.c", "gcc")
    run("objcopy", "--only-keep-debug", program, tmp_path / "mini")
    run("objcopy", "--strip-debug", tmp_path / "mini")
    run("xz", tmp_path / "mini")
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz", program)
    main, _ = kept(record(start(program), "go"))
    assert functions(main)[:5] == ["malloc", *CHAIN[2:], "main"] and "line" not in main["stack"][1]


@pytest.mark.needs("readers")
@pytest.mark.debuginfod
def test_debuginfod_when_asked(start, build, record, keep, tmp_path):
    program = build("plain_leaker.c", "gcc")
    split(program, tmp_path / "served" / "program.debug")
    # The server listens on every address, so it gets a network of its own.
    if subprocess.run(["unshare", "--net", "true"], check=False).returncode != 0:
        pytest.skip("cannot make a network namespace")
    server = keep(
        Child(
            [
                "unshare",
                "--net",
                "sh",
                "-c",
                'ip link set lo up && exec "$@"',
                "sh",
                "debuginfod",
                "-d",
                ":memory:",
                "-F",
                tmp_path / "served",
            ],
            {"DEBUGINFOD_URLS": ""},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    )
    wait_until(
        lambda: os.readlink(f"/proc/{server.pid}/ns/net") != os.readlink("/proc/self/ns/net"),
        "it has moved",
    )
    inside = ["nsenter", f"--net=/proc/{server.pid}/ns/net"]
    env = {"DEBUGINFOD_URLS": "http://127.0.0.1:8002", "no_proxy": "127.0.0.1"}

    def has_indexed():
        metrics = subprocess.run(
            [*inside, "curl", "-s", "--noproxy", "*", "http://127.0.0.1:8002/metrics"],
            capture_output=True,
            text=True,
            check=False,
        ).stdout
        return (
            'found_debuginfo_total{source="files"} 1' in metrics
            and 'thread_busy{role="scan"} 0' in metrics
        )

    wait_until(has_indexed, "debuginfod has indexed the file")
    check_names(
        record(
            start(program),
            "go",
            options=["--debuginfod"],
            prefix=inside,
            env={**env, "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache")},
        )
    )


@pytest.mark.debuginfod
def test_no_connection_unless_asked_and_the_target_never_waits(start, spy, record, tmp_path):
    program = tmp_path / "plugin.so"
    run("objcopy", "--strip-all", TARGETS / "libplugin_a.so", program)
    target = start("plugin_host", program)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "no_proxy": "127.0.0.1",
            "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
        }
        record(target, "work 1", env=env)
        assert not select.select([silent], [], [], 0)[0]

        watch = spy(target, "--exact", "--debuginfod", env=env)
        target.ask("work 1")
        watch.signal(signal.SIGTERM)
        assert select.select([silent], [], [], 30)[0]
        assert heapspy("clean", "--pid", target.pid).returncode == 0 and target.ask("work 1")
        assert total(watch.finish(), "plugin_a", "live_blocks") == 5


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_the_program_and_libc_were_replaced_on_disk(start, record, public, user):
    prefix = NOBODY if user == "ordinary" else []
    if heapspy("doctor", prefix=prefix, program=public / "heapspy").returncode != 0:
        pytest.skip("Yama allows only root to attach")
    shutil.copy("/lib/x86_64-linux-gnu/libc.so.6", public)
    target = start(public / "plain_leaker", prefix=prefix, env={"LD_LIBRARY_PATH": str(public)})
    for name in ("plain_leaker", "libc.so.6"):
        os.unlink(public / name)
        shutil.copy(TARGETS / "idle", public / name)
    report = record(target, "go", prefix=prefix, program=public / "heapspy")
    check_names(report)
    assert report["processes"][0]["restored"]


def test_a_container_with_another_file_at_the_same_path(start, spy, public, kind):
    script = 'mount --bind "$1" "$0" && exec "$0"'
    outer = start(
        TARGETS / "plain_leaker",
        prefix=[
            "unshare",
            "--mount",
            "--pid",
            "--fork",
            "--mount-proc",
            "sh",
            "-c",
            script,
            public / "sandbox",
        ],
    )
    watch = spy(inspection.children(outer.pid)[0], "--exact", "--breakpoints", kind)
    outer.ask("go")
    report = watch.finish()
    check_names(report)
    assert kept(report)[0]["stack"][1]["module"] == str(public / "sandbox")


def test_a_program_run_from_memory(start, record):
    with os.fdopen(os.memfd_create("service"), "wb") as memory:
        memory.write((TARGETS / "plain_leaker").read_bytes())
        memory.flush()
        with open(f"/proc/self/fd/{memory.fileno()}", "rb") as readable:
            memory.close()
            target = start(f"/proc/{os.getpid()}/fd/{readable.fileno()}")
    check_names(record(target, "go"))


def test_plugins_at_one_address_keep_their_own_names(start, spy, kind, tmp_path):
    plugins = [shutil.copy(TARGETS / f"libplugin_{name}.so", tmp_path) for name in "ab"]
    target = start("plugin_host", *plugins)
    watch = spy(target, "--exact", "--breakpoints", kind)
    assert target.ask("work 1") == target.ask("work 2") == target.ask("work 1")
    for plugin in plugins:
        os.unlink(plugin)
    assert target.finish() == 0
    report = watch.report()
    assert (total(report, "plugin_a", "live_blocks"), total(report, "plugin_b", "live_blocks")) == (
        10,
        5,
    )


def test_generated_code(start, spy, kind):
    target = start("generated_code")
    watch = spy(target, "--exact", "--breakpoints", kind, "--no-mmap")
    [framed], [frameless] = target.numbers("framed"), target.numbers("frameless")
    perf_map = f"/tmp/perf-{target.pid}.map"
    try:
        with open(perf_map, "w") as names:
            names.write(f"{framed:x} 8 stale name\r\n0x{framed:x} 8 JS:*handle app.js:3\r\n")
        report = watch.finish()
    finally:
        os.unlink(perf_map)
    [named] = sites_under(report, "JS:*handle app.js:3")
    assert functions(named)[2] == "call_generated" and named["stack_complete"]
    [short] = [site for site in report["sites"] if site is not named]
    assert (
        short["stack"][1:] == [{"offset": frameless + 6, "role": "library"}]
        and not short["stack_complete"]
    )
