"""The command in docs/ci.md has ctest fail each leaking test by name, and no other."""

import os
import re
import subprocess

import pytest

from support.processes import DEADLINE, HEAPSPY, ROOT

pytestmark = pytest.mark.tools

PROGRAM = """#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
void* volatile kept;
void lose(void) { kept = malloc(40), kept = 0; }
void lose_known(void) { kept = malloc(40), kept = 0; }
int main(int argc, char** argv) {
  puts("ok");
  fflush(stdout);
  if (!strcmp(argv[1], "leak")) lose();
  if (!strcmp(argv[1], "known")) lose_known();
  if (!strcmp(argv[1], "crash")) raise(SIGKILL);
  volatile char wipe[4096] = {0};
  return argc > 2 ? atoi(argv[2]) : wipe[0];
}
"""
PROJECT = """cmake_minimum_required(VERSION 3.16)
project(sample C)
{testing}
add_executable(program program.c)
foreach(how clean leak)
  add_test(NAME ${{how}} COMMAND program ${{how}})
  add_test(${{how}}_by_path ${{CMAKE_BINARY_DIR}}/program ${{how}})
  add_test(NAME ${{how}}_script COMMAND sh -c "./program ${{how}}; true")
  add_test(NAME ${{how}}_will_fail COMMAND program ${{how}} 1)
  set_tests_properties(${{how}}_will_fail PROPERTIES WILL_FAIL ON)
  add_test(NAME ${{how}}_by_output COMMAND program ${{how}})
  set_tests_properties(${{how}}_by_output PROPERTIES PASS_REGULAR_EXPRESSION "^ok\\n$")
endforeach()
add_test(NAME known COMMAND program known)
add_test(NAME only_a_script COMMAND sh -c true)
add_test(NAME broken COMMAND program clean 1)
add_test(NAME crash COMMAND program crash)
set_tests_properties(crash PROPERTIES WILL_FAIL ON)
add_test(NAME skipped COMMAND program clean 77)
set_tests_properties(skipped PROPERTIES SKIP_RETURN_CODE 77)
"""
WITH_SUPPRESSIONS = """
set(MEMORYCHECK_SUPPRESSIONS_FILE ${CMAKE_SOURCE_DIR}/rules CACHE FILEPATH "")
include(CTest)"""
LEAKING = {"leak", "leak_by_path", "leak_script", "leak_will_fail", "leak_by_output"}


def shell(command, folder):
    return subprocess.run(
        ["sh", "-c", command],
        cwd=folder,
        env={**os.environ, "PATH": f"{HEAPSPY.parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=DEADLINE,
    )


def failed_in(result):
    summary = result.stdout.partition("The following tests FAILED:")[2]
    return set(re.findall(r"^\s+\d+ - (\S+) \(", summary, re.MULTILINE))


@pytest.fixture
def recipe():
    page = (ROOT / "docs" / "ci.md").read_text()
    return re.search(r"^    ctest (.*\\\n)*.*", page, re.MULTILINE)[0]


def build_project(folder, testing):
    folder.mkdir()
    (folder / "program.c").write_text(PROGRAM)
    (folder / "rules").write_text("leak:lose_known\n")
    (folder / "CMakeLists.txt").write_text(PROJECT.format(testing=testing))
    shell("cmake -B build -G Ninja -DCMAKE_C_FLAGS=-g && ninja -C build", folder).check_returncode()
    return folder


def test_each_leaking_test_fails_by_name(recipe, tmp_path):
    project = build_project(tmp_path / "a project", "enable_testing()")
    assert failed_in(shell("ctest --test-dir build", project)) == {"broken", "crash"}
    result = shell(recipe, project)
    assert result.returncode != 0 and failed_in(result) == LEAKING | {"known", "broken", "crash"}
    assert result.stdout.count("> lose at program.c:6") == len(LEAKING)
    assert "skipped (Skipped)" in result.stdout and "Cannot find memory" not in result.stderr

    # A pattern that names nothing must not let every test pass.
    mistaken = shell(recipe.replace("$PWD/build/", "build/") + " -R '^clean$'", project)
    assert failed_in(mistaken) == {"clean"} and "nothing was watched" in mistaken.stdout


def test_the_projects_suppressions_are_used(recipe, tmp_path):
    project = build_project(tmp_path / "project", WITH_SUPPRESSIONS)
    result = shell(recipe + " -R '^(known|leak)$'", project)
    assert failed_in(result) == {"leak"} and "1 tests failed out of 2" in result.stdout
