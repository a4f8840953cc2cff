"""Where the kernel is gVisor, or heapspy sees only a sidecar's part of the control groups."""

import json
import os
import subprocess

import pytest

from support.control_groups import Cgroup
from support.processes import DEADLINE, HEAPSPY, TARGETS, heapspy

pytestmark = [pytest.mark.tools, pytest.mark.skipif(os.geteuid() != 0, reason="needs root")]
MIB = 1 << 20

# Runs each argument as a command, with $pid as a leaking process, and ends with how that is.
IN_SANDBOX = f"""
coproc {{ exec {TARGETS}/steady_load leak; }}
pid=$COPROC_PID
read -r -u ${{COPROC[0]}}
for command; do eval "$command"; done
echo "alive: $(kill -0 $pid && echo yes), stubs: $(grep -c memfd:heapspy /proc/$pid/maps)"
kill $pid
"""


def under_gvisor(tmp_path, *commands):
    runsc = ["runsc", "--root", tmp_path, "--network=none", "--ignore-cgroups", "do"]
    result = subprocess.run(
        [*runsc, "bash", "-c", IN_SANDBOX, "bash", *commands],
        capture_output=True,
        text=True,
        timeout=DEADLINE,
        check=False,
    )
    output, _, end = result.stdout.rstrip().rpartition("\n")
    assert end == "alive: yes, stubs: 0", result.stderr
    return output, result.stderr


@pytest.mark.needs("sandboxes")
def test_gvisor_has_jumps_refused_and_the_way_on_works(tmp_path):
    output, errors = under_gvisor(
        tmp_path, f"{HEAPSPY} -p $pid -d 1", f"{HEAPSPY} -p $pid -d 1.5 --breakpoints trap --json -"
    )
    assert (
        "which gVisor and Linux before 4.14 lack; use `heapspy scan`, or --breakpoints trap"
        in errors
    )
    report = json.loads(output)
    assert report["processes"][0]["restored"] and "death" not in report["processes"][0]
    assert (report["findings"][0]["function"], report["findings"][0]["verdict"]) == (
        "inlined_copy",
        "lost",
    )


@pytest.mark.needs("sandboxes")
def test_gvisor_is_scanned_and_its_read_only_memory_file_is_named(tmp_path):
    output, errors = under_gvisor(
        tmp_path,
        f"setpriv --bounding-set=-dac_override --inh-caps=-dac_override {HEAPSPY} scan -p $pid",
        f"sleep 0.2; {HEAPSPY} scan -p $pid --json -",
    )
    assert "is read-only, as it is under gVisor" in errors and "SELinux" not in errors
    assert json.loads(output)["processes"][0]["scan"]["lost_blocks"] > 0


@pytest.mark.parametrize("version", [1, 2])
def test_a_sidecar_reads_the_services_limit_and_not_its_own(keep, start, version):
    groups = [Cgroup.create("memory", version) for _ in range(2)]
    if None in groups:
        pytest.skip("no such cgroup can be made here")
    for group, size in zip(groups, (300 * MIB, 900 * MIB)):
        keep(group).leave_room(size)
    service, sidecar = (group.container_prefix for group in groups)
    result = heapspy("scan", "-p", start("idle", prefix=service).pid, "--json", "-", prefix=sidecar)
    assert json.loads(result.stdout)["processes"][0]["memory"]["limit_bytes"] == 300 * MIB
