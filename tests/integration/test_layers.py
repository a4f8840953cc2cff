"""The check of the layers has to be able to fail."""

import subprocess

import pytest

from support.processes import ROOT

USES = {
    "base": "",
    "attach": "USES base",
    "target": "USES base PRIVATE_USES attach",
    "report": "USES base PRIVATE ZLIB::ZLIB",
    "analysis": "USES report",
}


@pytest.mark.parametrize(
    "file, text, fault",
    [
        ("target/a.cpp", '#include "attach/a.h"', ""),
        ("target/a.h", '#include "attach/a.h"', "a.h:1: attach is not in the USES of target"),
        ("analysis/a.h", "#include <base_arch/a.h>", "a.h:1: base is not in the USES of analysis"),
        ("report/a.cpp", '#include "../attach/a.h"', "analysis -> report -> attach"),
        (
            "report/CMakeLists.txt",
            "heapspy_layer(report USES target)",
            "report -> target -> attach",
        ),
        ("base/CMakeLists.txt", "heapspy_layer(base USES report)", "base -> report -> base"),
    ],
)
def test_a_planted_violation_is_found(tmp_path, file, text, fault):
    for name, uses in USES.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "CMakeLists.txt").write_text(f"heapspy_layer({name} {uses})")
        (tmp_path / name / "a.h").touch()
    (tmp_path / file).write_text(text)
    command = [ROOT / "scripts" / "check-layers", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == (1 if fault else 0) and fault in result.stderr
