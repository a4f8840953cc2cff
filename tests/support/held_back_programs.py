"""More labelled programs, which are run only on a finished change, lest it be tuned on them."""

from __future__ import annotations

from support.debian_sources import Source
from support.labelled_programs import BYTES, LabelledProgram, Run
from support.processes import Child, wait_until
from support.servers import free_port

# A build's step that lasts while the build tool is looked at.
PAUSE = "touch paused; exec sleep 600"


def _headers(run: Run, count: int) -> str:
    numbers = run.chance.sample(range(3000), count)
    return " ".join(f"include/part{n % 40}/header{n}.h" for n in numbers)


def _start_build(run: Run, name: str, lines: list[str]) -> Child:
    (run.folder / name).write_text("\n".join(lines) + "\n")
    tool = run.start("-f", name, "pause")
    wait_until((run.folder / "paused").exists, "the build pauses")
    return tool


def load_make(run: Run) -> Child:
    lines = [f"pause:\n\t{PAUSE}"]
    for n in range(20_000):
        target, source = f"out/part{n % 40}/unit{n}.o", f"src/part{n % 40}/unit{n}.c"
        if n % 10 == 0:
            lines.append(f"{target}: DEFINES = -DUNIT={n} -DPART={n % 40}")
        lines.append(f"{target}: {source} {_headers(run, run.chance.randint(4, 20))}")
        lines.append(f"\t@echo Building {target}\n\t$(CC) $(CFLAGS) $(DEFINES) -c {source} -o $@")
    return _start_build(run, "Makefile", lines)


def load_ninja(run: Run) -> Child:
    lines = [
        f"rule wait\n  command = {PAUSE}\n  pool = console\nbuild pause: wait",
        "rule compile\n  command = cc $DEFINES $FLAGS $INCLUDES -c $in -o $out",
    ]
    for n in range(18_000):
        part = f"part{n % 40}"
        includes = " ".join(f"-Iinclude/part{each}" for each in range(run.chance.randint(3, 30)))
        lines += [
            f"build out/{part}/unit{n}.o: compile src/{part}/unit{n}.c | {_headers(run, 4)}",
            f"  DEFINES = -DUNIT={n} -DPART={part} -D_GNU_SOURCE",
            "  FLAGS = -O2 -g -Wall -Wextra -fPIC -fvisibility=hidden",
            f"  INCLUDES = {includes}",
            f"  OBJECT_DIR = out/{part}",
        ]
    return _start_build(run, "build.ninja", lines)


def load_dnsmasq(run: Run) -> Child:
    hosts = (
        f'10.{n >> 16}.{n >> 8 & 255}.{n & 255} ads{n}.{"cdn." * (n % 4)}zone{n % 900}.example\n'
        for n in range(250_000)
    )
    (run.folder / "hosts").write_text("".join(hosts))
    log = run.folder / "log"
    server = run.start(
        *"--keep-in-foreground --conf-file=/dev/null --pid-file= --user=root --no-resolv".split(),
        *"--no-hosts --bind-interfaces --listen-address=127.0.0.1".split(),
        f"--port={free_port()}",
        f"--addn-hosts={run.folder}/hosts",
        f"--log-facility={log}",
    )
    wait_until(lambda: log.exists() and "/hosts - " in log.read_text(), "the names are read")
    return server


PROGRAMS = {
    "make": LabelledProgram(
        Source(
            "make-dfsg",
            "autoreconf -fi; ./configure --without-guile --disable-nls; make -C lib; make make",
            "make",
            ("autoconf", "automake", "autopoint", "pkg-config"),
        ),
        load_make,
        first_holder=r"(file\.c: )?files\b",
        other_holders=r"(\w+\.c: )?(strcache|fullcache|strings|directories|directory_contents"
        r"|global_variable_set|global_setlist|pattern_rules|variable_buffer)\b",
        labels={
            r"split_prereqs: struct dep \*new =": "dep",
            r"enter_file: new =": "file",
            r"xstrn?dup:": BYTES,
            r"record_files: cmds =": "commands",
            r"hash_rehash:": "void*[] | file*[] | char*[]",
            r"hash_init:": "void*[] | variable*[]",
            # A small header, and then text.
            r"new_cache:": f"strcache | {BYTES}",
            r"initialize_file_variables: l->set =": "variable_set",
            r"initialize_file_variables: .*struct variable_set_list": "variable_set_list",
            r"define_variable_in_set: v =": "variable",
        },
    ),
    "ninja": LabelledProgram(
        Source(
            "ninja-build",
            "cmake -B out -DBUILD_TESTING=OFF; cmake --build out --target ninja",
            "out/ninja",
            ("cmake",),
        ),
        load_ninja,
        first_holder=r".*main: ninja\.state_(\.edges_\b|$)",
        other_holders=r".*main: ninja\.state_\.paths_\b",
        labels={
            r"std::__new_allocator<std::_Rb_tree_node<.* const, std::__cxx11::basic_string": (
                "std::map<std::string, std::string>"
            ),
            r"std::__new_allocator<std::__detail::_Hash_node": (
                "std::unordered_map<StringPiece, Node*>"
            ),
            r"std::__new_allocator<Edge\*>": "std::vector<Edge*> | Edge*[]",
            r"std::__new_allocator<Node\*>": "std::vector<Node*> | Node*[]",
            r"(void )?std::__cxx11::basic_string<.*>::_M_(assign|construct)": "std::string",
            r"State::GetNode.*: node = new Node": "Node",
            r"State::AddEdge.*: .*new Edge": "Edge",
            r"ManifestParser::ParseEdge.*: .*new BindingEnv": "BindingEnv",
        },
    ),
    "dnsmasq": LabelledProgram(
        Source("dnsmasq", "make CFLAGS='-O2 -g'", "src/dnsmasq"),
        load_dnsmasq,
        first_holder=r"(cache\.c: )?hash_table\b",
        other_holders=r"(cache_head|cache_tail|dnsmasq_daemon)\b",
        labels={
            r"(read_hostsfile|make_non_terminals|cache_init): .*_malloc": "crec",
            r"rehash:": "crec*[]",
        },
    ),
}
