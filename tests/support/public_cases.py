"""Leaks and look-alikes from public reports, in the versions that Debian 12 ships.

Bytes per step are Valgrind's, unless the growth is within one block. In a stripped program, the
function to blame is the innermost exported one that is on all of the leak's stacks and does more
than allocate.
"""

from __future__ import annotations

import hashlib
import json
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Callable

from support import inspection
from support.cases import Case, Leak, Running, Start, asking, repeat
from support.processes import Program, wait_until
from support.servers import HttpServer, Redis, exchange, free_port


def folder(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory()))


def from_cold(stack: ExitStack, pid: int, step: Callable[[int], object]) -> Running:
    """The load begins after the attach, so that the rise which was reported is watched."""
    return Running(pid, set_going=lambda: repeat(stack, step, warm_up=0))


def asking_from_cold(*command: object) -> Start:
    def start(stack: ExitStack) -> Running:
        program = stack.enter_context(Program(*command))
        return from_cold(stack, program.pid, lambda number: program.ask(str(number)))

    return start


def connect(stack: ExitStack, port: int) -> socket.socket:
    return stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=10))


def command_redis(connection: socket.socket, commands: str) -> None:
    connection.sendall(commands.encode() + b"PING\r\n")
    replies = b""
    while not replies.endswith(b"+PONG\r\n"):
        reply = connection.recv(65536)
        assert reply, replies
        replies += reply
    assert b"-ERR" not in replies, replies


def bash_reading_a_file(stack: ExitStack) -> Running:
    """$(<file) loses the file's name."""
    name = "/usr/share/common-licenses/BSD"
    script = "echo ready; while read -r; do for _ in {1..5}; do text=$(<$1); done; echo; done"
    return asking("/bin/bash", "-c", script, "bash", name)(stack)


def jq_leaving_an_object_early(stack: ExitStack) -> Running:
    """When `first` breaks out of `.[]`, the next key is lost."""
    records = [{"id": number, "time_of_last_successful_login": 0} for number in range(10)]
    source = '"ready", (inputs | map(first(.[])) | add)'
    return asking("/usr/bin/jq", "-nr", "--unbuffered", source, line=json.dumps(records))(stack)


# Each read of `session` loses a copy of it. An anonymous cipher needs no certificate.
PYTHON_TLS_SESSION = """
import contextlib, ssl, sys
def end(protocol, incoming, outgoing):
    context = ssl.SSLContext(protocol)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("AECDH:@SECLEVEL=0")
    return context.wrap_bio(incoming, outgoing, protocol == ssl.PROTOCOL_TLS_SERVER)
up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
client, server = end(ssl.PROTOCOL_TLS_CLIENT, down, up), end(ssl.PROTOCOL_TLS_SERVER, up, down)
for side in [client, server] * 3:
    with contextlib.suppress(ssl.SSLWantReadError):
        side.do_handshake()
print("ready", flush=True)
for _ in sys.stdin:
    print(client.session.has_ticket, flush=True)
"""


def redis_with_ever_new_consumers(stack: ExitStack) -> Running:
    """The stream is capped, but its group remembers every name that has read from it."""
    server = stack.enter_context(Redis())
    connection = connect(stack, server.port)
    command_redis(connection, "XGROUP CREATE jobs workers $ MKSTREAM\r\n")

    def step(number: int) -> None:
        names = (hashlib.sha256(b"%d %d" % (number, n)).hexdigest()[:32] for n in range(4))
        add = "XADD jobs MAXLEN 10 * task sweep\r\n"
        reads = (f"{add}XREADGROUP GROUP workers {name} NOACK STREAMS jobs >\r\n" for name in names)
        command_redis(connection, "".join(reads))

    return Running(server.pid, steps=repeat(stack, step))


QUEUED_COMMAND = b"SET page %s\r\n" % (b"x" * 4000)


def redis_with_a_blocked_client(stack: ExitStack) -> Running:
    """What a client sends behind a BLPOP piles up in its query buffer, which is one block."""
    server = stack.enter_context(Redis())
    connection = connect(stack, server.port)
    connection.sendall(b"BLPOP nothing 0\r\n")
    return Running(server.pid, steps=repeat(stack, lambda _: connection.sendall(QUEUED_COMMAND)))


def redis_filling_its_backlog(stack: ExitStack) -> Running:
    """Once a replica has called, the last 1 MiB of writes is kept: those of about 260 steps."""
    server = stack.enter_context(Redis())
    with ExitStack() as replica:
        connect(replica, server.port).sendall(b"PSYNC ? -1\r\n")
        wait_until(
            lambda: b"repl_backlog_active:1" in exchange(server.port, b"INFO replication\r\n"),
            "there is a backlog",
        )
    connection = connect(stack, server.port)
    return from_cold(
        stack, server.pid, lambda _: command_redis(connection, QUEUED_COMMAND.decode())
    )


def nginx_reading_a_shared_dictionary(stack: ExitStack) -> Running:
    """The master has filled it. A page counts in the worker's RSS once the worker has read it."""
    here, port, modules = folder(stack), free_port(), "/usr/lib/nginx/modules"
    (here / "nginx.conf").write_text(
        f"load_module {modules}/ndk_http_module.so; load_module {modules}/ngx_http_lua_module.so;"
        f"daemon off; pid {here}/pid; error_log stderr; events {{}}"
        "http { access_log off; lua_shared_dict pages 20m; init_by_lua_block {"
        "for n = 0, 3999 do ngx.shared.pages:set('/' .. n, ('x'):rep(3900)) end }"
        f"server {{ listen 127.0.0.1:{port}; location / {{"
        "content_by_lua_block { ngx.print(ngx.shared.pages:get(ngx.var.uri) or '') } } } }"
    )
    command: list[object] = ["/usr/sbin/nginx", "-e", "stderr", "-c", here / "nginx.conf"]
    server = stack.enter_context(HttpServer(command, port))
    (worker,) = inspection.children(server.pid)
    return from_cold(
        stack, worker, lambda number: exchange(port, b"GET /%d HTTP/1.0\r\n\r\n" % (number % 4000))
    )


def sqlite_reading_a_mapped_file(stack: ExitStack) -> Running:
    """Each row is on a page of its own, which counts in RSS once it has been read."""
    setup = [
        "PRAGMA synchronous = OFF",
        "CREATE TABLE t AS SELECT zeroblob(3900) AS a FROM generate_series(1, 4000)",
        "PRAGMA shrink_memory",
        "PRAGMA mmap_size = 100000000",
        ".print ready",
    ]
    options = [word for line in setup for word in ("-cmd", line)]
    program = stack.enter_context(Program("/usr/bin/sqlite3", *options, folder(stack) / "db"))
    query = "SELECT length(a) FROM t WHERE rowid = %d;"
    return from_cold(stack, program.pid, lambda number: program.ask(query % (number % 4000 + 1)))


# Every statement's text is new, and the last 256 stay prepared.
PYTHON_STATEMENT_CACHE = """
import sqlite3, sys
database = sqlite3.connect(":memory:", isolation_level=None, cached_statements=256)
database.execute("CREATE TABLE gauge(id INTEGER PRIMARY KEY, level)")
print("ready", flush=True)
for line in sys.stdin:
    database.execute(f"REPLACE INTO gauge VALUES (1, {int(line)})")
    print(flush=True)
"""

# The collector waits until the heap has doubled, which takes about 200 steps.
LUA_GARBAGE = """
collectgarbage("incremental")
local settings = {}
for n = 1, 2000 do settings[n] = ("x"):rep(1000) end
io.stdout:setvbuf("line")
print("ready")
for line in io.lines() do
  local labels = {}
  for n = 1, 10 do labels[n] = settings[n] .. line end
  print(#labels)
end
"""

LEAKS = [
    Case(
        "bash's $(<file)",
        bash_reading_a_file,
        Leak("lost", "string_list_internal", 5 * 31),
        seconds=6,
        source="https://github.com/bminor/bash/commit/471fd9a3f0dc1fb4694cef6429c60ef1c993e077",
    ),
    Case(
        "jq's first(.[])",
        jq_leaving_an_object_early,
        Leak("lost", "jv_string_sized", 10 * 46),
        seconds=6,
        source="https://github.com/jqlang/jq/commit/6f67bae60b7d5d1d34438f78acc12266b6dc1f0c",
    ),
    Case(
        "python3's TLS session",
        asking("/usr/bin/python3", "-c", PYTHON_TLS_SESSION),
        Leak("lost", "<module>", 1161, "SSL_SESSION_new"),
        seconds=6,
        source="https://github.com/python/cpython/issues/116810",
    ),
    Case(
        "redis's stream consumers",
        redis_with_ever_new_consumers,
        Leak("growing", "streamCreateConsumer", 676),
        seconds=6,
        source="https://github.com/redis/redis/issues/8635",
    ),
    Case(
        "redis's query buffer",
        redis_with_a_blocked_client,
        Leak("growing", "readQueryFromClient", len(QUEUED_COMMAND)),
        seconds=8,
        source="https://github.com/redis/redis/issues/2679",
    ),
    Case(
        "json-c's empty string",
        asking("public/json_c_empty_string"),
        Leak("lost", "show_status", 10 * 64),
        seconds=6,
        source="https://github.com/json-c/json-c/issues/780",
    ),
    Case(
        "cJSON_free on a tree",
        asking("public/cjson_shallow_free"),
        Leak("lost", "count_fields", 425),
        seconds=6,
        source="https://github.com/DaveGamble/cJSON/issues/861",
    ),
    Case(
        "libevent's reply buffer",
        asking("public/evhttp_reply_buffer"),
        Leak("lost", "answer_request", 2 * 136),
        seconds=6,
        source="https://github.com/libevent/libevent/issues/1738",
    ),
    Case(
        "zlib's stream after an error",
        asking("public/zlib_error_path"),
        Leak("lost", "unpack_message", 7160),
        seconds=6,
        source="https://github.com/pauldmccarthy/indexed_gzip/pull/82",
    ),
    Case(
        "libyaml's events",
        asking("public/yaml_events"),
        Leak("lost", "count_scalars", 256),
        seconds=6,
        source="https://github.com/avsm/ocaml-yaml/issues/73",
    ),
    Case(
        "glibc's setenv",
        asking("public/setenv_values"),
        Leak("growing", "export_request_id", 10 * (44 + 24)),
        seconds=6,
        source="https://github.com/casualcore/casual/issues/275",
    ),
    Case(
        "results left on Lua's stack",
        asking("public/lua_results"),
        # A slot has 16 bytes. The stack has 1 to 2 for each value, and Lua writes to them all.
        Leak("growing", "raise_event", 50 * 16 * 1.5),
        seconds=8,
        source="https://github.com/Razish/japp/issues/438",
    ),
]

LOOK_ALIKES = [
    Case(
        "redis's replication backlog",
        redis_filling_its_backlog,
        seconds=8,
        source="https://github.com/redis/redis/issues/5338",
    ),
    Case(
        "nginx's shared dictionary",
        nginx_reading_a_shared_dictionary,
        seconds=6,
        source="https://github.com/openresty/lua-nginx-module/issues/1721",
    ),
    Case(
        "sqlite3's mapped database",
        sqlite_reading_a_mapped_file,
        seconds=6,
        source="https://github.com/anomalyco/opencode/pull/22428",
    ),
    Case(
        "python3's statement cache",
        asking_from_cold("/usr/bin/python3", "-c", PYTHON_STATEMENT_CACHE),
        seconds=8,
        source="https://github.com/ghaering/pysqlite/issues/68",
    ),
    Case(
        "lua5.4's collector",
        asking_from_cold("/usr/bin/lua5.4", "-e", LUA_GARBAGE),
        seconds=8,
        source="https://github.com/awesomeWM/awesome/issues/1958",
    ),
    Case(
        "cJSON's trees of varying size",
        asking_from_cold("public/cjson_varying_sizes"),
        headlines=("steady", "levelling-off", "fragmentation"),
        seconds=6,
        source="https://github.com/DaveGamble/cJSON/issues/940",
    ),
]
