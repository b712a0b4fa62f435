#!/usr/bin/env python3
"""Ships to SeaweedFS, which checks signatures, through kill -9, and reads the archive with DuckDB. Needs micromamba."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import Any

import duckdb
import pyarrow.fs

from servers import background, free_port, install, is_listening, wait_until

KEYS = {"AWS_ACCESS_KEY_ID": "lograil", "AWS_SECRET_ACCESS_KEY": "s3cret+/="}


class Store:
    def __init__(self, program: Path, directory: Path, port: int) -> None:
        self.program, self.directory, self.port = program, directory, port
        self.client = pyarrow.fs.S3FileSystem(
            access_key=KEYS["AWS_ACCESS_KEY_ID"],
            secret_key=KEYS["AWS_SECRET_ACCESS_KEY"],
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{port}",
            allow_bucket_creation=True,
        )

    def command(self, target: str, *flags: str) -> list[str]:
        endpoint = f"--s3-endpoint=http://127.0.0.1:{self.port}"
        return [str(self.program), "a.log", "--state-dir=state", f"--to=s3=s3://{target}", endpoint, *flags]

    def run(self, target: str, *flags: str, **variables: str) -> subprocess.CompletedProcess[str]:
        command, environment = self.command(target, "--no-follow", *flags), KEYS | variables
        return subprocess.run(command, cwd=self.directory, env=environment, capture_output=True, text=True, check=False)

    def objects(self, prefix: str) -> list[Any]:
        selector = pyarrow.fs.FileSelector(prefix, recursive=True, allow_not_found=True)
        return [info for info in self.client.get_file_info(selector) if info.is_file and info.base_name[0] != "."]

    def download(self, prefix: str) -> Path:
        for info in self.objects(prefix):
            path = self.directory / "copy" / info.path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.client.open_input_file(info.path).read())
        return self.directory / "copy" / prefix

    def start_afresh(self, records: list[dict[str, Any]]) -> None:
        shutil.rmtree(self.directory / "state", ignore_errors=True)
        (self.directory / "a.log").write_text("")
        self.append(records)

    def append(self, records: list[dict[str, Any]]) -> None:
        with (self.directory / "a.log").open("a") as log:
            log.writelines(json.dumps(record) + "\n" for record in records)


@contextmanager
def seaweedfs(program: Path, directory: Path) -> Iterator[Store]:
    install(directory / "conda", "seaweedfs")
    keys = {"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "lograil", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.{name}": free_port() for part in ["master", "volume", "filer", "s3"] for name in ["port", "port.grpc"]
    }
    flags = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=100"]
    flags += ["-dir=.", "-volume.max=50", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    flags += [f"-{name}={port}" for name, port in ports.items()]
    command = [str(directory / "conda/bin/weed"), "server", *flags]
    with background(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_until(lambda: is_listening(ports["s3.port"]))
        store = Store(program, directory, ports["s3.port"])
        store.client.create_dir("logs")
        yield store


def check_failures_hold_the_output(store: Store) -> None:
    store.start_afresh([{"n": 1}])
    wrong = store.run("logs/held/", "--retry-for=200ms", AWS_SECRET_ACCESS_KEY="wr0ng")
    assert wrong.returncode == 74 and "SignatureDoesNotMatch" in wrong.stderr and "wr0ng" not in wrong.stderr, wrong
    assert store.run("logs/held/").returncode == 0
    assert duckdb.execute(f"SELECT n FROM '{store.download('logs/held')}/*.json.gz'").fetchall() == [(1,)]


def check_parts(store: Store) -> None:
    random = Random(1)
    store.start_afresh([{"n": n, "noise": random.randbytes(500).hex()} for n in range(40_000)])
    assert store.run("logs/parts/").returncode == 0
    [whole] = store.objects("logs/parts")
    assert whole.size > 16 << 20, whole
    found = duckdb.execute(f"SELECT n FROM '{store.download('logs/parts')}/*.json.gz'").fetchall()
    assert found == [(n,) for n in range(40_000)]


def check_parquet_through_kills(store: Store) -> None:
    def record(n: int) -> dict[str, Any]:
        # The type of `code` changes between two runs.
        code = n if n < 40_000 else f"E{n}"
        app = ["web", "a b/é"][n % 2]
        return {"time": f"2026-01-0{1 + n // 60_000}T10:00:00Z", "level": "info", "app": app, "n": n, "code": code}

    target, flags = "logs/lake/app={app}/dt=%F/", ["-oparquet", "--compress=zstd", "--roll-size=512KiB"]

    def kill_after_some_uploads() -> None:
        wanted = len(store.objects("logs/lake")) + 3
        with background(store.command(target, *flags), cwd=store.directory, env=KEYS):
            wait_until(lambda: len(store.objects("logs/lake")) >= wanted)

    store.start_afresh([])
    for start in range(0, 120_000, 40_000):
        store.append([record(n) for n in range(start, start + 40_000)])
        kill_after_some_uploads()
    assert store.run(target, *flags).returncode == 0
    assert not list((store.directory / "state").glob(".lograil-partial-*"))

    logs = f"read_parquet('{store.download('logs/lake')}/**/*.parquet', hive_partitioning = true, union_by_name = true)"
    query = (
        f"SELECT app, dt::TEXT, _level, count(DISTINCT n), count(DISTINCT code) FROM {logs} GROUP BY ALL ORDER BY ALL"
    )
    days = [("2026-01-01", "info", 30_000, 20_000), ("2026-01-02", "info", 30_000, 0)]
    assert duckdb.execute(query).fetchall() == [(app, *day) for app in ["a b/é", "web"] for day in days]
    misfits = f"SELECT count(DISTINCT n) FROM {logs} WHERE (_extra ->> 'code') = 'E' || n"
    assert duckdb.execute(misfits).fetchall() == [(80_000,)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lograil", type=Path)
    program = parser.parse_args().lograil.resolve()
    # Amazon's client, which pyarrow has, would otherwise ask the machine's metadata service for a region.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with tempfile.TemporaryDirectory() as directory, seaweedfs(program, Path(directory)) as store:
        for check in [check_failures_hold_the_output, check_parts, check_parquet_through_kills]:
            check(store)
            print(f"{check.__name__}: ok")


if __name__ == "__main__":
    main()
