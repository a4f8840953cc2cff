"""Real programs in which one known collection holds most of the heap.

The holders and the types are model-labelled, from each program's source.
"""

from __future__ import annotations

import random
import re
import socket
import struct
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping

from support.allocation_log import Site
from support.debian_sources import Source, output_of
from support.processes import DEADLINE, Child, wait_until
from support.public_cases import command_redis
from support.servers import free_port

BYTES = "char[]"


@dataclass
class Run:
    """What a workload is given."""

    program: Path
    folder: Path
    env: Mapping[str, str]
    stack: ExitStack
    chance: random.Random = field(default_factory=lambda: random.Random(1))

    def start(self, *arguments: object, **options: Any) -> Child:
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        command = [self.program, *arguments]
        return self.stack.enter_context(
            Child(command, self.env, cwd=self.folder, **{**quiet, **options})
        )

    def connect(self, port: int) -> socket.socket:
        def listens() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(listens, "the server listens")
        return self.stack.enter_context(socket.create_connection(("127.0.0.1", port), DEADLINE))

    def text(self, shortest: int, longest: int) -> str:
        length = self.chance.randint(shortest, longest)
        words = "order user paid shipped GET /api/items 200 404 eu-west retry 17.5 sensor".split()
        return " ".join(self.chance.choices(words, k=length // 4 + 1))[:length]


@dataclass(frozen=True)
class LabelledProgram:
    source: Source
    load: Callable[[Run], Child]
    first_holder: str  # A pattern for the start of its path.
    other_holders: str  # The same for the others that are true, and not tiny.
    # From a pattern for a frame, as "function: its line of source", to the names that are right for
    # what it allocates, with " | " between them. The innermost frame that has a label decides.
    labels: Mapping[str, str]

    def label(self, site: Site) -> str | None:
        for frame in site.frames:
            for pattern, names in self.labels.items():
                if re.match(pattern, f"{frame.function}: {frame.code}"):
                    return names
        return None


def _redis_commands(run: Run) -> Iterator[str]:
    for n in range(50_000):
        yield f'SET page:{n} "{run.text(60, 600)}"' + (" EX 86400" if n % 5 == 0 else "")
    for n in range(20_000):
        yield f'SET session:{n} "{run.text(12, 40)}"'
    for n in range(4000):
        yield f'HSET user:{n} name "{run.text(8, 20)}" city "{run.text(5, 30)}" visits {n}'
    for n in range(20_000):
        yield f'HSET cart:{n % 20} item:{n} "{run.text(20, 120)}"'
        yield f"SADD tag:{n % 20} member:{n}"
        yield f"ZADD board:{n % 20} {run.chance.random()} player:{n}"
        yield f'RPUSH queue:{n % 20} "{run.text(50, 300)}"'


def load_redis(run: Run) -> Child:
    port = free_port()
    server = run.start("--bind", "127.0.0.1", "--port", port, "--save", "")
    connection = run.connect(port)
    commands = [f"{command}\r\n" for command in _redis_commands(run)]
    for first in range(0, len(commands), 500):
        command_redis(connection, "".join(commands[first:][:500]))
    return server


def load_tmux(run: Run) -> Child:
    def tmux(*words: object) -> None:
        output_of(run.program, "-N", "-S", "socket", *words, folder=run.folder)

    (run.folder / "settings").write_text(
        "set -g history-limit 50000\nset -g default-shell /bin/sh\n"
    )
    lines = (f"\033[3{n % 7}m{n:06}\033[m {run.text(20, 110)}\n" for n in range(12_000))
    (run.folder / "log").write_text("".join(lines))
    server = run.start("-D", "-S", "socket", "-f", "settings")
    wait_until((run.folder / "socket").exists, "the server listens")
    for n in range(6):
        # The pane's `cat` ends when the server does.
        shown = f"cat log; {run.program} -N -S socket wait-for -S shown; exec cat"
        tmux(*(["new-window"] if n % 3 else ["new-session", "-d", "-x120", "-y40"]), shown)
        tmux("wait-for", "shown")
    for n in range(40):
        (run.folder / "copied").write_text(run.text(10_000, 150_000))
        tmux("load-buffer", "copied")
    return server


def _mqtt_text(text: str) -> bytes:
    return struct.pack(">H", len(text)) + text.encode()


def _mqtt_packet(kind: int, body: bytes) -> bytes:
    high, low = divmod(len(body), 128)
    return bytes([kind, low | 128, high] if high else [kind, low]) + body


def load_mosquitto(run: Run) -> Child:
    connect, publish, subscribe, disconnect = 0x10, 0x32, 0x82, 0xE0

    def ask(client: socket.socket, request: bytes, answer_size: int) -> None:
        client.sendall(request)
        with client.makefile("rb") as answers:
            assert len(answers.read(answer_size)) == answer_size

    def join(name: str) -> socket.socket:
        client = run.connect(port)
        lasting_session = _mqtt_text("MQTT") + b"\4\0\xff\xff" + _mqtt_text(name)
        ask(client, _mqtt_packet(connect, lasting_session), 4)
        return client

    port = free_port()
    (run.folder / "settings").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\nuser root\n"
    )
    server = run.start("-c", "settings")
    archiver = join("archiver")
    ask(archiver, _mqtt_packet(subscribe, b"\0\1" + _mqtt_text("plant/#") + b"\1"), 5)
    archiver.sendall(_mqtt_packet(disconnect, b""))
    assert archiver.recv(1) == b""
    sensors = [join(f"sensor-{n}") for n in range(8)]
    for batch in range(400):
        bodies = (
            _mqtt_text(f"plant/{batch % 8}/{n}") + bytes([0, n]) + run.text(100, 700).encode()
            for n in range(1, 101)
        )
        ask(sensors[batch % 8], b"".join(_mqtt_packet(publish, body) for body in bodies), 400)
    return server


PROGRAMS = {
    "redis": LabelledProgram(
        Source("redis", "make -C src redis-server MALLOC=libc USE_SYSTEMD=no", "src/redis-server"),
        load_redis,
        first_holder=r"server\.db(\[\])?((\.|->)dict\b|$)",
        other_holders=r"server\.(db(\[\])?(\.|->)expires|el|clients|(orig_)?commands)\b"
        r"|(shared|redisCommandTable|engines|lctx|configs)\b",
        labels={
            r"_sdsnewlen|_sdsMakeRoomFor|sdsResize": f"{BYTES} | sdshdr8 | sdshdr16 | sdshdr32",
            r"lp(New|Insert|ShrinkToFit):|createClient: c->buf =": BYTES,
            r"create(EmbeddedString)?Object:": "redisObject",
            r"dictCreate:": "dict",
            r"dictAddRaw: entry =": "dictEntry",
            r"_dictExpand:": "dictEntry*[]",
            r"zslCreateNode:": "zskiplistNode",
            r"quicklistCreateNode:": "quicklistNode",
            r"aeCreateEventLoop: eventLoop->events =": "aeFileEvent[]",
            r"aeCreateEventLoop: eventLoop->fired =": "aeFiredEvent[]",
            r"aeApiCreate: state->events =": "epoll_event[]",
            r"hdr_init: counts =": "long[]",
            r"registerConfigValue: standardConfig": "standardConfig",
            r"setnodevector:": "Node[]",
            r"newlstr: ts =": "TString | GCObject",
        },
    ),
    "tmux": LabelledProgram(
        Source("tmux", "./configure; make", "tmux", ("bison", "libevent-dev", "libncurses-dev")),
        load_tmux,
        # A session's current and last windows are only used by those fields.
        first_holder=r"(sessions|windows|all_window_panes)\b(?!.*\b(curw|lastw)\b)",
        other_holders=r"(paste_by_name|paste_by_time|key_tables|global_\w*options)\b",
        labels={
            r"grid_expand_line:": "grid_cell_entry[]",
            r"grid_get_extended_cell:": "grid_extd_entry[]",
            r"grid_\w+: gd->linedata =": "grid_line[]",
            r"cmd_load_buffer_done: copy =|screen_write_collect_add: .*\.data =": BYTES,
            r"xstrdup:|xvasprintf:": BYTES,
            r"paste_add: pb =": "paste_buffer",
            r"options_add: o =": "options_entry",
            r"cmd_parse: cmd =": "cmd",
            r"cmd_list_new: cmdlist =": "cmd_list",
            r"cmd_list_new: cmdlist->list =": "cmds",
            r"args_create:": "args",
            r"args_set: entry =": "args_entry",
            r"args_parse: (args->values|new) =": "args_value[]",
            r"key_bindings_\w+: (new_)?bd =": "key_binding",
            r"screen_write_get_citem:|.*= screen_write_get_citem": "screen_write_citem",
            r"screen_write_make_list:": "screen_write_cline[]",
            r"window_create: w =": "window",
            r"window_pane_create: wp =": "window_pane",
            r"input_init: ictx =": "input_ctx",
            r"input_key_build: new =": "input_key_entry",
        },
    ),
    "mosquitto": LabelledProgram(
        Source(
            "mosquitto",
            "make -C src mosquitto WITH_TLS=no WITH_TLS_PSK=no WITH_CJSON=no",
            "src/mosquitto",
            ("uthash-dev",),
        ),
        load_mosquitto,
        first_holder=r"db\.(msg_store|contexts_by_id.*msgs_out)\b",
        other_holders=r"db\.(contexts_by_id|contexts_by_sock|normal_subs|retains)\b",
        labels={
            r"\w+: \w+->(payload|topic) = mosquitto__malloc": BYTES,
            r"packet__read_binary:|mosquitto__strdup:": BYTES,
            r".*calloc\(1, sizeof\(struct mosquitto_msg_store\)": "mosquitto_msg_store",
            r"db__message_insert: msg =": "mosquitto_client_msg",
            r"db__message_insert: dest_ids =": "char*[]",
            r"retain__add_hier_entry: child =": "mosquitto__retainhier",
            r"sub__add_hier_entry: child =": "mosquitto__subhier",
            r"context__init: context =": "mosquitto",
            # One macro allocates both.
            r"\w+: HASH_ADD": "UT_hash_bucket[] | UT_hash_table",
        },
    ),
}
