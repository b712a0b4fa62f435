"""TLS and SASL in front of a mock Kafka broker, which has neither."""

import hashlib
import hmac
import socket
import socketserver
import ssl
import struct
import threading
from base64 import b64decode, b64encode
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

USER, PASSWORD = "agent", "s3cret"
API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE = 18, 17, 36
AUTHENTICATION_FAILED = 58


def read_frame(stream: Any) -> bytes:
    (length,) = struct.unpack(">i", stream.read(4))
    return bytes(stream.read(length))


def framed(message: bytes) -> bytes:
    return struct.pack(">i", len(message)) + message


def exchange(mechanism: str) -> Generator[bytes, bytes, None]:
    """Is sent each message of the client, and yields the answer. It ends early if the login is wrong."""
    first = yield b""
    if mechanism == "PLAIN":
        if first == f"\0{USER}\0{PASSWORD}".encode():
            yield b""
        return
    # This is the server's side of RFC 5802.
    digest, bare = mechanism.removeprefix("SCRAM-").replace("-", "").lower(), first.removeprefix(b"n,,")
    challenge = b"r=" + bare.removeprefix(f"n={USER},r=".encode()) + b"server,s=" + b64encode(b"salt") + b",i=4096"
    final, _, proof = (yield challenge).rpartition(b",p=")
    salted, signed = hashlib.pbkdf2_hmac(digest, PASSWORD.encode(), b"salt", 4096), b",".join([bare, challenge, final])
    client_key = hmac.digest(salted, b"Client Key", digest)
    signature = hmac.digest(hashlib.new(digest, client_key).digest(), signed, digest)
    if b64decode(proof) == bytes(one ^ other for one, other in zip(client_key, signature, strict=True)):
        yield b"v=" + b64encode(hmac.digest(hmac.digest(salted, b"Server Key", digest), signed, digest))


def serve(client: ssl.SSLSocket, broker: socket.socket) -> None:
    requests, replies = client.makefile("rb"), broker.makefile("rb")
    steps_left, login = 1, exchange("PLAIN")
    # The broker names itself in its replies, and clients must come back to the front.
    theirs, ours = (b"127.0.0.1" + struct.pack(">i", end[1]) for end in [broker.getpeername(), client.getsockname()])
    while True:
        request = read_frame(requests)
        key, version, _, name_length = struct.unpack_from(">hhih", request)
        head, body = request[4:8], request[10 + name_length :]
        if key == SASL_HANDSHAKE:
            steps_left, login = 1 if body[2:] == b"PLAIN" else 2, exchange(body[2:].decode())
            reply = head + struct.pack(">hi", 0, 1) + body + next(login)
        elif key == SASL_AUTHENTICATE:
            try:
                reply = head + struct.pack(">hh", 0, -1) + framed(login.send(body[4:]))
                steps_left -= 1
            except StopIteration:
                reply = head + struct.pack(">hh", AUTHENTICATION_FAILED, -1) + framed(b"")
        elif key == API_VERSIONS or steps_left == 0:
            broker.sendall(framed(request))
            reply = read_frame(replies).replace(theirs, ours)
            if key == API_VERSIONS and version < 3:
                added = struct.pack(">6h", SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0)
                reply = reply[:6] + struct.pack(">i", struct.unpack_from(">i", reply, 6)[0] + 2) + added + reply[10:]
        else:
            return
        client.sendall(framed(reply))


@contextmanager
def sasl_front(broker_port: int, context: ssl.SSLContext) -> Iterator[int]:
    """Gives its port."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError, struct.error), socket.create_connection(("127.0.0.1", broker_port)) as broker:
                serve(context.wrap_socket(self.request, server_side=True), broker)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
