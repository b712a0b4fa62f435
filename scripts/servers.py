"""Real OpenSearch and Loki servers on loopback, for as long as a check needs them."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

OPENSEARCH = "opensearch=3.5"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def call(url: str, body: Any = None, method: str | None = None, headers: dict[str, str] | None = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"content-type": "application/json"} | (headers or {}), method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as reply:
        return json.load(reply) if "json" in reply.headers.get("content-type", "") else reply.read()


def wait_until(condition: Callable[[], object], seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def install(prefix: Path, *packages: str) -> None:
    create = ["micromamba", "create", "--quiet", "--yes", "--override-channels", "--channel=conda-forge"]
    subprocess.run([*create, f"--prefix={prefix}", *packages], check=True)


@contextmanager
def background(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(command: list[str], ready_url: str, directory: Path, **options: Any) -> Iterator[None]:
    log = directory / "server.log"
    with log.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file, **options) as server:

        def is_ready() -> bool:
            assert server.poll() is None, log.read_text()[-4000:]
            try:
                return call(ready_url) is not None
            except OSError:
                return False

        try:
            wait_until(is_ready)
            yield
        finally:
            server.kill()


@contextmanager
def opensearch(directory: Path) -> Iterator[str]:
    """Installs it from conda-forge into the directory. Gives its URL."""
    prefix, port = directory / "conda", free_port()
    install(prefix, "--always-copy", OPENSEARCH)
    home = prefix / "libexec/opensearch"
    (home / "plugins").mkdir(exist_ok=True)
    # It refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    if user:
        directory.chmod(0o755)
        for path in [home, *home.rglob("*")]:
            shutil.chown(path, user)
    settings = ["discovery.type=single-node", "network.host=127.0.0.1", f"http.port={port}"]
    settings += [f"transport.port={free_port()}", "cluster.routing.allocation.disk.threshold_enabled=false"]
    command = [str(home / "bin/opensearch"), *(f"-E{setting}" for setting in settings)]
    environment = {"PATH": "/usr/bin:/bin", "OPENSEARCH_JAVA_HOME": str(prefix / "lib/jvm")}
    url = f"http://127.0.0.1:{port}"
    with serving(command, f"{url}/_cluster/health?wait_for_status=yellow", directory, env=environment, user=user):
        yield url


@contextmanager
def loki(directory: Path) -> Iterator[str]:
    """Runs the one on PATH, with its default limits and with tenants. Gives its URL."""
    port, config = free_port(), directory / "loki.yaml"
    schema = {"from": "2020-01-01", "store": "tsdb", "object_store": "filesystem", "schema": "v13"}
    settings = {
        "analytics": {"reporting_enabled": False},
        "server": {
            "http_listen_address": "127.0.0.1",
            "http_listen_port": port,
            "grpc_listen_address": "127.0.0.1",
            "grpc_listen_port": free_port(),
        },
        "common": {
            "instance_addr": "127.0.0.1",
            "path_prefix": str(directory),
            "storage": {"filesystem": {"chunks_directory": f"{directory}/c", "rules_directory": f"{directory}/r"}},
            "replication_factor": 1,
            "ring": {"kvstore": {"store": "inmemory"}},
        },
        "ingester": {"lifecycler": {"min_ready_duration": "0s"}},
        "limits_config": {"max_entries_limit_per_query": 100_000},
        "schema_config": {"configs": [schema | {"index": {"prefix": "index_", "period": "24h"}}]},
    }
    config.write_text(json.dumps(settings))
    with serving(["loki", f"-config.file={config}"], f"http://127.0.0.1:{port}/ready", directory):
        yield f"http://127.0.0.1:{port}"
