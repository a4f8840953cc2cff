"""Watching CPython: its lines, its findings, and that it comes to no harm."""

import itertools
import json
import re
import signal
import subprocess
import threading

import pytest

from support import inspection
from support.machine import release_of
from support.processes import Child, heapspy, wait_until
from support.pythons import PYTHONS, SCRIPTS, build_embedder, build_extension, other_python
from support.reports import functions, line_of
from support.servers import exchange, free_port

pytestmark = [pytest.mark.tools, pytest.mark.x86]
each_python = pytest.mark.parametrize("name", PYTHONS)
HAS_TRACER = {"3.13", "3.14", "3.15"}


@pytest.fixture
def python(start, tmp_path):
    def run(name, script, *arguments, **env):
        env = {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1", **env}
        return start(PYTHONS.get(name, name), SCRIPTS / script, *arguments, env=env)

    return run


def line(script, mark):
    return line_of(f"python/{script}", mark)


def python_frames(site):
    return [frame for frame in site["stack"] if frame.get("language") == "python"]


def kinds(report):
    return {notice["kind"] for notice in report["notices"]}


def lead(report, finding):
    site = report["sites"][finding["sites"][0]]
    return site, site["stack"][site["blamed_frame"]]


# For each command: the size that it asks for, and the innermost functions with their lines' marks.
LINES = {
    "plain": (301, [("plain", "# plain"), ("fill", "# fill")]),
    "method": (302, [("Shelf.stock.<locals>.inner", "# inner"), ("Shelf.stock", "# method")]),
    "generator": (303, [("produce", "# generator"), ("fill", "# fill")]),
    "coroutine": (304, [("fetch", "# coroutine"), ("gather", "# await")]),
    "large": (5005, [("größe", "# large"), ("fill", "# fill")]),
    "callback": (306, [("called_back", "# callback"), ("<lambda>", "# through")]),
    "recursion": (307, [("descend", "# recursion")]),
}
BYTES_HEADER = 33


def sites_of_size(report, size):
    return [
        site
        for site in report["sites"]
        if site["live_blocks"] > 0 and site["live_bytes"] == size * site["live_blocks"]
    ]


def check_lines(report, is_qualified=True):
    for command, (size, wanted) in LINES.items():
        # It is counted once, though a large one passes on to malloc.
        sites = sites_of_size(report, size + BYTES_HEADER)
        assert sum(site["live_blocks"] for site in sites) == 100, command
        for site in sites:
            seen = [(frame["function"], frame["line"]) for frame in python_frames(site)]
            assert seen[: len(wanted)] == [
                (name if is_qualified else name.split(".")[-1], line("lines.py", mark))
                for name, mark in wanted
            ]
            assert python_frames(site)[0]["file"] == str(SCRIPTS / "lines.py")
    assert all(site.get("resident_bytes", 0) < 64 << 10 for site in report["sites"]), "an arena"


@each_python
def test_each_block_has_its_python_lines(python, record, tmp_path, name):
    build_extension(name, tmp_path)
    report = record(python(name, "lines.py"), *LINES, "malloc", options=["--scan", "never"])
    check_lines(report, is_qualified=name != "3.10")
    assert report["processes"][0]["runtime"] == "python"

    # A C function lies between the lines that it joins.
    stack = functions(sites_of_size(report, 306 + BYTES_HEADER)[0])
    assert stack.index("called_back") < stack.index("call") < stack.index("<lambda>")
    # The interpreter specialises the call, which changes the native frames.
    sites = sites_of_size(report, 309)
    assert sum(site["live_blocks"] for site in sites) == 100
    for site in sites:
        assert functions(site)[:2] == ["malloc", "take"]
        assert python_frames(site)[0]["line"] == line("lines.py", "# malloc")


def test_so_it_does_in_a_shared_library(python, record, tmp_path):
    build_extension("debian", tmp_path)
    target = python(build_embedder(tmp_path), "lines.py")
    check_lines(record(target, *LINES, options=["--scan", "never"]))


@each_python
def test_a_new_thread_and_generated_code_have_lines(python, record, tmp_path, name):
    build_extension(name, tmp_path)
    report = record(python(name, "lines.py"), "thread", "generated", options=["--scan", "never"])
    # From 3.15 a call has other native frames once it is specialised.
    sites = sites_of_size(report, 301 + BYTES_HEADER)
    assert sum(site["live_blocks"] for site in sites) == 100
    [stack] = {tuple(frame["function"] for frame in python_frames(site)) for site in sites}
    assert stack[:2] == ("plain", "fill")
    sites = sites_of_size(report, 308 + BYTES_HEADER)
    assert sum(site["live_blocks"] for site in sites) == 100
    assert {python_frames(site)[1]["line"] for site in sites} == {line("lines.py", "# eval")}


def test_it_can_be_taken_for_a_native_program(python, record, tmp_path):
    build_extension("debian", tmp_path)
    report = record(python("debian", "lines.py"), "large", options=["--no-python"])
    (site,) = sites_of_size(report, 5005 + BYTES_HEADER)
    assert site["live_blocks"] == 100 and not python_frames(site)
    assert "runtime" not in report["processes"][0]


KEPT = {
    "string": "__main__.BY_NUMBER",
    "instance": "Desk.backlog",
    "tuple": "__main__.KEPT",
    "list": "__main__.KEPT",
    "dict": "__main__.KEPT",
}


@each_python
@pytest.mark.long
@pytest.mark.slow_on_each_python
def test_what_is_kept_among_like_garbage_ranks_first(python, spy, name):
    watches = {kind: spy(python(name, "leaks.py", kind), "-d", 6) for kind in [*KEPT, "nothing"]}
    reports = {kind: watch.report() for kind, watch in watches.items()}
    assert reports.pop("nothing")["findings"] == []
    for kind, report in reports.items():
        finding = report["findings"][0]
        assert (finding["verdict"], finding["holder"]) == ("growing", KEPT[kind]), kind
        wanted = line("leaks.py", f"# {kind}")
        if kind in ("string", "instance") or name in HAS_TRACER:
            assert finding["line"] == wanted, kind
            assert lead(report, finding)[1]["source"].endswith(f"# {kind}")
        # A line that only fed a free list is never given as a fact.
        for site in (report["sites"][index] for index in finding["sites"]):
            if "make_garbage" in functions(site):
                assert site["recycled"] and python_frames(site)[0]["approximate"], kind


@each_python
@pytest.mark.long
@pytest.mark.needs("python")
@pytest.mark.slow_on_each_python
def test_clean_programs_are_not_accused(python, spy, name):
    steps = ["use_numpy", "use_asyncio", "use_cache"]
    targets = [python(name, "workloads.py", step, OPENBLAS_NUM_THREADS="1") for step in steps]
    for step, watch in zip(steps, [spy(target, "-d", 5) for target in targets]):
        report = watch.report()
        assert report["findings"] == [], f"{step}: {report['findings']}"
        assert any(python_frames(site) for site in report["sites"])


def test_cycles_that_pile_up_are_said_to_await_the_collector(python, spy):
    report = spy(python("debian", "workloads.py", "make_cycles"), "-d", 3).report()
    site, frame = lead(report, report["findings"][0])
    assert site["verdict"] == "growing" and site["uncollected"]
    assert frame["line"] == line("workloads.py", "# ring") and "uncollected-cycles" in kinds(report)


def test_ever_more_variables_are_held_by_their_module(python, spy):
    finding = spy(python("debian", "workloads.py", "make_variables"), "-d", 2).report()["findings"][
        0
    ]
    assert (finding["holder"], finding["line"]) == ("__main__", line("workloads.py", "# variable"))


def test_the_line_that_stores_a_value_leads_and_not_that_of_its_key(python, spy):
    target = python("debian", "workloads.py", "store_under_long_keys")
    finding = spy(target, "-d", 2).report()["findings"][0]
    assert finding["holder"] == "__main__.NOTES"
    assert finding["line"] == line("workloads.py", "# stored")


@pytest.mark.needs("python")
def test_a_leak_in_pandas_is_found_at_the_users_line(python, spy):
    report = spy(python("debian", "workloads.py", "write_dates"), "-d", 3).report()
    if release_of("python3-pandas") >= (2, 2):  # By then the leak is mended.
        assert report["findings"] == []
        return
    (finding,) = report["findings"]
    assert (finding["verdict"], finding["library_call"]) == ("lost", "int64ToIso")
    assert (finding["function"], finding["line"]) == (
        "write_dates",
        line("workloads.py", "# to_json"),
    )


@pytest.mark.long
@pytest.mark.needs("python")
def test_each_fault_of_a_web_service_has_its_line(keep, spy, tmp_path):
    build_extension("debian", tmp_path)
    port = free_port()
    env = {"PYTHONPATH": f"{tmp_path}:{SCRIPTS}", "PYTHONDONTWRITEBYTECODE": "1"}
    command = ["/usr/bin/gunicorn", "--preload", "-w", 3, "-b", f"127.0.0.1:{port}"]
    server = keep(Child([*command, "web_service:app"], env, stderr=subprocess.DEVNULL))
    wait_until(lambda: len(inspection.children(server.pid)) == 3, "the workers have started")
    routes = itertools.cycle(["account", "vector", "length", "healthy"])
    requests = (f"GET /{route}/{n} HTTP/1.0\r\n\r\n" for n, route in enumerate(routes, 1000))
    for request in itertools.islice(requests, 600):
        assert b" 200 " in exchange(port, request.encode())
    is_over = threading.Event()

    def ask_steadily():
        while not is_over.wait(0.008):
            exchange(port, next(requests).encode())

    load = threading.Thread(target=ask_steadily)
    load.start()
    try:
        report = spy(server, "--follow-children", "-d", 13).report()
    finally:
        is_over.set()
        load.join()
    assert {(each["verdict"], each["line"], each.get("holder")) for each in report["findings"]} == {
        ("lost", line("extension.c", "lacks a Py_DECREF"), None),
        ("growing", line("web_service.py", "# keeps the whole"), "web_service._HEADS"),
        ("growing", line("web_service.py", "# no bound"), "web_service._ACCOUNTS"),
    }
    site, _ = lead(report, report["findings"][0])
    assert python_frames(site)[0]["line"] == line("web_service.py", "# calls C")


def test_a_script_can_be_watched_from_its_start(tmp_path):
    build_extension("debian", tmp_path)
    script = tmp_path / "short.py"
    script.write_text(
        "import extension\nfor _ in range(50):\n    extension.encoded_length('x' * 99)\n"
    )
    output = tmp_path / "report.json"
    heapspy("run", "--exact", "--json", output, "--", PYTHONS["debian"], script)
    report = json.loads(output.read_text())
    (finding,) = [each for each in report["findings"] if each.get("function") == "encoded_length"]
    sites = [report["sites"][index] for index in finding["sites"]]
    assert sum(site["lost_blocks"] for site in sites) == 50
    assert {python_frames(site)[0]["line"] for site in sites} == {3}
    assert "no-python-objects" not in kinds(report)


def test_a_free_threaded_build_is_named_and_gets_native_stacks(python, spy):
    report = spy(python(other_python("3.14t"), "leaks.py", "string"), "-d", 1).report()
    (notice,) = [each for each in report["notices"] if each["kind"] == "no-python-frames"]
    assert "free-threaded" in notice["message"]
    assert not any(python_frames(site) for site in report["sites"])


def test_so_is_one_with_its_jit_on(python, spy):
    report = spy(
        python(other_python("3.13"), "leaks.py", "string", PYTHON_JIT="1"), "-d", 2
    ).report()
    (notice,) = [each for each in report["notices"] if each["kind"] == "no-python-frames"]
    assert "JIT" in notice["message"]


@pytest.mark.parametrize("version, word", [("3.13", 24), ("3.14", 27), ("3.15", 30)])
def test_and_one_whose_own_offsets_are_not_the_known_ones(python, spy, tmp_path, version, word):
    original = other_python(version)
    image = bytearray(original.read_bytes())
    table = re.search(b"xdebugpy..%c\x03\0\0\0\0" % int(version[2:]), image, re.DOTALL).start()
    image[table + 8 * word] += 8
    (tmp_path / "python").write_bytes(image)
    (tmp_path / "python").chmod(0o755)
    home = str(original.parents[1])
    target = python(tmp_path / "python", "leaks.py", "string", PYTHONHOME=home)
    report = spy(target, "-d", 0.3).report()
    causes = {each["kind"]: each.get("cause") for each in report["notices"]}
    assert "_Py_DebugOffsets has thread_state.thread_id at" in causes["no-python-frames"]
    assert causes["no-python-objects"] == causes["no-python-frames"]


def state(target):
    return inspection.code(target.pid), inspection.stub_mappings(target.pid)


@each_python
@pytest.mark.slow_on_each_python
def test_threads_and_forks_come_to_no_harm(python, spy, name):
    target = python(name, "turmoil.py")
    target.ask("check")
    before = state(target)
    for options in [[], ["--exact"], ["--breakpoints", "trap"]] * 2:
        watch = spy(target, "--scan", "never", *options)
        target.ask("check")
        assert watch.finish()["processes"][0]["restored"]
    assert state(target) == before
    with spy(target, "--exact") as watch:
        watch.signal(signal.SIGKILL)
    assert target.ask("check") == "ok"
    assert heapspy("clean", "--pid", target.pid).returncode == 0
    assert target.ask("check") == "ok" and state(target) == before


@each_python
@pytest.mark.slow_on_each_python
def test_the_stub_stays_while_tracemalloc_has_its_pointers(python, spy, name):
    target = python(name, "turmoil.py")
    watch = spy(target, "--scan", "never")
    target.ask("on")
    watch.signal(signal.SIGINT)
    watch.await_message("\0")
    assert inspection.stub_mappings(target.pid)
    for command in ("check", "off", "check", "on", "check", "off"):
        assert target.ask(command) == "ok"
    assert heapspy("clean", "--pid", target.pid).returncode == 0
    assert not inspection.stub_mappings(target.pid)
    for command in ("check", "on", "check", "off", "check"):
        assert target.ask(command) == "ok"
