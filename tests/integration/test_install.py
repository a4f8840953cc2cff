"""The package works by itself, and its manual and completions cover the command line."""

import re
import subprocess

import pytest

from support.processes import BUILD, heapspy
from support.terminal import Terminal

pytestmark = pytest.mark.needs("packaging")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    subprocess.run(
        ["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder],
        check=True,
        capture_output=True,
    )
    [package] = folder.glob("heapspy_*.deb")
    assert b"libdw1" in subprocess.check_output(["dpkg-deb", "--field", package, "Depends"])
    subprocess.run(["dpkg-deb", "--extract", package, folder / "root"], check=True)
    return folder / "root" / "usr"


def test_the_packaged_program_does_the_main_job(root, start, tmp_path):
    target = start("steady_load", "leak")
    result = heapspy(
        "-p", target.pid, "-d", 0.5, "--format", "html", program=root / "bin/heapspy", cwd=tmp_path
    )
    assert "inlined_copy at steady_load.cpp" in result.stdout and "flamegraph" in result.stdout


def test_the_manual_has_every_command_and_option(root):
    manual = subprocess.run(
        ["man", "--warnings", "-l", root / "share/man/man1/heapspy.1"],
        capture_output=True,
        text=True,
        env={"MANWIDTH": "500", "PATH": "/usr/bin"},
    )
    assert manual.stderr == ""
    commands = re.findall(r"^  ([a-z]+)  ", heapspy("--help").stdout, re.MULTILINE)
    helps = "".join(heapspy(*words, "--help").stdout for words in [[], *zip(commands)])
    wanted = {*re.findall(r"--[a-z-]+", helps), *(f"heapspy {command}" for command in commands)}
    assert len(commands) >= 7 and {word for word in wanted if word not in manual.stdout} == set()


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion(root, shell, tmp_path):
    with Terminal(tmp_path) as terminal:
        terminal.type(f"export PATH={root}/bin:$PATH")
        if shell == "bash":
            terminal.type(f"source {root}/share/bash-completion/completions/heapspy")
        else:
            terminal.type("exec zsh -f")
            terminal.type(
                f"fpath+={root}/share/zsh/vendor-completions; autoload compinit; compinit -uD"
            )
        terminal.type("echo $((6 * 7))ready")
        terminal.await_text("42ready")
        terminal.press("-l", "heapspy rep\t--for\tspee\t")
        terminal.await_text("heapspy report --format speedscope")
