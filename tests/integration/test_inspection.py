"""--holder, --type, --why and --browse, on programs whose largest element is known."""

import json
import os
import re
import signal

import pytest

from support import cores, inspection
from support.libcxx import with_libcxx
from support.processes import HEAPSPY, ROOT, heapspy, wait_until
from support.pythons import PYTHONS, SCRIPTS

pytestmark = pytest.mark.tools
SOURCES = ROOT / "tests" / "targets" / "typed"
COMMANDS = {
    "libstdc++": ["g++", "-O2", "-std=c++20", "-pthread", SOURCES / "clients.cpp"],
    "libc++": with_libcxx(True, SOURCES / "clients.cpp", "-pthread"),
    "rust": ["rustc", "-O", "--edition=2021", SOURCES / "clients.rs"],
    "c": ["gcc", "-O2", SOURCES / "clients.c"],
}
LARGE = 100_000
NAME = "private-name-of-client-77"
LONG_KEY = "77" + "s" * 198 + "..."
# The type and the key of each one's largest element.
CPP_LARGEST = {
    "g_server->clients": ("chat::Client", NAME),
    "g_server->clients[].second->inbox": ("std::vector<char>", NAME),
    "g_server->by_number": ("std::string", "-77"),
    "g_server->by_pair": ("std::vector<char>", f"({2**64 - 78}, p)"),
    "g_server->names": ("std::string", LONG_KEY),
    "g_server->uploads": ("Upload", None),
    "g_server->queued": ("Upload", None),
    "g_server->log": ("std::string", None),
    "g_server->by_socket": ("Connection", "77"),
    "g_server->open": ("Upload", None),
    "g_server->open_by_number": ("Upload", "77"),
    "g_server->open_in_order": ("Upload", None),
}
LARGEST = {
    "libstdc++": CPP_LARGEST,
    "libc++": CPP_LARGEST,
    "rust": {
        "clients::SERVER.clients": ("clients::Client", "client-77"),
        "clients::SERVER.by_number": ("clients::Client", "-77"),
        "clients::SERVER.by_word": ("Vec<u8>", "large"),
        "clients::SERVER.names": ("Box<str>", LONG_KEY),
        "clients::SERVER.queued": ("clients::Client", None),
    },
    "c": {
        "g_clients": ("client", None),
        "g_buckets": ("entry", None),
        "g_uploads": ("upload", None),
    },
}
PYTHON_LARGEST = {
    "__main__.clients": ("__main__.Client", "private-77-ü"),
    "__main__.by_number": ("bytes", str(-(77 << 70))),
    "__main__.by_pair": ("bytes", "(77, p, 0.5)"),
    "__main__.long_keys": ("str", LONG_KEY),
    "__main__.by_room[]": ("bytes", "room-77"),
    "__main__.log": ("list", None),
}


@pytest.fixture
def server(built, start):
    return start(built("libstdc++"))


def address(server, name):
    return hex(~int(server.ask(name).split()[-1]))


def check_largest(scan, target, wanted):
    for path, (type_, key) in wanted.items():
        [holder] = scan(target, "--holder", path, "--show-contents")["holders"]
        first, *rest = holder["largest"]
        assert (holder["path"], first["type"], first.get("key")) == (path, type_, key)
        assert LARGE <= first["retained_bytes"] < LARGE + 1000, path
        sizes = [each["retained_bytes"] for each in rest]
        assert sizes == sorted(sizes, reverse=True) and 200 <= sizes[-1] < 1000, path


@pytest.mark.parametrize("name", COMMANDS)
def test_the_largest_element_is_found_with_its_key(built, start, scan, name):
    check_largest(scan, start(built(name)), LARGEST[name])


@pytest.mark.x86
@pytest.mark.parametrize("name", sorted({min(PYTHONS), *sorted(PYTHONS)[-2:]}))
def test_python_has_keys_and_its_ids_are_addresses(start, scan, name):
    target = start(PYTHONS[name], SCRIPTS / "clients.py")
    check_largest(scan, target, PYTHON_LARGEST)
    identity = target.ask("id").split()[-1]
    found = scan(target, "--why", identity, "--type", "Client", "--holder", "__main__.clients")
    block = found["inspected_block"]
    assert (block["address"], block["type"]) == (hex(int(identity)), "__main__.Client")
    paths = {each["path"] for each in [block["steps"][-1], *block["other_pointers"]]}
    assert paths >= {"__main__.clients[]", "__main__.latest[]"}
    assert found["inspected_type"]["blocks"] == 300
    assert found["holders"][0]["largest"][0]["address"] == block["address"]
    assert "private-" not in json.dumps(found)


def test_a_holder_has_parts_and_types_and_its_report_reopens(server, scan, tmp_path):
    found = scan(server, "--holder", "g_server.clients", "--show-contents")
    [holder] = found["holders"]
    assert holder["largest"][0]["address"] == address(server, "client")
    assert holder["largest"][1]["key"] == "bob\x1b[2J" and "\x1b" not in found["text"]
    assert sum(each["bytes"] for each in holder["types"]) == holder["retained_bytes"]
    assert {each["name"]: each["blocks"] for each in holder["types"]}["chat::Client"] == 300
    assert "g_server->clients[].second->inbox" in [each["path"] for each in holder["parts"]]
    assert f"chat::Client  key {NAME}" in found["text"] and "by_number" not in found["text"]
    assert heapspy("report", tmp_path / "scan.json", "--show-contents").stdout == found["text"]


def test_a_hash_tables_array_is_no_element(server, scan):
    [holder] = scan(server, "--holder", "g_server->counts", "--show-contents")["holders"]
    assert all(each["retained_bytes"] < 64 for each in holder["largest"])
    assert len({each["key"] for each in holder["largest"]} & {*map(str, range(300))}) == 100


def test_every_path_of_the_tree_opens(built, start, scan):
    target = start(built("c"))
    for path in filter(None, (each.get("path") for each in scan(target)["holder_tree"])):
        assert scan(target, "--holder", path)["holders"][0]["path"] == path


@pytest.mark.parametrize("name", ["chat::Client", "struct Client"])
def test_a_type_has_its_holders_and_addresses(server, scan, name):
    found = scan(server, "--type", name)
    [holder] = found["inspected_type"]["holders"]
    assert (holder["path"], holder["blocks"]) == ("g_server->clients", 300)
    assert found["inspected_type"]["largest"][0]["address"] == address(server, "client")
    assert "g_server->clients" in found["text"] and address(server, "client") in found["text"]


def test_why_gives_the_path_and_the_other_pointers(server, scan):
    client = address(server, "client")
    block = scan(server, "--why", hex(int(client, 16) + 9), "--show-contents")["inspected_block"]
    assert (block["address"], block["offset"], block["type"]) == (client, 9, "chat::Client")
    assert (block["state"], block["holder"]) == ("held", "g_server->clients")
    assert [(step["path"], step["basis"], step.get("key")) for step in block["steps"]] == [
        ("g_server", "declared", None),
        ("g_server->clients", "declared", NAME),
        ("g_server->clients[].second", "declared", None),
    ]
    others = {each["path"]: each["basis"] for each in block["other_pointers"]}
    assert (others["g_latest"], others["g_cookie"]) == ("declared", "guessed")
    assert not any(path.startswith("g_server") for path in others)

    upload = scan(server, "--why", address(server, "upload"))["inspected_block"]
    assert upload["element"]["type"] == "Upload" and len(upload["holds"]) == 2


def test_a_lost_block_says_so(server, scan):
    found = scan(server, "--why", address(server, "lost"), "--type", "Ring")
    assert found["inspected_block"]["state"] == "lost" and "It is lost" in found["text"]
    assert found["inspected_type"]["lost_blocks"] == 2
    block = scan(server, "--why", address(server, "ring"))["inspected_block"]
    assert "lost" in block["state"] and block["steps"] == []
    assert {each["lost"] for each in block["other_pointers"]} == {True}


def test_a_core_answers_alike_and_nothing_private_is_shown(server, scan, tmp_path):
    questions = ["--holder", "g_server->clients", "--type", "std::string"]
    questions += ["--why", address(server, "client"), "-v"]
    core = ["--core", cores.gcore(server, tmp_path)]
    live = scan(server, *questions)
    dumped = scan(None, *core, *questions)
    assert live["holders"] == dumped["holders"]
    assert live["inspected_block"]["steps"] == dumped["inspected_block"]["steps"]
    assert not re.search("private-name|bob|sssss|xxxxx", json.dumps([live, dumped]))
    assert NAME in scan(None, *core, *questions, "--show-contents")["text"]


def test_a_family_is_asked_process_by_process(built, start, scan):
    shell = start("/bin/sh", "-c", f"{built('c')}; exit")
    report = scan(shell, "--follow-children", "--holder", "g_clients")["report"]
    assert [len(each["scan"]["holders"]) for each in report["processes"]] == [0, 1]


def test_mistakes_are_explained(server):
    for options, words in [
        (["--holder", "g_server->client"], "nearest: 'g_server->clients'"),
        (["--holder", ""], "--holder wants a path"),
        (["--type", "Twin"], "could be any of 'chat::Twin', 'mail::Twin'"),
        (["--type", "Clint"], "nearest: 'chat::Client'"),
        (["--why", "0x"], "--why wants an address"),
        (["--why", "0x10"], "the process has no memory there"),
        (["--why", address(server, "freed")], "that memory is free"),
        (["--why", "0x10", "--follow-children"], "--why is for one process"),
        (["--type", "Ring", "--no-holders"], "--type needs the holders"),
        (["--holder", "g_server", "--format", "pprof"], "answered in text or json"),
        (["--browse"], "--browse needs a terminal"),
    ]:
        result = heapspy("scan", "--pid", server.pid, *options)
        assert (result.returncode, result.stdout) == (2, "") and words in result.stderr


def browse(terminal, options):
    terminal.type(f"stty -g > before; {HEAPSPY} scan {options} --browse")
    terminal.await_text("q quit")
    return inspection.children(int(terminal.state("pane_pid")))[0]


def test_the_browser_goes_on_without_the_process(terminal, server):
    client = address(server, "client")
    browse(terminal, f"--pid {server.pid} --show-contents")
    assert inspection.status(server.pid)["TracerPid"] == "0" and server.ask("client")
    assert server.finish() == 0
    assert re.search(r"KiB +\d+% ■{8} +[\d,]+  g_server->", terminal.screen())

    terminal.press("o", "o")
    terminal.await_text("sort: name")
    names = re.findall(r"^ +\d.*%[ ■]+[\d,]+  (.*?)(?:  |$)", terminal.screen(), re.MULTILINE)
    assert names == sorted(names)
    terminal.press(*["Down"] * names.index("g_server->clients"), "Enter", "o")
    terminal.await_text(f"{client}  {NAME}  chat::Client")
    assert "bob\\x1b[2J" in terminal.screen() and "1 of 100" in terminal.screen()
    terminal.press("End")
    terminal.await_text("100 of 100")
    terminal.press("Home", "Right")
    terminal.await_text(f"It is held by g_server->clients, under the key {NAME}")
    assert re.search(r"declared +also g_latest", terminal.screen())
    terminal.press("Left", "Tab")
    terminal.await_text("[Parts]")
    terminal.press("Tab", "Enter")
    terminal.await_text("[Held by]")

    for width, height in ((9, 2), (140, 40)):
        terminal.tmux("resize-window", "-x", width, "-y", height)
    wait_until(lambda: "q quit" in terminal.screen().splitlines()[39], "it fills the window")
    terminal.press("q")
    terminal.await_text("Cost: longest pause")
    terminal.check_restored()


def test_the_browser_opens_a_core_where_it_is_told_and_shows_no_keys(terminal, server, tmp_path):
    pid = browse(terminal, f"--core {cores.gcore(server, tmp_path)} --holder g_server.clients")
    assert re.search(rf"{address(server, 'client')} +chat::Client", terminal.screen())
    assert "private" not in terminal.screen()
    terminal.press("C-z")
    terminal.await_text("Stopped")
    terminal.type("fg")
    terminal.await_text("[Largest]")
    os.kill(pid, signal.SIGTERM)
    terminal.check_restored()
