#!/usr/bin/env python3
"""Sends to lograil's listeners from real clients, and reads its diagnostics. Needs rsyslog, logger and Chromium."""

import json
import os
import re
import shlex
import shutil
import socket
import ssl
import subprocess
from typing import Any

from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.logs import SeverityNumber
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from servers import call, free_port, wait_until
from service import Service, run_checks

TLS = "--tls-cert server.pem"


def check_logger(service: Service) -> None:
    with service.running("tcp://0 udp://0") as (tcp, udp):
        transports = [f"-T -P {tcp}", f"-T -P {tcp} --octet-count", f"-d -P {udp}"]
        ways = [f"{transport} {dialect}" for transport in transports for dialect in ["--rfc3164", "--rfc5424"]]
        for way in ways:
            subprocess.run(["logger", "-n", "127.0.0.1", "-p", "local0.err", *way.split(), f"by {way} é"], check=True)
        records = service.records(len(ways))
    assert sorted(record["message"] for record in records) == sorted(f"by {way} é" for way in ways), records
    assert {record["facility"] for record in records} == {"local0"}, records


def check_rsyslog(service: Service) -> None:
    directory, lines = service.directory, [f"line {number}" for number in range(20_000)]
    (directory / "in.log").write_text("".join(f"{line}\n" for line in lines))
    with service.running(f"tcp://0 tcp://127.0.0.1:0 {TLS} --tls-client-ca ca.pem --state-dir state") as (plain, tls):
        forward = 'action(type="omfwd" target="127.0.0.1" protocol="tcp" '
        counted = 'TCP_Framing="octet-counted" template="RSYSLOG_SyslogProtocol23Format"'
        (directory / "rsyslog.conf").write_text(f"""
            global(workDirectory="{directory}" defaultNetstreamDriverCAFile="{directory}/ca.pem"
                defaultNetstreamDriverCertFile="{directory}/client.pem"
                defaultNetstreamDriverKeyFile="{directory}/client.key")
            module(load="imfile")
            input(type="imfile" file="{directory}/in.log" tag="app:" ruleset="forward")
            ruleset(name="forward") {{
                {forward} port="{plain}")
                {forward} port="{plain}" {counted})
                {forward} port="{tls}" {counted} StreamDriver="gtls" StreamDriverMode="1"
                    StreamDriverAuthMode="x509/certvalid")
            }}
        """)
        with subprocess.Popen(["rsyslogd", "-n", "-iNONE", "-f", directory / "rsyslog.conf"]) as rsyslog:
            try:
                assert sorted(record["message"] for record in service.records(3 * len(lines))) == sorted(3 * lines)
            finally:
                rsyslog.terminate()

        # Neither a client with no certificate nor one with no TLS gets a record in.
        context = ssl.create_default_context(cafile=directory / "ca.pem")
        with context.wrap_socket(socket.create_connection(("127.0.0.1", tls)), server_hostname="127.0.0.1") as stranger:
            with socket.create_connection(("127.0.0.1", tls)) as plain_client:
                plain_client.sendall(b"a line\n")
                wait_until(lambda: service.status()["listeners"][1]["refused"] == 2)
            assert stranger.version() == "TLSv1.3"
        assert service.status()["listeners"][1]["records"] == len(lines)


def check_sdk(service: Service) -> None:
    # Its HTTP library lets this win over the exporter's own setting.
    os.environ["REQUESTS_CA_BUNDLE"] = str(service.directory / "ca.pem")
    with service.running(f"otlp://0 {TLS} --token s3cret") as (port,):
        exporter = OTLPLogExporter(
            endpoint=f"https://127.0.0.1:{port}/v1/logs",
            certificate_file=str(service.directory / "ca.pem"),
            headers={"Authorization": "Bearer s3cret"},
            compression=Compression.Gzip,
        )
        provider = LoggerProvider(Resource({"service.name": "shop"}))
        provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
        attributes: dict[str, Any] = {"ratio": 1.0, "ok": True, "tags": ["a", "b"]}
        for number in range(2000):
            logger = provider.get_logger("orders", "1.2")
            logger.emit(body=f"é {number}", severity_number=SeverityNumber.WARN, attributes=attributes | {"n": number})
        provider.shutdown()
        records = service.records(2000)
    assert [(record["message"], record["n"]) for record in records] == [(f"é {n}", n) for n in range(2000)]
    first = records[0]
    assert json.dumps({key: first[key] for key in attributes}) == json.dumps(attributes), first
    assert (first["level"], first["_resource"]) == ("WARN", {"service.name": "shop"}), first
    assert first["_otlp"]["scope"] == {"name": "orders", "version": "1.2"}, first


def check_metrics(service: Service) -> None:
    (service.directory / "a.log").write_text("keep\nkeep\ndrop\n")
    awkward = 'file=a"b\\c\nd'
    with service.running(f"a.log udp://0 -m keep --to {shlex.quote(awkward)}"):
        service.records(2)
        wait_until(lambda: all(output["lag_bytes"] == 0 for output in service.status()["outputs"]))
        text = call(f"{service.admin}/metrics").decode()
    if shutil.which("promtool"):
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert len({(sample.name, *sample.labels.items()) for sample in samples}) == len(samples)
    own = [sample for sample in samples if sample.labels.get("output", "").endswith(awkward[5:])]
    values = {sample.name.removeprefix("lograil_"): sample.value for sample in own}
    expected = {"records_read_total": 3, "records_filtered_total": 1, "records_delivered_total": 2}
    expected |= {"bytes_read_total": 15, "delivery_latency_seconds_count": 2, "delivery_latency_seconds_bucket": 2}
    assert expected.items() <= values.items(), values
    assert all(sample.name.startswith("lograil_") for sample in samples)


def check_page(service: Service) -> None:
    name, dead = "<img src=x onerror=alert(1)>.log", free_port()
    log = service.directory / name
    log.write_text("")
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        errors: list[str] = []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on(
            "request", lambda request: None if request.url.startswith(service.admin) else errors.append(request.url)
        )
        expect.set_options(timeout=30_000)
        with service.running(f"'{name}' tcp://0 --to http=http://127.0.0.1:{dead}"):
            page.goto(service.admin)
            expect(page.locator("#bottleneck")).to_have_text("none")
            log.write_text(1024 * "a line of a log\n")
            expect(page.locator("#throughput")).to_have_text(re.compile(r"^[1-9][\d,]* records/s"))
            expect(page.locator("#lag")).to_have_text("16.0 KiB")
            expect(page.locator("#bottleneck")).to_have_text("writer")
            expect(page.locator("#files td").first).to_contain_text(name)
            assert page.locator("img").count() == 0
        expect(page.locator("#state")).to_contain_text("no answer")
    assert not errors, errors


def main() -> None:
    checks = {"logger": check_logger, "rsyslog": check_rsyslog, "sdk": check_sdk}
    checks |= {"metrics": check_metrics, "page": check_page}
    run_checks(__doc__, checks)


if __name__ == "__main__":
    main()
