"""Every function that an allocator's library exports is either tried against the ledger, or is
known to hand out and take back no block. One that is neither fails the test."""

import re
import subprocess

import pytest

from support.allocators import SIDS_MIMALLOC
from support.groups import need_other_version
from support.libraries import LIBRARIES, library_path
from support.reports import functions

pytestmark = pytest.mark.tools

SIZE = 256

# Each function's result and arguments, in the letters of exported_calls.cpp. These come from the
# libraries' headers, and not from heapspy's own table.
SHAPES = {
    r"u?[mz]alloc(_small)?|p?valloc|malloc_skip_new_handler": "b:su",
    r"(alloc_)?new(array)?(_nothrow)?": "b:su",
    r"calloc|ucalloc|mallocn|(alloc_)?new_n": "b:csu",
    r"u?[mz]alloc_aligned|new(array)?_aligned(_nothrow)?": "b:sau",
    r"[mz]alloc_aligned_at": "b:sa0",
    r"calloc_aligned(_at)?": "b:csa0",
    r"memalign|aligned_alloc|_aligned_malloc": "b:as",
    r"(__)?posix_memalign": "s:Pas",
    r"mallocx": "b:s0",
    r"u?re(z)?allocf?|new_realloc": "b:psuu",
    r"rallocx": "b:ps0",
    r"reallocn|reallocarray|recalloc|new_reallocn": "b:pcs",
    r"reallocarr": "s:Pcs",
    r"rez?alloc_aligned(_at)?": "b:psa0",
    r"recalloc_aligned(_at)?|aligned_(offset_)?recalloc": "b:pcsa0",
    r"xallocx|_?expand": "i:ps00",
    r"(str|mbs)dup|strndup": "b:ts",
    r"wcsdup": "b:w",
    r"dupenv_s": "s:Pue",
    r"realpath": "b:f0",
    r"[cuv]?free(_small(_local)?(_nonnull)?)?|delete(array)?(_nothrow)?": "f:pu",
    r"dallocx": "f:p0",
    r"sdallocx|free_sized?|delete(array)?_sized": "f:ps0",
    r"free_aligned|delete(array)?_aligned(_nothrow)?": "f:pau",
    r"free_size_aligned|delete(array)?_sized_aligned": "f:psa",
    r"free_aligned_sized": "f:pas",
    r"_Zn[wa]m(RKSt9nothrow_t)?": "b:su",
    r"_Zn[wa]mSt11align_val_t(RKSt9nothrow_t)?": "b:sau",
    r"_Zd[la]Pv(RKSt9nothrow_t)?": "f:pu",
    r"_Zd[la]Pvm": "f:ps",
    r"_Zd[la]PvSt11align_val_t(RKSt9nothrow_t)?": "f:pau",
    r"_Zd[la]PvmSt11align_val_t": "f:psa",
}
# mimalloc 3.6 has changed these two.
SHAPES_IN_SID = {"_aligned_malloc": "b:sa", "mi_wcsdup": "b:W"}
# There their allocation is inlined, so it is not seen, as docs/supported.md says.
UNSEEN_IN_SID = ["mi_realpath", "mi_heap_realpath"]
FIRST_ARGUMENT = {"mi_heap_": "h", "mi_theap_": "H", "mi_": "", "tc_": "", "__libc_": "", "": ""}

NO_BLOCKS = re.compile(
    r"""
      _Z[^nd].* | MallocExtension_\w+ | MallocHook_\w+ | TCMallocGetenvSafe | RunningOnValgrind
    | mmap | mmap64 | munmap | mremap | sbrk
    | mallctl\w* | (tc_)?(mallopt|mallinfo2?|nallocx|malloc_stats\w*) | sallocx
    | (tc_|mi_)?(malloc_)?(usable_|good_)?size
    | tc_(version|set_new_mode|query_new_mode)
    | mi_(stats|option|register|reserve|manage|process|thread|arena|debug|is)_\w+
    | mi_(version|collect|check_owned)
    | mi_heap_(new|new_in_arena|delete|collect|get_\w+|set_default|contains_block|check_owned)
    | mi_t?heap_(visit|stats|guarded|set|profile)\w* | mi_(subproc|arenas|options|p?prof)\w*
    | mi_heap_(main|of|contains|theap|new_qsbr|new_ex|(un|re)load)
    | mi_any_heap_contains | mi_abandoned_visit_blocks
    | mi_theap_(collect|delete|get_default|quiescent_abandon) | mi_unsafe_heap_page_is_\w+
    | mi_heap_destroy  # Not seen, as docs/supported.md says.
    | mi_heap_try_new  # Only calls the new handler and then mi_heap_malloc.
    | mi_wdupenv_s  # Always fails on Linux.
    """,
    re.VERBOSE,
)


def shape_of(name):
    for prefix, first in FIRST_ARGUMENT.items():
        for pattern, shape in SHAPES.items():
            if name.startswith(prefix) and re.fullmatch(pattern, name[len(prefix) :]):
                return shape[:2] + first + shape[2:]
    return None


def cases_of(library):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    symbols = [line.split() for line in listing.splitlines()]
    names = [name for _, kind, name in symbols if kind in "TWi" and not NO_BLOCKS.fullmatch(name)]
    cases = {name: shape_of(name) for name in names}
    assert [name for name, shape in cases.items() if shape is None] == []
    assert len(cases) > 30
    return cases


def totals(report, helper, cases, field):
    found = dict.fromkeys(cases, 0)
    names = list(cases)
    for site in report["sites"]:
        for function in functions(site):
            if match := re.search(helper + r"<(\d+)", function or ""):
                found[names[int(match[1])]] += site[field]
    return found


@pytest.fixture(params=[*LIBRARIES, "sid-mimalloc"])
def calls(request, start, tmp_path):
    is_own = request.param in LIBRARIES
    library = library_path(request.param) if is_own else need_other_version(SIDS_MIMALLOC)
    cases = cases_of(library)
    if not is_own:
        cases = {name: cases[name] for name in cases if name not in UNSEEN_IN_SID} | SHAPES_IN_SID
    folder = tmp_path.resolve() / ("x" * (SIZE - 2 - len(str(tmp_path.resolve()))))
    folder.mkdir()
    target = start(
        "exported_calls",
        *(f"{name}:{shape}" for name, shape in cases.items()),
        env={"LD_PRELOAD": str(library), "FOLDER": str(folder)},
    )
    target.ask("run 1")
    return target, cases


def test_each_block_is_in_the_ledger_once(calls, record, kind):
    target, cases = calls
    report = record(target, "run 2", "keep", options=["--breakpoints", kind, "--scan", "never"])
    assert not [each for each in report["notices"] if each["kind"] == "function-not-watched"]
    made = {name: 0 if shape[0] == "f" else 1 for name, shape in cases.items()}
    assert totals(report, "new_block", cases, "live_bytes") == {
        name: blocks * SIZE for name, blocks in made.items()
    }
    assert totals(report, "old_block", cases, "live_bytes") == dict.fromkeys(cases, 0)
    # realpath makes a copy of the C library's answer.
    counted = {name: blocks for name, blocks in made.items() if "realpath" not in name}
    allocated = totals(report, "new_block", cases, "allocated_blocks")
    assert {name: allocated[name] for name in counted} == {
        name: 3 * blocks for name, blocks in counted.items()
    }


@pytest.mark.jumps
def test_each_block_has_one_chance_to_be_sampled(calls, spy):
    target, cases = calls
    rounds = 5000
    watch = spy(target, "--sample-interval", 2000, "--seed", 1, "--scan", "never")
    target.ask(f"run {rounds}")
    allocated = totals(watch.finish(), "new_block", cases, "allocated_blocks")
    # A second chance would nearly double the count. Strings get the fewest samples, about 80.
    assert {
        name: allocated[name]
        for name, shape in cases.items()
        if shape[0] != "f" and "realpath" not in name and not 0.5 < allocated[name] / rounds < 1.5
    } == {}
