import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import jsonschema
import pytest

from support.control_groups import Cgroup
from support.groups import need
from support.machine import HAS_JUMPS, IS_EMULATED, IS_X86, WORD
from support.processes import HEAPSPY, ROOT, TARGETS, Program, Spy, heapspy
from support.terminal import Terminal


# Under nohup, heapspy would rightly ignore it too.
signal.signal(signal.SIGHUP, signal.SIG_DFL)


NEEDS = {
    "jumps": ("jump breakpoints", HAS_JUMPS),
    "libunwind": ("libunwind-ptrace", WORD == 8),
    "x86": ("an x86-64 processor", IS_X86),
    "tools": ("programs or libraries that an emulated machine lacks", not IS_EMULATED),
}


def pytest_configure(config):
    config.addinivalue_line("markers", "debuginfod: not for the static build, which has none")
    for mark, (what, _) in NEEDS.items():
        config.addinivalue_line("markers", f"{mark}: needs {what}")


def pytest_runtest_setup(item):
    marks = {mark.name for mark in item.iter_markers()}
    if "build" in item.fixturenames:
        marks.add("tools")
    for mark, (what, is_here) in NEEDS.items():
        if mark in marks and not is_here:
            pytest.skip(f"needs {what}")


def pytest_runtest_logreport(report):
    """An emulated machine may be an hour from its summary."""
    if report.failed and IS_EMULATED:
        print(f"\n{report.longreprtext}")


def closed(schema):
    """The published schema lets later releases add fields. heapspy's own must all be in it."""
    if isinstance(schema, dict):
        schema = {key: closed(value) for key, value in schema.items()}
        if schema.get("type") == "object":
            schema["additionalProperties"] = False
    return schema


VALIDATOR = jsonschema.Draft202012Validator(
    closed(json.loads((ROOT / "docs" / "report.schema.json").read_text()))
)


class CheckedSpy(Spy):
    def report(self, *arguments):
        report = super().report(*arguments)
        VALIDATOR.validate({**report, "sites": report["sites"][:40]})
        return report


@pytest.fixture
def validate():
    return VALIDATOR.validate


@pytest.fixture
def scan(validate, tmp_path):
    """Runs `heapspy scan`, and gives its `scan` object with the text and the whole report."""

    def run(target, *options, name="scan.json"):
        where = ["--pid", target.pid] if target else []
        result = heapspy("scan", *where, *options, "--json", tmp_path / name)
        assert result.returncode == 0, result.stderr
        report = json.loads((tmp_path / name).read_text())
        validate(report)
        return {**report["processes"][0]["scan"], "text": result.stdout, "report": report}

    return run


@pytest.fixture
def keep():
    """Ends a process when the test does."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def start(keep):
    return lambda *arguments, **options: keep(Program(*arguments, **options))


@pytest.fixture
def limit_memory(keep):
    """The words that start a program under a limit."""

    def limit(size, swaps=True):
        group = Cgroup.create("memory", 1) or Cgroup.create("memory", 2)
        if not group:
            pytest.skip("cannot make a control group")
        keep(group).leave_room(size)
        if not swaps:
            group.forbid_swap()
        return group.prefix

    return limit


@pytest.fixture
def spy(keep):
    return lambda target, *arguments, **options: keep(
        CheckedSpy(getattr(target, "pid", target), *arguments, **options)
    )


@pytest.fixture(params=[pytest.param("jump", marks=pytest.mark.jumps), "trap"])
def kind(request):
    return request.param


@pytest.fixture
def record(spy):
    """The exact report of what a target does for some commands."""

    def run(target, *commands, options=(), **how):
        watch = spy(target, "--exact", *options, **how)
        for command in commands:
            target.ask(command)
        return watch.finish()

    return run


def need_compiler(compiler):
    if compiler not in ("gcc", "g++", "musl-gcc"):
        need("compilers")


@pytest.fixture
def build(tmp_path):
    """Compiles one of the targets in a way of the test's own."""

    def compile_(source, compiler, *flags, name="program"):
        need_compiler(compiler)
        subprocess.run(
            [
                compiler,
                "-O2",
                "-g",
                "-fomit-frame-pointer",
                "-pthread",
                "-o",
                tmp_path / name,
                ROOT / "tests" / "targets" / source,
                *flags,
            ],
            check=True,
        )
        return tmp_path / name

    return compile_


@pytest.fixture(scope="module")
def built(request, tmp_path_factory):
    """Compiles each of the test module's COMMANDS once, with debug information."""
    folder = tmp_path_factory.mktemp("built")

    def program(name):
        need_compiler(request.module.COMMANDS[name][0])
        if not (folder / name).exists():
            subprocess.run([*request.module.COMMANDS[name], "-g", "-o", folder / name], check=True)
        return folder / name

    return program


@pytest.fixture
def terminal(keep, tmp_path):
    return keep(Terminal(tmp_path))


@pytest.fixture
def public():
    """Copies of some programs, where another user can run them."""
    if os.geteuid() != 0:
        pytest.skip("only root can change user")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for program in (
            HEAPSPY,
            *(TARGETS / name for name in ("sandbox", "steady_load", "plain_leaker")),
        ):
            shutil.copy(program, folder)
        yield Path(folder)


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A real report, with lost, growing and healthy sites."""
    path = tmp_path_factory.mktemp("saved") / "report.json"
    with Program("corpus", "pointer", "list", "cycle", "window") as target:
        target.ask("go")
        heapspy("--pid", target.pid, "-d", 2, "--json", path).check_returncode()
    return path


@pytest.fixture(scope="session")
def browser():
    # An emulated machine does not have these.
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (
        "headless",
        "no-sandbox",
        "disable-gpu",
        "disable-background-networking",
        "window-size=1200,1100",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument("--" + flag)
    with webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options) as driver:
        yield driver
