"""--serve, with the programs that scrape it."""

import http.client
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import urllib.parse

import pytest

from support import inspection
from support.network import Collector
from support.processes import HEAPSPY, ROOT, TARGETS, Child, Spy, heapspy, wait_until
from support.reports import line_of, total
from support.servers import free_port

FLEET = ROOT / "packaging" / "fleet"


def address_of(watch):
    [line] = [message for message in watch.messages if "serving on" in message]
    return urllib.parse.urlsplit(line.split()[-1]).netloc


def fetch(address, path, method="GET", **headers):
    connection = http.client.HTTPConnection(address, timeout=30)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def checked_metrics(address):
    status, text = fetch(address, "/metrics")
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    assert status == 200
    rows = (line.rsplit(" ", 1) for line in text.decode().splitlines() if line[0] != "#")
    return {series: float(value) for series, value in rows}


@pytest.mark.needs("readers")
def test_prometheus_fires_the_alert_for_the_leak_alone(start, spy, keep, tmp_path):
    leaky = address_of(spy(start("steady_load", *["sometimes-leak"] * 4), "--serve", 0))
    healthy = address_of(spy(start("steady_load", "cache", "sawtooth", "quiet"), "--serve", 0))
    settings = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "500ms"},
        "rule_files": [str(FLEET / "heapspy.rules.yml")],
        "scrape_configs": [{"job_name": "spy", "static_configs": [{"targets": [leaky, healthy]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    server = f"127.0.0.1:{free_port()}"
    command = [
        "prometheus",
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={server}",
    ]
    keep(Child(command, stderr=subprocess.DEVNULL))

    def query(expression):
        try:
            status, body = fetch(server, "/api/v1/query?query=" + urllib.parse.quote(expression))
        except ConnectionError:
            return []
        return (
            [row["metric"] for row in json.loads(body)["data"]["result"]] if status == 200 else []
        )

    firing = 'max_over_time(ALERTS{alertstate="firing"}[1h])'
    wait_until(lambda: query(firing) and len(query("heapspy_samples_total > 0")) == 2, "it fires")
    [alert] = query(firing)
    assert (alert["alertname"], alert["instance"]) == ("HeapspyLeak", leaky)
    assert alert["function"] == "sometimes_leak"
    assert alert["line"] == str(line_of("steady_load.cpp", "xmalloc(200)"))


@pytest.mark.needs("readers")
def test_the_slower_alerts_wait(tmp_path):
    place = 'function="f",file="a.c",line="3"'
    series = {
        f"heapspy_finding_live_bytes{{{place}}}": "0+6000x90",
        f"heapspy_finding_growth_bytes_per_second{{{place}}}": "100x90",
        'heapspy_process_time_to_limit_seconds{program="p"}': "7200-60x90",
    }
    count = 'count(ALERTS{alertstate="firing"}) or vector(0)'
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": count, "eval_time": time, "exp_samples": [{"labels": "{}", "value": firing}]}
            for time, firing in [("10m", 0), ("20m", 1), ("70m", 2)]
        ],
    }
    settings = {"rule_files": [str(FLEET / "heapspy.rules.yml")], "tests": [test]}
    (tmp_path / "test.yml").write_text(json.dumps(settings))
    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], check=True)


@pytest.mark.needs("readers")
def test_every_page_agrees_with_the_ledger(start, spy, kind, validate, tmp_path):
    target = start("plain_leaker")
    watch = spy(target, "--exact", "--serve", 0, "--breakpoints", kind)
    address = address_of(watch)
    target.ask("")

    def so_far():
        return json.loads(fetch(address, "/report.json")[1])

    wait_until(lambda: total(so_far(), "static_keeper", "live_bytes") == 2000, "all is counted")
    validate(report := so_far())
    live = [value for name, value in checked_metrics(address).items() if "verdict=" in name]
    assert sum(live) == sum(site["live_bytes"] for site in report["sites"])
    top = subprocess.check_output(
        [
            "go",
            "tool",
            "pprof",
            "-top",
            "-nodefraction=0",
            "-unit=B",
            f"http://{address}/debug/pprof/heap",
        ],
        env={"PATH": "/usr/bin:/usr/local/go/bin", "HOME": tmp_path},
        text=True,
    )
    assert [row.split()[3] for row in top.splitlines() if "static_keeper" in row] == ["2000B"]
    status, page = fetch(address, "/")
    assert status == 200 and b"flamegraph" in page and b"static_keeper" in page
    assert total(watch.finish(), "static_keeper", "live_bytes") == 2000


@pytest.mark.needs("readers")
def test_series_are_bounded_and_names_stay_text(start, spy, build, tmp_path):
    leaks = [f'#line {n + 1} "a\\"b\\\\c\\nd.c"\nsink = malloc(100);' for n in range(60)]
    source = tmp_path / "many.c"
    source.write_text(
        "#include <stdlib.h>\n#include <unistd.h>\nvoid* volatile sink;\nint main(void) {"
        'if (write(1, "ready\\n", 6)) while (!usleep(5000)) {\n' + "\n".join(leaks) + "}}"
    )
    address = address_of(spy(start(build(source, "gcc")), "--exact", "--serve", 0))
    wait_until(lambda: checked_metrics(address)["heapspy_findings"] == 60, "all are found")
    series = [name for name in checked_metrics(address) if "finding_live_bytes" in name]
    assert len(series) == 20 and 'a\\"b\\\\c\\\\x0ad.c' in series[0]


def test_it_is_read_only_on_loopback_and_unprivileged(start, spy):
    target = start("idle")
    watch = spy(target, "--serve", ":0")
    address = address_of(watch)
    assert address.startswith("127.0.0.1:")
    assert fetch(address, "/metrics", "POST")[0] == 405
    assert fetch(address, "/../etc/passwd")[0] == 404
    assert fetch(address, "/", Host="rebound.invalid")[0] == 403
    [front] = inspection.children(watch.pid)
    assert int(inspection.status(front)["CapEff"], 16) == 0
    assert not any("/proc/" in path for path in inspection.descriptors(front).values())
    with socket.create_connection(address.split(":")) as idle:
        idle.sendall(b"GET /metr")
        assert fetch(address, "/metrics")[0] == 200
        assert watch.finish()["processes"][0]["restored"]
    with pytest.raises(ConnectionError):
        fetch(address, "/")


@pytest.mark.needs("readers")
def test_the_watch_outlives_its_server(start, spy):
    watch = spy(start("steady_load", "leak"), "--serve", 0)
    [front] = inspection.children(watch.pid)
    subprocess.run(["kill", f"-{signal.SIGKILL.value}", str(front)], check=True)
    assert watch.await_message("heapspy: the HTTP server has ended")
    assert checked_metrics(address_of(watch))["heapspy_processes"] == 1
    assert watch.finish()["processes"][0]["restored"]


@pytest.mark.needs("readers")
def test_slow_and_endless_requests_hold_nobody_up(start, spy, keep):
    watch = spy(start("idle"), "--serve", 0)
    address = address_of(watch)
    front = inspection.children(watch.pid)[0]

    def begin(text):
        client = keep(socket.create_connection(address.split(":"), timeout=30))
        client.sendall(text)
        return client

    slow = [begin(b"GET /metr") for _ in range(300)]
    assert begin(b"GET /" + b"a" * 100_000).recv(100).startswith(b"HTTP/1.1 431")
    assert begin(b"nonsense\r\n\r\n").recv(100).startswith(b"HTTP/1.1 400")
    assert checked_metrics(address)["heapspy_processes"] == 1
    slow[-1].sendall(b"ics HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert slow[-1].recv(100).startswith(b"HTTP/1.1 200")
    assert slow[-2].recv(100).startswith(b"HTTP/1.1 408")
    assert front in inspection.children(watch.pid)


@pytest.mark.parametrize(
    "target, options", [(["steady_load", "leak"], []), (["prefork"], ["--follow-children"])]
)
@pytest.mark.needs("readers")
def test_lost_memory_reaches_the_metrics(start, spy, target, options):
    address = address_of(spy(start(*target), "--serve", 0, "--scan-every", "500ms", *options))
    lost = 'heapspy_live_bytes{verdict="lost"}'
    wait_until(lambda: checked_metrics(address)[lost] > 0, "a scan has found it")
    assert any(
        value > 0 for name, value in checked_metrics(address).items() if "process_lost" in name
    )


@pytest.mark.jumps
@pytest.mark.needs("readers")
def test_the_sidecar_waits_for_its_service_and_outlasts_a_restart(start, keep, tmp_path):
    program = shutil.copy(TARGETS / "prefork", tmp_path / f"service-{os.getpid()}")
    manifest = (FLEET / "kubernetes.yml").read_text()
    ours = {"my-service": program.name, "0.0.0.0:9464": "0"}
    command = json.loads(re.search(r"command: (\[.*?\])", manifest, re.DOTALL)[1])
    sidecar = keep(Spy(None, *(ours.get(word, word) for word in command[1:]), wait=False))
    assert sidecar.await_message("heapspy: waiting: there is no process")
    address = address_of(sidecar)
    assert checked_metrics(address)["heapspy_processes"] == 0
    for _ in range(2):
        service = start(program)
        series = f'heapspy_process_resident_bytes{{pid="{service.numbers("list")[0]}"'
        wait_until(
            lambda: any(name.startswith(series) for name in checked_metrics(address)),
            "it is watched",
        )
        service.close()
        assert sidecar.await_message("heapspy: waiting: there is no process")
    sidecar.signal(signal.SIGTERM)
    assert sidecar.wait() == 0


def test_the_unit_watches_the_workers_too(start, keep, tmp_path):
    master = start("prefork")
    (tmp_path / "systemctl").write_text(f"#!/bin/sh\necho {master.pid}\n")
    (tmp_path / "systemctl").chmod(0o755)
    line = re.search(
        r"^ExecStart=(.*)", (FLEET / "heapspy@.service").read_text().replace("\\\n", ""), re.M
    )[1]
    environment = {
        "PATH": f"{tmp_path}:{HEAPSPY.parent}:/usr/bin",
        "STATE_DIRECTORY": str(tmp_path),
        "HEAPSPY_OPTIONS": "--duration 0.5",
    }
    command = shlex.split(line.replace("$$", "$").replace("%i", "app"))
    assert keep(Child(command, environment, stdout=subprocess.DEVNULL)).wait() == 0
    assert len(json.loads((tmp_path / "app.json").read_text())["processes"]) == 5


@pytest.mark.needs("readers")
def test_a_collector_serves_a_family_that_a_device_records(start, spy, keep):
    collector = keep(Collector("--serve", 0))
    master = start("prefork")
    spy(master, "--follow-children", "--record", collector.url)
    count = 1 + len(master.numbers("list"))
    address = address_of(collector)
    wait_until(lambda: checked_metrics(address)["heapspy_processes"] == count, "all have come")


def test_what_cannot_be_served_is_refused_before_the_attach(start, tmp_path):
    target = start("idle")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for address, program, cause in [
            (taken.getsockname()[1], HEAPSPY, "Address already in use"),
            ("http://x", HEAPSPY, "--serve wants HOST:PORT"),
            (0, shutil.copy(HEAPSPY, tmp_path), "--serve needs"),
        ]:
            result = heapspy("-p", target.pid, "--serve", address, program=program)
            assert result.returncode == 2 and cause in result.stderr
            assert "attached" not in result.stderr
