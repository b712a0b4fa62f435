#!/usr/bin/env python3
"""Checks the journal, Fluent, gRPC and Unix inputs, the syslog output and proxies against programs that others wrote."""

import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any

import grpc
from fluent.sender import FluentSender
from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter
from opentelemetry.logs import LogRecord
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2, logs_service_pb2_grpc
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource

from receivers import Certificates, receiver
from servers import background, free_port, is_listening, wait_until
from service import Service, run_checks

JOURNAL_REMOTE = "/usr/lib/systemd/systemd-journal-remote"


def run(service: Service, *flags: str, **environment: str) -> subprocess.CompletedProcess[str]:
    command = [str(service.program), "--no-follow", *flags]
    return subprocess.run(command, cwd=service.directory, env=environment, capture_output=True, text=True, check=False)


def add_to_journal(path: Path, messages: list[str], start: int = 0, **environment: str) -> None:
    """Appends through systemd's own writer. The units take turns."""
    export = b""
    for number, message in enumerate(messages, start):
        fields = f"__REALTIME_TIMESTAMP={1769853600_000000 + number}\n__MONOTONIC_TIMESTAMP={number + 1}\n_BOOT_ID={'1' * 32}\n"
        fields += (
            f"_HOSTNAME=node\nPRIORITY=3\nTAG=a\nTAG=b\n_SYSTEMD_UNIT={['web', 'db'][number % 2]}.service\nMESSAGE\n"
        )
        export += fields.encode() + len(message.encode()).to_bytes(8, "little") + message.encode() + b"\n\n"
    path.parent.mkdir(exist_ok=True, parents=True)
    subprocess.run([JOURNAL_REMOTE, "-o", path, "-"], input=export, env=environment, capture_output=True, check=True)


def check_journal_files(service: Service) -> None:
    messages = [f"line {number} é" for number in range(3000)] + ["long " * 5000, "two\nlines"]
    for compact, compression in [("1", "zstd"), ("0", "xz"), ("1", "lz4")]:
        directory = service.directory / compression
        add_to_journal(
            directory / "a.journal", messages, SYSTEMD_JOURNAL_COMPACT=compact, SYSTEMD_JOURNAL_COMPRESS=compression
        )
        theirs = subprocess.run(["journalctl", "-D", directory, "-o", "json", "--all"], capture_output=True, check=True)
        expected = [json.loads(line) for line in theirs.stdout.splitlines()]
        found = [json.loads(line) for line in run(service, f"journal://{directory}", "-o", "json").stdout.splitlines()]
        assert len(found) == len(messages)
        for own, their in zip(found, expected, strict=True):
            assert sorted(own.pop("TAG")) == ["a", "b"] and own == {key: their[key] for key in own}, own
            assert set(their) - set(own) <= {"TAG", "_BOOT_ID"} | {key for key in their if key.startswith("__")}
    sql = "SELECT _host, _level, count(*) FROM logs GROUP BY ALL"
    assert run(service, "journal://zstd", "--unit", "web", "--sql", sql, "-o", "raw").stdout == "node\terror\t1501\n"
    assert run(service, "journal://zstd", "-n", "1", "--line", "{_message}").stdout == "two\\nlines\n"

    damaged = service.directory / "zstd/a.journal"
    os.truncate(damaged, damaged.read_bytes().index(b"line 2000 "))
    ended = run(service, "journal://zstd", "--count")
    assert int(ended.stdout) == 2000 and "has lost 1002 entries" in ended.stderr, ended
    assert run(service, "journal://absent").returncode == 2

    # Its clock is set back between two runs.
    ship = ["journal://xz", "--state-dir", "state", "--to", "file=shipped", "--line", "{_message}"]
    run(service, *ship)
    add_to_journal(service.directory / "xz/b.journal", ["earlier"], start=0)
    run(service, *ship)
    assert (service.directory / "shipped").read_text().splitlines()[len(messages) :] == ["earlier"]


def check_journald(service: Service) -> None:
    """journald runs with a /run of its own, and keeps its files where the check can see them."""
    journal = service.directory / "journal"
    journal.mkdir()
    (service.directory / "id").write_text("2" * 32 + "\n")
    script = f"""mount -t tmpfs none /run && mount -t tmpfs none /var/log && mount -t tmpfs none /etc/systemd &&
        mkdir -p /run/log/journal /run/systemd/journal && mount --bind {journal} /run/log/journal &&
        mount --bind {service.directory}/id /etc/machine-id &&
        printf '[Journal]\\nRateLimitBurst=0\\nReadKMsg=no\\nAudit=\\n' > /etc/systemd/journald.conf &&
        exec /usr/lib/systemd/systemd-journald"""
    with background(["unshare", "--mount", "--net", "sh", "-c", script]) as journald:
        wait_until(lambda: list(journal.glob("*/system.journal")), 30)
        inside = ["nsenter", f"--target={journald.pid}", "--mount"]

        def log(numbers: range, *then: str) -> None:
            lines = "".join(f"line {number}\n" for number in numbers)
            subprocess.run(
                [*inside, "logger", "--socket=/run/systemd/journal/dev-log", "-t", "app"],
                input=lines.encode(),
                check=True,
            )
            for flag in ["--sync", *then]:
                subprocess.run([*inside, "journalctl", "--quiet", flag], check=True)

        def numbers(count: int) -> list[int]:
            return sorted({int(record["MESSAGE"][5:]) for record in service.records(count)})

        flags = "journal://journal --state-dir state --where \"SYSLOG_IDENTIFIER = 'app'\""
        with service.running(flags):
            log(range(1000), "--rotate")
            log(range(1000, 2000))
            assert numbers(2000) == list(range(2000))
            log(range(0), "--rotate", "--vacuum-size=1")
            log(range(2000, 3000))
            assert numbers(3000) == list(range(3000))
            service.process.kill()
        log(range(3000, 3500), "--rotate")
        with service.running(flags):
            wait_until(lambda: "line 3499" in (service.directory / "out.json").read_text(), 30)
            assert numbers(0) == list(range(3500))
            assert "lost" not in (service.directory / "messages").read_text()
            service.process.send_signal(signal.SIGSTOP)
            log(range(5000, 5100), "--rotate", "--vacuum-size=1")
            service.process.send_signal(signal.SIGCONT)
            wait_until(lambda: service.status()["outputs"][0]["records_lost"] >= 100, 30)
        log(range(3500, 4000), "--rotate", "--vacuum-size=1")
        log(range(4000, 4001))
        with service.running(flags):
            assert service.records(1)[-1]["MESSAGE"] == "line 4000"
            assert service.status()["outputs"][0]["records_lost"] >= 500


def check_clients(service: Service) -> None:
    listeners = "fluent://0 otlp-grpc://0 --tls-cert server.pem --token s3cret http://0 unixgram://log unix://stream"
    with service.running(f"{listeners} --state-dir state") as (fluent, over_grpc, http):
        with FluentSender("app", host="127.0.0.1", port=fluent, nanosecond_precision=True) as sender:
            for number in range(2000):
                assert sender.emit_with_time("web", 1769853600.5, {"message": "by fluent", "n": number})
        credentials = grpc.ssl_channel_credentials((service.directory / "ca.pem").read_bytes())
        address, headers = f"127.0.0.1:{over_grpc}", (("authorization", "Bearer s3cret"),)
        exporter = OTLPLogExporter(address, credentials=credentials, headers=headers, compression=grpc.Compression.Gzip)
        provider = LoggerProvider(Resource({"host.name": "sdk"}))
        provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
        for _ in range(2000):
            provider.get_logger("check").emit(LogRecord(body="by grpc"))
        provider.shutdown()
        with grpc.secure_channel(address, credentials) as channel:
            export = logs_service_pb2_grpc.LogsServiceStub(channel).Export
            request: Any = logs_service_pb2.ExportLogsServiceRequest()
            request.resource_logs.add().scope_logs.add().log_records.add().body.string_value = "x" * 500_000
            for call in [export.future(request, metadata=headers) for _ in range(40)]:
                call.result(60)
            assert export.future(request).exception(60).code() == grpc.StatusCode.UNAUTHENTICATED
        subprocess.run(
            ["curl", "-fsS", "--noproxy", "*", "--json", '[{"message": "by curl"}]', f"127.0.0.1:{http}"],
            capture_output=True,
            check=True,
        )
        for socket in ["log", "stream"]:
            subprocess.run(["logger", "--socket", service.directory / socket, "by logger"], check=True)
        records = service.records(4043)
    messages = [record["message"] for record in records]
    assert [messages.count(f"by {client}") for client in ["fluent", "grpc", "curl", "logger"]] == [2000, 2000, 1, 2]
    of_fluent, of_grpc = records[messages.index("by fluent")], records[messages.index("by grpc")]
    assert (of_fluent["tag"], of_fluent["_log"]["time"], of_grpc["_log"]["host"]) == (
        "app.web",
        "2026-01-31T10:00:00.500Z",
        "sdk",
    )


def check_syslog_output(service: Service) -> None:
    directory, ports = service.directory, {scheme: free_port() for scheme in ["udp", "tcp", "tls"]}
    relayed = '<165>1 2026-01-31T10:00:00.5Z router bgp 7 ID47 [a@1 k="x\\]" k="y"] peer down host=forged'
    lines = [relayed, '{"ts":1769853600,"level":"error","msg":"é"}', *(f"line {number}" for number in range(5000))]
    (directory / "my app.log").write_text("".join(f"{line}\n" for line in lines))
    parts = "%pri%|%timereported:::date-rfc3339%|%hostname%|%app-name%|%procid%|%msgid%|%structured-data%|%msg%"
    (directory / "rsyslog.conf").write_text(f"""
        global(workDirectory="{directory}" defaultNetstreamDriverCAFile="{directory}/ca.pem"
            defaultNetstreamDriverCertFile="{directory}/server.pem" defaultNetstreamDriverKeyFile="{directory}/server.pem")
        module(load="imudp") module(load="imtcp")
        input(type="imudp" address="127.0.0.1" port="{ports["udp"]}" name="udp" rcvbufSize="8m")
        input(type="imtcp" address="127.0.0.1" port="{ports["tcp"]}" name="tcp")
        input(type="imtcp" address="127.0.0.1" port="{ports["tls"]}" name="tls"
            streamDriver.name="gtls" streamDriver.mode="1" streamDriver.authMode="anon")
        template(name="parts" type="string" string="{parts}\\n")
        template(name="path" type="string" string="{directory}/%inputname%.out")
        action(type="omfile" dynaFile="path" template="parts")
    """)
    assert (
        run(service, "my app.log", "--retry-for", "0", "--to", f"syslog=udp://127.0.0.1:{ports['udp']}").returncode
        == 74
    )
    with background(["rsyslogd", "-n", "-iNONE", "-f", str(directory / "rsyslog.conf")]):
        wait_until(lambda: is_listening(ports["tcp"]) and is_listening(ports["tls"]))
        for scheme, port in ports.items():
            trust = ["--ca-file", "ca.pem"] if scheme == "tls" else []
            assert run(service, "my app.log", "--to", f"syslog={scheme}://127.0.0.1:{port}", *trust).returncode == 0
            out = directory / f"{scheme}.out"
            wait_until(lambda: out.exists() and out.read_text().count("\n") == len(lines), 30)  # noqa: B023
            found = out.read_text().splitlines()
            assert (
                '165|2026-01-31T10:00:00.500000Z|router|bgp|7|ID47|[a@1 k="x\\]" k="y"]|peer down host=forged' in found
            )
            assert f"11|2026-01-31T10:00:00.000000Z|{os.uname().nodename}|my_app|-|-|-|{lines[1]}" in found


def check_proxy(service: Service) -> None:
    directory, port, received = service.directory, free_port(), list[str]()
    (directory / "a.log").write_text("a line\n")
    (directory / "proxy.conf").write_text(
        f'Listen 127.0.0.1\nPort {port}\nBasicAuth me s3cret\nLogFile "{directory}/proxy.log"\n'
    )
    proxy, tls = f"http://me:s3cret@127.0.0.1:{port}", Certificates(directory)
    secure = ["--ca-file", "ca.pem", "--client-cert", "client.pem", "--client-key", "client.key"]
    with background(["tinyproxy", "-d", "-c", str(directory / "proxy.conf")]):
        wait_until(lambda: is_listening(port))
        for kind, certificates in [("otlp", None), ("otlp", tls), ("otlp-grpc", None), ("otlp-grpc", tls)]:
            with receiver(kind, received, certificates) as target:
                ship = ["a.log", "--retry-for", "0", "--to", target, *(secure if certificates else []), "--proxy"]
                assert run(service, *ship, proxy).returncode == 0
                wrong = proxy.replace("s3cret", "wr0ng")
                refused = run(service, *ship, "env", HTTP_PROXY=wrong, HTTPS_PROXY=wrong)
                assert refused.returncode == 74 and "HTTP 40" in refused.stderr and "wr0ng" not in refused.stderr, (
                    refused
                )
                assert run(service, *ship, "env", all_proxy=wrong, no_proxy="127.0.0.0/8").returncode == 0
    assert received == 8 * ["a line"]


def main() -> None:
    checks = {"journal-files": check_journal_files, "journald": check_journald, "clients": check_clients}
    checks |= {"syslog-output": check_syslog_output, "proxy": check_proxy}
    run_checks(__doc__, checks)


if __name__ == "__main__":
    main()
