"""OTLP receivers made from grpcio and opentelemetry-proto, and one for lines. Each can demand mutual TLS."""

import gzip
import json
import socketserver
import ssl
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

import grpc
import trustme
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as messages
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2_grpc as service


class Certificates:
    """Writes ca.pem, client.pem and client.key, and other.pem from a CA that signed nothing."""

    def __init__(self, directory: Path) -> None:
        self.authority = trustme.CA()
        self.server, client = self.authority.issue_cert("127.0.0.1"), self.authority.issue_cert("client.test")
        self.authority.cert_pem.write_to_path(directory / "ca.pem")
        client.cert_chain_pems[0].write_to_path(directory / "client.pem")
        client.private_key_pem.write_to_path(directory / "client.key")
        trustme.CA().cert_pem.write_to_path(directory / "other.pem")

    def for_grpc(self) -> Any:
        pair = (self.server.private_key_pem.bytes(), self.server.cert_chain_pems[0].bytes())
        return grpc.ssl_server_credentials([pair], self.authority.cert_pem.bytes(), require_client_auth=True)

    def for_sockets(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED
        self.server.configure_cert(context)
        self.authority.configure_trust(context)
        return context


def bodies(request: Any) -> list[str]:
    scopes = (scope for group in request.resource_logs for scope in group.scope_logs)
    return [record.body.string_value for scope in scopes for record in scope.log_records]


@contextmanager
def grpc_receiver(
    export: Callable[[Any, Any], Any], tls: Certificates | None = None, options: dict[str, int] | None = None
) -> Iterator[str]:
    """`export` gets each request and its context, and may give a response. Gives the address."""

    class Logs(service.LogsServiceServicer):
        def Export(self, request: Any, context: Any) -> Any:
            return export(request, context) or messages.ExportLogsServiceResponse()

    server = grpc.server(ThreadPoolExecutor(4), options=list((options or {}).items()))
    service.add_LogsServiceServicer_to_server(Logs(), server)
    port = server.add_secure_port("127.0.0.1:0", tls.for_grpc()) if tls else server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


@contextmanager
def listening(handler: type[socketserver.StreamRequestHandler], tls: Certificates | None) -> Iterator[str]:
    class Server(socketserver.ThreadingTCPServer):
        def get_request(self) -> tuple[Any, Any]:
            connection, address = super().get_request()
            return tls.for_sockets().wrap_socket(connection, server_side=True) if tls else connection, address

    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@contextmanager
def receiver(kind: str, received: list[str], tls: Certificates | None) -> Iterator[str]:
    """Collects the bodies that come for a kind of `--to`. Gives the target."""

    class Otlp(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            body = gzip.decompress(self.rfile.read(int(self.headers["content-length"])))
            received.extend(bodies(messages.ExportLogsServiceRequest.FromString(body)))
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")

    class Lines(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            received.extend(json.loads(line)["message"] for line in self.rfile)

    if kind == "otlp-grpc":
        server = grpc_receiver(lambda request, _: received.extend(bodies(request)), tls)
    else:
        server = listening(Lines if kind == "tcp" else Otlp, tls)
    schemes = ["", "tls://"] if kind == "tcp" else ["http://", "https://"]
    with server as address:
        yield f"{kind}={schemes[tls is not None]}{address}"
