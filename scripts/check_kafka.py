#!/usr/bin/env python3
"""Checks both directions of Kafka with kcat as the other side, also with TLS and SASL. The broker is kcat's mock."""

import argparse
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from receivers import Certificates
from sasl_front import PASSWORD, USER, sasl_front
from servers import background, wait_until


class Cluster:
    def __init__(self, program: Path, directory: Path, port: int) -> None:
        self.program, self.directory, self.port = program, directory, port
        self.address = f"127.0.0.1:{port}"

    def kcat(self, *flags: str, text: str = "") -> list[str]:
        command = ["kcat", "-q", "-b", self.address, *flags]
        ended = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True, timeout=60)
        return ended.stdout.splitlines()

    def lograil(self, *flags: str, text: str = "") -> subprocess.CompletedProcess[str]:
        command = [str(self.program), "--no-follow", *flags]
        return subprocess.run(
            command, input=text, cwd=self.directory, capture_output=True, text=True, check=False, timeout=60
        )


@contextmanager
def mock_cluster(program: Path, directory: Path) -> Iterator[Cluster]:
    log = directory / "mock.log"
    command = ["kcat", "-C", "-t", "idle", "-b", "127.0.0.1:1", "-X", "test.mock.num.brokers=1"]
    with log.open("w") as file, background(command, stderr=file):
        announcement = re.compile(r"replaced with 127\.0\.0\.1:(\d+)\n")
        wait_until(lambda: announcement.search(log.read_text()), 30)
        yield Cluster(program, directory, int(announcement.findall(log.read_text())[0]))


def check_kcat_reads(cluster: Cluster) -> None:
    records = [{"user": f"ü{n % 20}", "n": n} for n in range(3000)]
    text = "".join(json.dumps(record) + "\n" for record in records)
    # kcat places each key as Java's producers do.
    keys = "".join(f"ü{n}:\n" for n in range(20))
    cluster.kcat("-P", "-t", "keys", "-K:", "-X", "partitioner=murmur2_random", text=keys)
    places = set(cluster.kcat("-C", "-e", "-t", "keys", "-f", "%k %p\n"))
    for codec in ["none", "gzip", "zstd"]:
        flags = [f"--to=kafka={cluster.address}/{codec}", f"--compress={codec}", "--kafka-key=user"]
        assert cluster.lograil(*flags, text=text).returncode == 0
        messages = [line.split("\t") for line in cluster.kcat("-C", "-e", "-t", codec, "-f", "%k %p\t%h\t%s\n")]
        assert {place for place, _, _ in messages} == places
        assert all("host" in json.loads(header.removeprefix("lograil.origin=")) for _, header, _ in messages)
        values = sorted((json.loads(value) for _, _, value in messages), key=lambda value: value["n"])
        assert [{"user": value["user"], "n": value["n"]} for value in values] == records


def check_kcat_writes(cluster: Cluster) -> None:
    source = [f"kafka://{cluster.address}/theirs?group=g", "--kafka-option=session.timeout.ms=3000"]
    for start, codec in [(0, "snappy"), (1000, "lz4")]:
        lines = [f"n={n} é" for n in range(start, start + 1000)]
        cluster.kcat("-P", "-t", "theirs", "-z", codec, "-H", "lograil.origin=nonsense", text="\n".join(lines))
        assert sorted(cluster.lograil(*source, "-oraw").stdout.splitlines()) == sorted(lines)


def check_tls_and_sasl(cluster: Cluster) -> None:
    certificates = Certificates(cluster.directory)
    mechanisms = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
    identity = ["--client-cert=client.pem", "--client-key=client.key"]
    with sasl_front(cluster.port, certificates.for_sockets()) as port:

        def ship(password: str, authority: str, mechanism: str) -> subprocess.CompletedProcess[str]:
            flags = [f"--to=kafka=tls://{USER}:{password}@127.0.0.1:{port}/secure", f"--ca-file={authority}", *identity]
            flags += [f"--kafka-option=sasl.mechanism={mechanism}", "-oraw", "--retry-for=100ms"]
            return cluster.lograil(*flags, text=f"{mechanism}\n")

        for mechanism in mechanisms:
            ended = ship(PASSWORD, "ca.pem", mechanism)
            assert ended.returncode == 0, ended
        for password, authority, cause in [("wr0ng", "ca.pem", "SASL"), (PASSWORD, "other.pem", "verify failed")]:
            ended = ship(password, authority, "SCRAM-SHA-512")
            assert ended.returncode == 74 and cause in ended.stderr and password not in ended.stderr, ended

        options = ["ssl.ca.location=ca.pem", "ssl.certificate.location=client.pem", "ssl.key.location=client.key"]
        source = f"kafka+tls://{USER}:{PASSWORD}@127.0.0.1:{port}/secure?group=secure"
        ended = cluster.lograil(source, *(f"--kafka-option={option}" for option in options), "-oraw")
        assert sorted(ended.stdout.splitlines()) == mechanisms, ended


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lograil", type=Path)
    program = parser.parse_args().lograil.resolve()
    with tempfile.TemporaryDirectory() as directory, mock_cluster(program, Path(directory)) as cluster:
        for check in [check_kcat_reads, check_kcat_writes, check_tls_and_sasl]:
            check(cluster)
            print(f"{check.__name__}: ok")


if __name__ == "__main__":
    main()
