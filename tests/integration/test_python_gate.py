"""The gate on CPython: what it abandons at its exit passes, and a missing Py_DECREF does not."""

import json

import pytest

from support import busy_heaps
from support.processes import heapspy
from support.pythons import PYTHONS, build_extension

pytestmark = [pytest.mark.tools, pytest.mark.x86]

HEALTHY = {
    "nothing": "pass",
    "imports": "import asyncio, ctypes, decimal, json, sqlite3, ssl, unittest, extension",
    "exit": "import sys\ndef leave(rows): sys.exit(0)\nleave([[], 'x' * 99, 2.5])",
    # As a module does that keeps a reference too many to a table of its own.
    "table": "import ctypes, json\njson.TABLE = [('a' * 50, {1: 2})]\n"
    "ctypes.pythonapi.Py_IncRef(ctypes.py_object(json.TABLE))",
    "daemons": """import json, threading, time
started = threading.Semaphore(0)
def work():
    started.release()
    while True: [json.dumps({'n': [n] * 9}) for n in range(99)]
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
    started.acquire()
""",
}
LEAKY = {
    "bytes": "extension.encoded_length('some text')",
    "list": "extension.call_and_forget(lambda: [None])",
    "float": "extension.call_and_forget(time.monotonic)",
    "dict": "atexit.register(extension.call_and_forget, lambda: {1: []})",
    "str": "threading.Timer(0.05, extension.call_and_forget, [time.ctime]).start()",
}


@pytest.fixture(scope="module", params=PYTHONS)
def gate(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension")
    build_extension(request.param, folder)

    def run(program, *options, flags=()):
        python = [PYTHONS[request.param], "-S", "-B", *flags, "-c", program]
        result = heapspy(
            *("run", *options, "--fail-on", "lost", "--json", "-", "--", *python),
            env={"PYTHONPATH": str(folder)},
        )
        return result.returncode, json.loads(result.stdout)

    return run


def lost_types(report):
    return {group.get("type") for group in report["processes"][0]["scan"]["lost_groups"]}


@pytest.mark.parametrize("program", HEALTHY)
def test_a_healthy_program_passes(gate, program):
    status, report = gate(HEALTHY[program])
    assert (status, lost_types(report)) == (0, set())
    assert report["processes"][0]["diagnosis"] == "steady"


@pytest.mark.parametrize("gate", ["3.10"] if "3.10" in PYTHONS else [], indirect=True)
def test_the_scan_at_exit_lets_no_daemon_thread_outlive_its_interpreter(gate):
    # On one processor, a batch thread that wakes has to wait while the main one frees everything.
    starved = "import os\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    starved += "os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))\n"
    assert [gate(starved + HEALTHY["daemons"])[0] for _ in range(8)] == [0] * 8


def test_so_it_does_with_the_debugging_allocator(gate):
    assert gate("import json", flags=["-X", "dev"])[0] == 0


@pytest.mark.parametrize("leaked", LEAKY)
def test_a_missing_decref_fails(gate, leaked):
    calls = f"for _ in range(5): {LEAKY[leaked]}"
    status, report = gate(f"import atexit, extension, threading, time\n{calls}")
    assert status == 1 and leaked in lost_types(report)
    assert report["processes"][0]["scan"]["lost_blocks"] <= 15


def test_an_exact_run_blames_that_line_alone(gate):
    status, report = gate("import extension, keyword\n" + LEAKY["bytes"], "--exact")
    assert status == 1
    assert [(each["verdict"], each["function"]) for each in report["findings"]] == [
        ("lost", "encoded_length")
    ]


@pytest.mark.parametrize("name", PYTHONS)
def test_an_address_in_an_int_holds_its_block_and_an_id_does_not(start, name):
    program = """import ctypes, sys
calloc = ctypes.CDLL(None).calloc
calloc.restype = ctypes.c_void_p
handles = [calloc(1, 200_000 if n % 2 else 10_000) for n in range(200)]
ids = []
for n in range(200):
    calloc(1, 3000)
    data = bytes(300)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(data))
    ids.append(id(data))
print('ready', flush=True)
sys.stdin.read()
"""
    target = start(PYTHONS[name], "-c", program)
    scan = busy_heaps.run("scan", "--pid", target.pid)["processes"][0]["scan"]
    assert scan["holders"][0]["path"] == "__main__.handles"
    lost = {group.get("type", group["size"]): group["blocks"] for group in scan["lost_groups"]}
    assert lost.keys() == {3000, "bytes"} and min(lost.values()) >= 150
