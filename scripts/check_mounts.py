#!/usr/bin/env python3
"""Follows logs on a FUSE mount that hangs, beside a pipeline that must go on. Needs /dev/fuse and user namespaces."""

import argparse
import ctypes
import errno
import os
import socket
import stat
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from servers import free_port, wait_until

LOOKUP, FORGET, GETATTR, OPEN, READ, RELEASE, INIT = 1, 2, 3, 14, 15, 18, 26
OPENDIR, READDIR, RELEASEDIR, INTERRUPT, BATCH_FORGET = 27, 28, 29, 36, 42
ROOT, LOG = 1, 2
DIRECT_IO, DETACH = 1, 2
# The tracker reads a file's first 64 KiB and its last bytes. Only a scanner reads what lies between.
MIDDLE = range(1 << 20, 3 << 20)
PATIENCE = 40

Hangs = Callable[[int, bytes], bool]


def numbered(prefix: str, numbers: range) -> str:
    return "".join(f"{prefix} {number}\n" for number in numbers)


class Mount:
    """A file system with the one file `far.log`. It keeps back its answers to the requests for which `hangs` holds."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text.encode()
        self.hangs: Hangs = lambda _opcode, _body: False
        self.kept: list[bytes] = []
        self.lock = threading.Lock()
        self.device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={self.device},rootmode=40000,user_id=0,group_id=0".encode()
        if ctypes.CDLL(None, use_errno=True).mount(b"far", bytes(path), b"fuse", 0, options) != 0:
            raise OSError(ctypes.get_errno(), "cannot mount")
        threading.Thread(target=self.serve, daemon=True).start()

    def hang(self, hangs: Hangs) -> None:
        with self.lock:
            self.hangs = hangs

    def recover(self) -> None:
        with self.lock:
            self.hangs = lambda _opcode, _body: False
            while self.kept:
                self.reply(self.kept.pop(0))

    def unmount(self) -> None:
        self.recover()
        ctypes.CDLL(None).umount2(bytes(self.path), DETACH)

    def serve(self) -> None:
        while True:
            try:
                request = os.read(self.device, 1 << 20)
            except OSError:
                return
            opcode = struct.unpack_from("I", request, 4)[0]
            with self.lock:
                if opcode in (FORGET, BATCH_FORGET, INTERRUPT):
                    continue
                if self.hangs(opcode, request[40:]):
                    self.kept.append(request)
                else:
                    self.reply(request)

    def reply(self, request: bytes) -> None:
        _, opcode, unique, node = struct.unpack_from("IIQQ", request)
        answer = self.answer(opcode, node, request[40:])
        error, body = (-answer, b"") if isinstance(answer, int) else (0, answer)
        os.write(self.device, struct.pack("IiQ", 16 + len(body), error, unique) + body)

    def attributes(self, node: int) -> bytes:
        mode, size = (stat.S_IFDIR | 0o755, 0) if node == ROOT else (stat.S_IFREG | 0o644, len(self.text))
        return struct.pack("6Q10I", node, size, 0, 0, 0, 0, 0, 0, 0, mode, 1, 0, 0, 0, 4096, 0)

    def answer(self, opcode: int, node: int, body: bytes) -> bytes | int:
        """Gives the body of the reply, or an error number. Nothing may be cached."""
        if opcode == INIT:
            return struct.pack("4I2HI", 7, 22, 0, 0, 16, 12, 4096)
        if opcode == LOOKUP:
            return (
                struct.pack("4Q2I", LOG, 0, 0, 0, 0, 0) + self.attributes(LOG) if body == b"far.log\0" else errno.ENOENT
            )
        if opcode == GETATTR:
            return bytes(16) + self.attributes(node)
        if opcode in (OPEN, OPENDIR):
            return struct.pack("Q2I", 0, DIRECT_IO if opcode == OPEN else 0, 0)
        if opcode in (READ, READDIR):
            _, offset, size = struct.unpack_from("2QI", body)
            listing = struct.pack("2Q2I", LOG, 1, 7, stat.S_IFREG >> 12) + b"far.log\0" if offset == 0 else b""
            return self.text[offset : offset + size] if opcode == READ else listing
        return b"" if opcode in (RELEASE, RELEASEDIR) else errno.ENOSYS


class Run:
    """One pipeline follows the mount. Another follows a file on the disk, and listens."""

    def __init__(self, program: Path, directory: Path) -> None:
        self.directory, self.port, self.sent = directory, free_port(), 0
        outputs = "outputs: {{to: file={}.out, layout: raw}}"
        (directory / "c.yaml").write_text(
            "state_dir: state\nthreads: 2\npipelines:\n"
            f"  far: {{inputs: 'mount/*.log', poll: true, {outputs.format('far')}}}\n"
            f"  near: {{inputs: [near.log, 'tcp://{self.port}'], {outputs.format('near')}}}\n"
        )
        with (directory / "errors").open("w") as errors:
            self.process = subprocess.Popen([program, "--config", "c.yaml"], cwd=directory, stderr=errors)
        self.says("listening on")

    def read(self, name: str) -> str:
        path = self.directory / name
        return path.read_text() if path.exists() else ""

    def says(self, words: str) -> None:
        wait_until(lambda: words in self.read("errors"), PATIENCE)

    def check_that_the_other_pipeline_goes_on(self) -> None:
        self.sent += 1
        with (self.directory / "near.log").open("a") as log:
            log.write(f"file {self.sent}\n")
        with socket.create_connection(("127.0.0.1", self.port)) as client:
            client.sendall(f"client {self.sent}\n".encode())
        wait_until(lambda: self.read("near.out").count("\n") == 2 * self.sent, PATIENCE)


@contextmanager
def mounted(text: str) -> Iterator[Mount]:
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / "mount").mkdir()
        mount = Mount(Path(directory) / "mount", text)
        try:
            yield mount
        finally:
            mount.unmount()


@contextmanager
def running(program: Path, mount: Mount) -> Iterator[Run]:
    run = Run(program, mount.path.parent)
    try:
        yield run
    finally:
        run.process.kill()
        mount.recover()
        run.process.wait()


def reads_the_middle(opcode: int, body: bytes) -> bool:
    return opcode == READ and struct.unpack_from("2Q", body)[1] in MIDDLE


@contextmanager
def running_into_a_hang(program: Path, mount: Mount, hangs: Hangs) -> Iterator[Run]:
    """Gives the run once it has reported the hang, and its other pipeline has been seen to go on."""
    mount.hang(hangs)
    with running(program, mount) as run:
        run.says("the files of the pipeline far wait for it")
        run.check_that_the_other_pipeline_goes_on()
        yield run


def check_a_hang(program: Path, name: str, hangs: Hangs) -> None:
    text = numbered("line", range(400_000))
    with mounted(text) as mount, running_into_a_hang(program, mount, hangs) as run:
        mount.recover()
        run.says("answers the pipeline far again")
        wait_until(lambda: run.read("far.out") == text, PATIENCE)
    print(f"a mount that hangs {name} stops no other pipeline, and is read whole when it answers")


def check_a_stop(program: Path) -> None:
    text = numbered("line", range(400_000))
    with mounted(text) as mount:
        with running_into_a_hang(program, mount, reads_the_middle) as run:
            run.process.terminate()
            run.says("gave up on file=")
            # The kernel lets no process end while a FUSE server has one of its requests in hand.
            mount.recover()
            run.process.wait(60)
        with running(program, mount) as run:
            wait_until(lambda: run.read("far.out") == text, PATIENCE)
            assert run.read("near.out").count("\n") == 2
    print("a stop does not wait for a mount that hangs, and the next run loses and repeats nothing")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the path of lograil")
    parser.add_argument("--unshared", action="store_true", help="it has namespaces of its own already")
    arguments = parser.parse_args()
    if not arguments.unshared:
        os.execvp("unshare", ["unshare", "--map-root-user", "--mount", sys.executable, *sys.argv, "--unshared"])
    program = arguments.program.resolve()
    check_a_hang(program, "from the start", lambda opcode, _body: opcode != INIT)
    check_a_hang(program, "at a listing", lambda opcode, _body: opcode == READDIR)
    check_a_hang(program, "in the middle of a file", reads_the_middle)
    check_a_stop(program)


if __name__ == "__main__":
    main()
