"""The scan of CPython: its arenas, its objects by class, who holds them, and which are lost."""

import json
import signal

import pytest

from support import cores, inspection
from support.processes import FIXED_ADDRESSES, heapspy, wait_until
from support.pythons import PYTHONS, SCRIPTS, build_embedder, build_extension, other_python

pytestmark = [pytest.mark.tools, pytest.mark.x86]
each_python = pytest.mark.parametrize("name", PYTHONS)
COUNT = 2000
# Each of these has COUNT entries, and a text of 219 characters for each.
HOLDERS = {
    "objects_app._CACHE": "dict",
    "objects_app.QUEUE": "collections.deque",
    "objects_app.SEEN": "set",
    "objects_app.ORDERED": "collections.OrderedDict",
    "objects_app.ROWS": "tuple",
    "objects_app.TABLE": "objects_app.Table",
    "objects_app.TASKS": "list",
    "objects_app.desk.backlog": "list",
    "objects_app.opened.backlog": "list",
    "objects_app.callback.__self__.backlog": "list",
    "objects_app.slotted.rows": "list",
    "objects_app.counter.<closure>.seen": "list",
    "objects_app.with_default.__defaults__[]": "list",
    "objects_app.unbounded": "functools._lru_cache_wrapper",
    "objects_app.bounded": "functools._lru_cache_wrapper",
    "objects_app.chain": "objects_app.Link",
    "objects_app.error.tb_frame.<locals>.evidence": "list",
    "Desk.archive": "list",
    "worker: pending": "list",
    "consume: inbox": "list",
    "produce: produced": "list",
}


@pytest.fixture
def python(start, tmp_path):
    def run(program, *lines, prefix=(), **env):
        env = {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1", **env}
        target = start(
            PYTHONS.get(program, program), SCRIPTS / "objects_main.py", prefix=prefix, env=env
        )
        for line in lines:
            target.ask(line)
        return target

    return run


@pytest.fixture
def scan(validate, tmp_path):
    def run(target, *options):
        where = ["--pid", target.pid] if target else []
        result = heapspy("scan", *where, *options, "--json", tmp_path / "scan.json")
        report = json.loads((tmp_path / "scan.json").read_text())
        validate(report)
        found = report["processes"][0]["scan"]
        return {
            **found,
            "counts": {row["name"]: row["blocks"] for row in found.get("types", [])},
            "by_path": {holder["path"]: holder for holder in found.get("holders", [])},
            "notices": {notice["kind"]: notice for notice in report["notices"]},
            "all": result.stdout + json.dumps(report),
        }

    return run


def lost_of(found, type_name):
    return sum(group["blocks"] for group in found["lost_groups"] if group.get("type") == type_name)


def check_planted(found):
    assert found["whole_heap"] and found["typed_bytes"] > 0.9 * found["in_use_bytes"]
    planted = {"Session": COUNT, "Link": COUNT, "Row": COUNT}
    assert {name: found["counts"][f"objects_app.{name}"] for name in planted} == planted
    for path, type_name in HOLDERS.items():
        holder = found["by_path"][path]
        assert (holder["type"], holder["entries"], holder["certain"]) == (
            type_name,
            COUNT,
            True,
        ), path
        assert holder["retained_bytes"] + holder.get("shared_bytes", 0) > COUNT * 256, path


@each_python
def test_classes_are_counted_and_holders_are_named(python, scan, name):
    found = scan(python(name, "import objects_app"))
    check_planted(found)
    assert "secret key" not in found["all"] and "no report may show" not in found["all"]
    assert not {"no-types", "no-python-objects"} & set(found["notices"])


def test_a_stopped_process_and_a_core_give_the_same(python, scan, tmp_path):
    target = python("debian", "import objects_app")
    check_planted(scan(target, "--scan-stopped", "--max-pause", "30s"))
    found = scan(None, "--core", cores.gcore(target, tmp_path), "--show-contents")
    check_planted(found)
    assert "secret key" in " ".join(found["by_path"]["objects_app._CACHE"]["contents"])


def test_so_does_an_interpreter_in_a_shared_library(python, scan, tmp_path):
    check_planted(scan(python(build_embedder(tmp_path), "import objects_app")))


@each_python
def test_arenas_are_walked_block_by_block(python, scan, name):
    target = python(name, "import gc; gc.disable(); kept = [None] * 50000")
    before = scan(target, "--no-holders")
    blocks = int(target.ask("sys.getallocatedblocks()"))
    target.ask("kept[:] = (bytes(100) for _ in kept); kept[::2] = [None] * 25000")
    added = int(target.ask("sys.getallocatedblocks()")) - blocks
    after = scan(target, "--no-holders")
    assert after["in_use_blocks"] - before["in_use_blocks"] == pytest.approx(added, abs=50)
    assert after["in_use_bytes"] - before["in_use_bytes"] == pytest.approx(25000 * 144, rel=0.01)
    assert after["allocator_free_bytes"] > 25000 * 144


@each_python
@pytest.mark.slow_on_each_python
def test_a_missing_decref_is_lost_and_a_cycle_is_not(python, scan, tmp_path, name):
    build_extension(name, tmp_path)
    # At about one address in 30, half-overwritten pointers happen to point into the new objects.
    target = python(name, "import gc, objects_churn as churn, extension", prefix=FIXED_ADDRESSES)
    # The first objects get the addresses that stale pointers have, so a second batch is counted.
    target.ask("gc.collect(), gc.disable(), churn.make_cycles(1000)")
    before = scan(target)
    target.ask("churn.make_cycles(1000), churn.make_and_drop_tuples(1500)")
    found = scan(target)
    assert found["lost_bytes"] - before["lost_bytes"] < 1000
    assert found["counts"]["tuple"] - before["counts"]["tuple"] < 50
    # Each has a list, bytes and a dict.
    garbage, earlier = (each["notices"]["uncollected-cycles"] for each in (found, before))
    assert garbage["count"] - earlier["count"] >= 3960
    assert garbage["bytes"] - earlier["bytes"] > 990 * 600
    assert found["by_path"]["cycles that await the garbage collector"]["blocks"] >= garbage["count"]

    makers = "[churn.Orphan, churn.Peer, lambda: bytes(777)] * 1000"
    target.ask(f"for make in {makers}: extension.call_and_forget(make)")
    before = scan(target)
    target.ask(f"for make in {makers}: extension.call_and_forget(make)")
    for found in scan(target), scan(target, "--scan-stopped", "--max-pause", "30s"):
        for type_name, count in [
            ("objects_churn.Orphan", 1000),
            ("objects_churn.Peer", 1000),
            ("bytes", 3000),
        ]:
            assert lost_of(found, type_name) - lost_of(before, type_name) == pytest.approx(
                count, rel=0.03
            )
            assert lost_of(found, type_name) <= 2 * count


@pytest.mark.needs("python")
def test_a_cycle_is_lost_only_if_it_runs_through_an_object_that_hides_it(python, scan):
    target = python("debian", "import gc, objects_churn as churn; gc.disable()")
    target.ask("churn.make_cycles_with_arrays(1000, through_array=False)")
    assert lost_of(scan(target), "objects_churn.Peer") == 0
    target.ask("churn.make_cycles_with_arrays(1000, through_array=True)")
    # Stale pointers hide some.
    assert 800 <= lost_of(scan(target), "objects_churn.Peer") <= 1000


@each_python
@pytest.mark.slow_on_each_python
def test_a_busy_program_loses_nothing_and_is_counted_exactly(python, scan, name):
    target = python(
        name, "import objects_churn as churn; kept = [churn.Kept() for _ in range(5000)]"
    )
    before = scan(target, "--no-holders")
    target.ask("churn.keep_busy()")
    found = scan(target)
    assert found["whole_heap"] and found["counts"]["objects_churn.Kept"] == 5000
    assert found["lost_bytes"] - before["lost_bytes"] < 1000 and before["lost_bytes"] < 10000


@each_python
def test_a_container_that_moves_while_it_is_read_keeps_its_entries(python, spy, name):
    target = python(name, "import objects_moving as moving")
    fault = {"HEAPSPY_FAULT": f"scan.containers:1:{signal.SIGSTOP:d}"}
    scanning = spy(None, "scan", "--pid", target.pid, env=fault, wait=False)
    wait_until(lambda: inspection.status(scanning.pid)["State"][0] == "T", "it has read the heads")
    target.ask("moving.move()")
    scanning.signal(signal.SIGCONT)
    holders = {each["path"]: each for each in scanning.report()["processes"][0]["scan"]["holders"]}
    for variable in ("LIST", "DICT", "ORDERED", "SET", "QUEUE", "bag"):
        holder = holders[f"objects_moving.{variable}"]
        assert holder["certain"] and holder["retained_bytes"] > 500 * 2000, variable


@each_python
def test_a_name_that_is_data_is_shown_only_on_request(python, scan, tmp_path, name):
    build_extension(name, tmp_path)
    target = python(name, "import objects_naming", SECRET="hunter2")
    found = scan(target)
    assert "hunter2" not in found["all"]
    hidden = ["users[]", "account[]", "slotted[]", "record[]", "made.rows", "account.sessions"]
    expected = {f"objects_naming.{path}" for path in [*hidden, "settings.only_at_top_level"]}
    assert expected | {"objects_naming[]", "<class>.rows", "<module>.rows"} <= set(found["by_path"])
    assert found["counts"]["objects_naming.<class>"] > 1000
    assert lost_of(found, "objects_naming.<class>") > 900

    paths = scan(target, "--show-contents")["by_path"]
    for path in ("users.json_hunter2", "account.set_hunter2", "slotted.slot_hunter2"):
        assert f"objects_naming.{path}" in paths
    assert {"Class_hunter2.rows", "module_hunter2.rows"} <= set(paths)


@each_python
def test_a_program_without_a_file_keeps_its_names(start, scan, name):
    program = """class Shop:
        def __init__(self):
            self.baskets_in_use = [bytes(999) for _ in range(999)]\n"""
    target = start(PYTHONS[name], "-c", program + "my_shop = Shop(); input('ready\\n')")
    assert "__main__.my_shop.baskets_in_use" in scan(target)["by_path"]


@each_python
@pytest.mark.needs("python")
@pytest.mark.slow_on_each_python
def test_a_stale_pointer_does_not_make_garbage_look_held(python, spy, name):
    target = python(name, "import gc, objects_churn as churn; gc.disable()")
    target.ask("churn.make_cycles_with_stale_pointers(100)")
    watch = spy(target, "--exact")
    target.ask("churn.make_cycles_with_stale_pointers(600)")
    report = watch.finish()
    assert report["findings"] == []
    holders = {each["path"]: each for each in report["processes"][0]["scan"]["holders"]}
    garbage = holders["cycles that await the garbage collector"]
    assert garbage["blocks"] >= 4 * 700


@pytest.mark.needs("python")
def test_a_view_holds_the_data_of_its_array(python, scan):
    found = scan(
        python("debian", "import numpy; VIEWS = [numpy.ones(4096)[:4] for _ in range(500)]")
    )
    holder = found["holders"][0]
    assert (holder["path"], holder["entries"], holder["certain"]) == ("__main__.VIEWS", 500, True)
    assert holder["retained_bytes"] == pytest.approx(500 * 4096 * 8, rel=0.02)
    assert found["types"][0]["name"] == "numpy.ndarray" and lost_of(found, "numpy.ndarray") == 0


def test_objects_are_read_without_pymalloc_too(python, scan):
    check_planted(scan(python("debian", "import objects_app", PYTHONMALLOC="malloc")))


def test_what_cannot_be_read_is_scanned_as_native(python, scan):
    found = scan(python("debian", "import objects_app", PYTHONMALLOC="debug"))
    assert "no-python-objects" in found["notices"] and "str" not in found["counts"]
    found = scan(python("debian", "import objects_app"), "--no-python")
    assert "no-python-objects" not in found["notices"] and "str" not in found["counts"]
    assert found["in_use_blocks"] < 10000


def test_a_frozendict_holds_its_values(python, scan):
    fill = "FROZEN = frozendict({str(key): 'v' * 300 + str(key) for key in range(5000)})"
    holder = scan(python(other_python("3.15"), fill))["by_path"]["__main__.FROZEN"]
    assert (holder["type"], holder["entries"], holder["certain"]) == ("frozendict", 5000, True)
