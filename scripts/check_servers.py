#!/usr/bin/env python3
"""Ships to servers that others wrote, and reads the records back. Needs micromamba. Checks Loki if it is on PATH."""

import argparse
import json
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode

import grpc
from google.protobuf.any_pb2 import Any as Packed
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsPartialSuccess, ExportLogsServiceResponse

from receivers import Certificates, bodies, grpc_receiver, receiver
from servers import call, loki, opensearch, wait_until


class Lograil:
    def __init__(self, program: Path, directory: Path) -> None:
        self.program, self.directory = program, directory

    def write(self, lines: Iterable[object]) -> list[str]:
        """Replaces a.log. Anything but text is written as JSON."""
        texts = [line if isinstance(line, str) else json.dumps(line) for line in lines]
        (self.directory / "a.log").write_text("".join(f"{text}\n" for text in texts))
        return texts

    def start(self, flags: str, **environment: str) -> subprocess.Popen[str]:
        command = [str(self.program), "a.log", *shlex.split(flags)]
        return subprocess.Popen(command, cwd=self.directory, env=environment, stderr=subprocess.PIPE, text=True)

    def run(self, flags: str, status: int = 0, says: str = "", **environment: str) -> None:
        process = self.start(f"--no-follow {flags}", **environment)
        messages = process.communicate(timeout=120)[1]
        assert process.returncode == status and says in messages, f"{flags}: {process.returncode}: {messages}"


def check_transports(lograil: Lograil) -> None:
    lines, tls = lograil.write(f"line {number} é" for number in range(50_000)), Certificates(lograil.directory)
    client = "--client-cert client.pem --client-key client.key"
    for kind in ["otlp", "otlp-grpc", "tcp"]:
        received: list[str] = []
        with receiver(kind, received, None) as target:
            lograil.run(f"--to {target}")
        with receiver(kind, received, tls) as target:
            refused = f"--retry-for 0 --to {target}"
            lograil.run(f"{refused} {client}", 74, "certificate")
            lograil.run(f"{refused} {client} --ca-file other.pem", 74, "certificate")
            lograil.run(f"{refused.replace('127.0.0.1', 'localhost')} {client} --ca-file ca.pem", 74, "not valid for")
            lograil.run(f"{refused} --ca-file ca.pem --stats", 74, " delivered=0 ")
            lograil.run(f"--to {target} {client} --ca-file ca.pem")
            lograil.run(f"--to {target} {client}", SSL_CERT_FILE="ca.pem")
        assert sorted(received) == sorted(3 * lines), kind


def check_grpc(lograil: Lograil) -> None:
    lines, received = lograil.write(f"{number} {'x' * 8192}" for number in range(1000)), []

    def keep_slowly(request: Any, context: Any) -> None:
        assert ("authorization", "Bearer token") in context.invocation_metadata()
        received.extend(bodies(request))
        time.sleep(0.03)

    size_limit, frequent_goaways = {"grpc.max_receive_message_length": 100_000}, {"grpc.max_connection_age_ms": 50}
    for compression, options in [("none", size_limit), ("gzip", size_limit), ("none", frequent_goaways)]:
        with grpc_receiver(keep_slowly, options=options) as address:
            lograil.run(f"--to otlp-grpc=http://{address} --compress {compression} --auth bearer=token")
        assert sorted(received) == sorted(lines)
        received.clear()

    lograil.write(["one", "two"])
    # A google.rpc.Status with a RetryInfo of one second.
    info = Packed(type_url="type.googleapis.com/google.rpc.RetryInfo", value=b"\x0a\x02\x08\x01").SerializeToString()
    details = [b"\x08\x08\x1a" + bytes([len(info)]) + info]

    def throttle_then_drop_one(_: Any, context: Any) -> Any:
        if details:
            context.set_trailing_metadata([("grpc-status-details-bin", details.pop())])
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "slow down")
        context.set_compression(grpc.Compression.Gzip)
        dropped = ExportLogsPartialSuccess(rejected_log_records=1, error_message="old " * 99)
        return ExportLogsServiceResponse(partial_success=dropped)

    with grpc_receiver(throttle_then_drop_one) as address:
        lograil.run(f"--to otlp-grpc=http://{address}", 74, "rejected 1 records: a partial success: old")


def check_ecs(lograil: Lograil, url: str) -> None:
    """The mapping has objects where ECS does, and many logs have text under the same names."""
    sets = {"host": "name", "user": "name", "service": "name", "log": "level", "error": "message", "url": "original"}
    sets |= {"source": "address", "client": "address", "agent": "name", "event": "action", "trace": "id"}
    properties: dict[str, Any] = {name: {"properties": {key: {"type": "keyword"}}} for name, key in sets.items()}
    mappings = {"properties": properties | {"@timestamp": {"type": "date"}, "message": {"type": "text"}}}
    call(f"{url}/_index_template/ecs", {"index_patterns": ["ecs-*"], "template": {"mappings": mappings}}, "PUT")
    access = '10.0.0.1 - bob [31/Jan/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "curl"'
    own = {"log": {"logger": "a"}, "log.level": "warn", "service": {"name": "web"}, "message": "own"}
    clashing = {name: "text" for name in sets} | {"level": "WARN", "msg": "clashing", "service": "web"}
    lograil.write([clashing, own, access, "<12>Jan  2 03:04:05 east app[7]: hello"])
    for index, flags in [("ecs-flat", ""), ("ecs-nested-{_level}", "--nest-under app")]:
        lograil.run(f"--stats --to elasticsearch={url}/{index} --schema ecs {flags}", 0, "delivered=4 rejected=0 ")
    call(f"{url}/ecs-*/_refresh", method="POST")
    for index, query, count in [
        ("ecs-flat", "_exists_:_refused_reason", 0),
        ("ecs-flat", "log.level:warn AND _exists_:host.name AND _exists_:log.file.path", 3),
        ("ecs-flat", "service.name:web OR user.name:bob", 3),
        ("ecs-nested-warn", "log.level:warn AND app.user:text", 1),
    ]:
        assert call(f"{url}/{index}/_count?{urlencode({'q': query})}")["count"] == count, query


def check_opensearch(lograil: Lograil, url: str) -> None:
    def search(index: str, **query: Any) -> Any:
        call(f"{url}/{index}/_refresh?ignore_unavailable=true", method="POST")
        return call(f"{url}/{index}/_search?ignore_unavailable=true", {"track_total_hits": True} | query)

    def has_stored(least: int) -> bool:
        try:
            return bool(search("killed-*", size=0)["hits"]["total"]["value"] >= least)
        except HTTPError as error:
            # An index that has just been made can't be searched until its shard has started.
            if error.code != 503:
                raise
            return False

    count = 60_000
    lograil.write({"ts": 1767311990 + number / 1000, "n": number, "text": "x" * 100} for number in range(count))
    flags = f"--state-dir state --memory 1MiB --to elasticsearch={url}/killed-%Y.%m.%d"
    for stored in [5000, 20_000]:
        with lograil.start(flags) as process:
            try:
                wait_until(partial(has_stored, stored))
            finally:
                process.kill()
    assert search("killed-*", size=0)["hits"]["total"]["value"] < count
    lograil.run(flags)
    found = search("killed-*", size=0, aggs={"n": {"terms": {"field": "n", "size": count}}})
    assert found["hits"]["total"]["value"] == len(found["aggregations"]["n"]["buckets"]) == count
    assert search("killed-2026.01.01", size=0)["hits"]["total"]["value"] == 10_000

    call(f"{url}/_index_template/streams", {"index_patterns": ["stream*"], "data_stream": {}}, "PUT")
    lograil.write([{"app": "web", "time": "2026-01-02 03:04:05,5"}, {"app.kubernetes.io/name": "web"}, "plain"])
    lograil.run(f"--to elasticsearch={url}/stream-dots", 0, "1 records did not fit the mapping")
    [as_text] = search("stream-dots", query={"exists": {"field": "_refused_reason"}})["hits"]["hits"]
    assert json.loads(as_text["_source"]["_refused_record"])["app.kubernetes.io/name"] == "web"
    lograil.run(f"--to elasticsearch={url}/stream --dedot")
    documents = [hit["_source"] for hit in search("stream")["hits"]["hits"]]
    assert [document["@timestamp"] for document in documents] == 3 * ["2026-01-02T03:04:05.500Z"], documents
    assert call(f"{url}/_data_stream/stream")["data_streams"]

    reserved = [
        "_id",
        "_index",
        "_source",
        "_routing",
        "_version",
        "_seq_no",
        "_field_names",
        "_ignored",
        "_doc_count",
        "_nested_path",
    ]
    syslog = ["<14>1 2026-01-02T03:04:05Z web app 12 - - one", "<14>Jan  2 03:04:05 web app[worker]: two"]
    lograil.write([*syslog, *({key: "value"} for key in reserved)])
    lograil.run(f"--stats --to elasticsearch={url}/own", 0, " delivered=12 rejected=0 undelivered=0 lost=0 reshaped=0 ")

    check_ecs(lograil, url)
    call(f"{url}/dated-2026.01.01", {}, "PUT")
    call(f"{url}/dated-2026.01.01/_close", method="POST")
    lograil.write({"ts": 1767311990 + number} for number in range(30))
    flags = f"--state-dir closed --to elasticsearch={url}/dated-%Y.%m.%d"
    lograil.run(flags, 74, "rejected 10 records")
    assert search("dated-2026.01.02", size=0)["hits"]["total"]["value"] == 20
    call(f"{url}/dated-2026.01.01/_open", method="POST")
    lograil.run(f"{flags} --replay-rejected", 0, "delivered 10 of 10")
    assert search("dated-*", size=0)["hits"]["total"]["value"] == 30


def check_loki(lograil: Lograil, url: str) -> None:
    now = int(time.time())

    def streams(tenant: str) -> Any:
        query = {"query": '{service_name=~".+"}', "limit": 100_000, "direction": "forward", "start": now - 9999}
        headers = {"x-scope-orgid": tenant, "x-loki-response-encoding-flags": "categorize-labels"}
        return call(f"{url}/loki/api/v1/query_range?{urlencode(query)}", headers=headers)["data"]["result"]

    # Equal lines at equal times, which Loki would take for repeats.
    lines = lograil.write({"ts": now - 60, "n": number // 3} for number in range(20_000))
    for tenant, compression in [("snappy", ""), ("none", "--compress none"), ("gzip", "--compress gzip")]:
        lograil.run(f"--to loki={url} --tenant {tenant} {compression}")
        [stream] = streams(tenant)
        assert [entry[1] for entry in stream["values"]] == lines and stream["stream"]["service_name"] == "a"
    lograil.run(f"--retry-for 0 --to loki={url}", 74, "401")

    lograil.write([{"ts": now - 60, "k": 'a"b\\\n\t\x00\ufffdé', "t.id": 7, "big": "x" * 600_000}])
    lograil.run(f"--to loki={url} --tenant limits --label k --loki-metadata t.id --loki-metadata big")
    [stream] = streams("limits")
    [[_, line, extra]] = stream["values"]
    assert stream["stream"]["k"] == 'a"b\\\n\t\x00?é' and line.endswith("x[truncated]")
    assert extra["structuredMetadata"]["t_id"] == "7"

    lograil.write([{"ts": now}, {"ts": now - 30 * 86400}])
    lograil.run(f"--to loki={url} --tenant old", 74, "too old")

    # Loki names only the last stream that it refuses entries of, and stores the rest of a request that it refuses.
    recent = [{"ts": now - 9000 + 100 * step, "side": side} for step in range(90) for side in "ab"]
    untimely = [{"ts": now - 30 * 86400}, {"ts": now + 3600}, {"ts": now - 9000, "side": "a"}]
    lograil.write(["a banner with no time", *recent, *untimely])
    lograil.run(f"--stats --to loki={url} --tenant mixed --label side", 74, " delivered=181 rejected=3 ")
    assert sum(len(stream["values"]) for stream in streams("mixed")) == 181


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lograil", type=Path)
    parser.add_argument("--only", help="transports, grpc, opensearch or loki")
    arguments = parser.parse_args()
    checks: dict[str, tuple[Any, Any]] = {
        "transports": (check_transports, None),
        "grpc": (check_grpc, None),
        "opensearch": (check_opensearch, opensearch),
        "loki": (check_loki, loki),
    }
    for name in [arguments.only] if arguments.only else checks:
        check, server = checks[name]
        if name == "loki" and not shutil.which("loki"):
            print("loki: skipped, since it is not on PATH")
            continue
        with tempfile.TemporaryDirectory() as directory, ExitStack() as running:
            urls = [running.enter_context(server(Path(directory)))] if server else []
            check(Lograil(arguments.lograil.resolve(), Path(directory)), *urls)
        print(f"{name}: ok")


if __name__ == "__main__":
    main()
