"""Unmodified programs from Debian, under load."""

import subprocess

import pytest

from support.processes import BUILD, ROOT
from support.servers import Jq, Nginx, PythonServer, Redis


@pytest.fixture
def busy(keep, tmp_path):
    def start(name):
        if name == "jq":
            return keep(Jq(records_per_second=200000, one_bad_in=10)).pid
        server = keep(Nginx(tmp_path) if name == "nginx" else {"python3": PythonServer,
                                                               "redis": Redis}[name]())
        keep(server.load(60))
        return server.workers()[0] if name == "nginx" else server.pid

    return start


@pytest.mark.parametrize("name", ["jq", "nginx", "python3", "redis"])
def test_cached_rules_and_copies_give_the_stacks_of_plain_libunwind(busy, name):
    output = subprocess.check_output(
        [BUILD / "tests/tools/compare_unwinders", str(busy(name)), "150"], timeout=100)
    compared, complete, different = map(int, output.split())
    assert different == 0 and compared > 200 and complete > 0.97 * compared


def test_a_short_torture():
    result = subprocess.run([ROOT / "scripts/torture", "--cycles", "40", "--kills", "25"],
                            capture_output=True, text=True, timeout=110)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("| 40 | 25 |") == 4
