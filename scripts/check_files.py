#!/usr/bin/env python3
"""Reads lograil's Arrow and Parquet with pyarrow and DuckDB, and has it read MMDB files from another writer."""

import argparse
import json
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from mmdb_writer import MMDBWriter
from netaddr import IPSet

Records = list[dict[str, Any]]


class Lograil:
    def __init__(self, program: str, directory: Path) -> None:
        self.program, self.directory = program, directory

    def run(self, records: Records, *flags: str) -> bytes:
        log = self.directory / "input.log"
        log.write_text("".join(json.dumps(record) + "\n" for record in records))
        command = [self.program, "--no-follow", str(log), *flags]
        return subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60).stdout

    def tables(self, records: Records, *flags: str) -> list[Any]:
        """The output in each columnar form, through each reader."""
        streams = [self.run(records, *flags, "-oarrow", "--compress", how) for how in ["none", "zstd"]]
        tables = [pa.ipc.open_stream(stream).read_all() for stream in streams]
        tables.append(duckdb.from_arrow(pa.ipc.open_stream(streams[1])).to_arrow_table())
        path = self.directory / "output.parquet"
        for compression in [[], ["--compress=zstd"], ["--compress=gzip"], ["--compress=none"]]:
            path.write_bytes(self.run(records, *flags, "-oparquet", *compression))
            tables += [pq.read_table(path), duckdb.read_parquet(str(path)).to_arrow_table()]
        return tables


def check_nothing_is_dropped(lograil: Lograil) -> None:
    # The names are long, so that the field "late" comes after the 4 MiB that choose a Parquet file's columns.
    records: Records = [
        {"seq": n, "name": f"näme\n{n:250}", "ratio": n / 8 + 0.0625, "ok": n % 2 == 0} for n in range(30_000)
    ]
    records[5].pop("name")
    records[20_000] |= {"seq": "n/a", "late": {"a": [1, 2]}}
    records[20_001] |= {"ok": "maybe", "ratio": [1], "seq": 2**70}
    for table in lograil.tables(records):
        types = [str(field.type) for field in table.schema]
        assert table.column_names[:5] == ["seq", "name", "ratio", "ok", "_extra"], table.schema
        assert types[0] == "int64" and types[2:4] == ["double", "bool"], types
        for row, record in zip(table.select(range(5)).to_pylist(), records, strict=True):
            extra = json.loads(row.pop("_extra") or "{}")
            assert {key: value for key, value in row.items() if value is not None} | extra == record, row


def check_query_results(lograil: Lograil) -> None:
    records: Records = [{"time": f"2026-01-31T10:0{n % 2}:30Z", "size": n} for n in range(10)]
    query = "SELECT date_trunc('minute', _time) AS minute, sum(size) AS total FROM logs GROUP BY 1"
    for table in lograil.tables(records, "--sql", query):
        minutes = table["minute"].cast(pa.timestamp("us", "+00:00")).to_pylist()
        assert minutes == [datetime(2026, 1, 31, 10, minute, tzinfo=UTC) for minute in [0, 1]]
        assert table["total"].to_pylist() == [20, 25]
    for table in lograil.tables(records, "--sql", "SELECT size FROM logs WHERE size < 0"):
        assert table.num_rows == 0 and table.column_names[0] == "size"
    assert all(table.num_rows == 0 for table in lograil.tables([]))


def check_geo_lookup(lograil: Lograil) -> None:
    def database(name: str, entries: dict[str, Any]) -> str:
        writer = MMDBWriter(ip_version=6, ipv4_compatible=True, database_type=name)
        for network, entry in entries.items():
            writer.insert_network(IPSet([network]), entry)
        writer.to_db_file(str(lograil.directory / name))
        return f"--geo={lograil.directory / name}"

    zurich = {
        "country": {"iso_code": "CH", "names": {"en": "Switzerland"}},
        "city": {"names": {"en": "Zürich"}},
        "location": {"latitude": 47.375, "longitude": 8.5},
    }
    cities = database("cities", {"192.0.2.0/24": zurich, "2001:db8::/32": {"country": {"iso_code": "JP"}}})
    networks = database("networks", {"192.0.2.0/25": {"autonomous_system_number": 64500}})
    addresses = ["192.0.2.1", "::ffff:192.0.2.200", "2001:db8::1", "198.51.100.1", "nonsense", None]
    query = "SELECT g.country, g.city, g.latitude, g.asn FROM (SELECT geo_lookup(ip) AS g FROM logs)"
    output = lograil.run([{"ip": ip} for ip in addresses], cities, networks, "-ojson", "--sql", query)
    found = [list(json.loads(line).values()) for line in output.splitlines()]
    expected: list[list[Any]] = [["CH", "Zürich", 47.375, 64500], ["CH", "Zürich", 47.375, None], ["JP", *[None] * 3]]
    assert found == expected + [[None] * 4] * 3, found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lograil")
    program = parser.parse_args().lograil
    for check in [check_nothing_is_dropped, check_query_results, check_geo_lookup]:
        with tempfile.TemporaryDirectory() as directory:
            check(Lograil(program, Path(directory)))
        print(f"{check.__name__}: ok")


if __name__ == "__main__":
    main()
