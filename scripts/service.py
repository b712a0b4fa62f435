"""lograil as a service, for as long as a check needs it."""

import argparse
import json
import logging
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from receivers import Certificates
from servers import call, free_port, wait_until


class Service:
    def __init__(self, program: Path, directory: Path) -> None:
        self.program, self.directory = program, directory
        self.admin = f"http://127.0.0.1:{free_port()}"
        certificates = Certificates(directory)
        certificates.server.private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")

    @contextmanager
    def running(self, flags: str) -> Iterator[list[int]]:
        """Gives the ports of the listeners that have one. Records go to out.json."""
        messages = self.directory / "messages"
        command = [str(self.program), *shlex.split(flags), "--to", "file=out.json", "--admin", self.admin[7:]]
        with messages.open("w") as file, subprocess.Popen(command, cwd=self.directory, stderr=file) as process:
            self.process = process
            try:
                wait_until(lambda: process.poll() is not None or "diagnostics" in messages.read_text())
                assert process.poll() is None, messages.read_text()
                addresses = [listener["address"] for listener in self.status()["listeners"]]
                yield [int(address.split(":")[1]) for address in addresses if address]
            finally:
                process.terminate()

    def status(self) -> Any:
        return call(f"{self.admin}/status")

    def records(self, count: int) -> list[Any]:
        wait_until(lambda: self.status()["outputs"][-1]["records_delivered"] >= count, 60)
        return [json.loads(line) for line in (self.directory / "out.json").read_text().splitlines()]


def run_checks(description: str | None, checks: Mapping[str, Callable[[Service], None]]) -> None:
    """Runs the checks that the command line asks for, each in a directory of its own."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("lograil", type=Path)
    parser.add_argument("--only", choices=checks)
    arguments = parser.parse_args()
    logging.basicConfig()
    for name in [arguments.only] if arguments.only else checks:
        with tempfile.TemporaryDirectory() as directory:
            checks[name](Service(arguments.lograil.resolve(), Path(directory)))
        print(f"{name}: ok")
