#!/usr/bin/env python3
"""Compares lograil's answers to generated queries with those of Apache DataFusion."""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from random import Random
from typing import Any

import datafusion
import pyarrow as pa

from sql_queries import Generator, Query, rows, teams

Answer = list[tuple[str, ...]]


def comparable(value: Any) -> str:
    if isinstance(value, datetime):
        return json.dumps(value.strftime("%Y-%m-%dT%H:%M:%SZ"))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value + 0.0:.12g}"
    return json.dumps(value)


def answer(query: Query, records: list[dict[str, Any]]) -> Answer:
    table = [tuple(f"{name}={comparable(value)}" for name, value in record.items()) for record in records]
    return table if query.is_ordered else sorted(table)


def difference(query: Query, oracle: datafusion.SessionContext, command: list[str]) -> str | None:
    expected = answer(query, oracle.sql(query.text).to_pylist())
    run = subprocess.run([*command, "--sql", query.text], capture_output=True, text=True, timeout=60, check=False)
    if run.returncode != 0:
        return f"status {run.returncode}: {run.stderr}"
    found = answer(query, [json.loads(line) for line in run.stdout.splitlines()])
    pairs = (f"{ours} for {theirs}" for ours, theirs in zip(found, expected, strict=False) if ours != theirs)
    return None if found == expected else f"{len(found)} rows for {len(expected)}; {next(pairs, '')}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lograil")
    parser.add_argument("--queries", type=int, default=600)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    random = Random(arguments.seed)
    records, generator = rows(random, 400), Generator(random)
    # That check fails inside DataFusion on some valid queries.
    config = datafusion.SessionConfig({"datafusion.execution.skip_physical_aggregate_schema_check": "true"})
    oracle = datafusion.SessionContext(config)
    # DataFusion reads the fields of a NULL struct as whatever Arrow stores under it.
    with_structs = [row | {"person": row.get("person") or {}} for row in records]
    oracle.from_arrow(pa.Table.from_struct_array(pa.array(with_structs)), "logs")
    oracle.from_pylist(teams(), "teams")
    failures = 0
    with tempfile.TemporaryDirectory() as directory:
        log, table = Path(directory, "rows.log"), Path(directory, "teams.csv")
        log.write_text("".join(json.dumps(row, ensure_ascii=random.random() < 0.5) + "\n" for row in records))
        with table.open("w", newline="") as file:
            writer = csv.DictWriter(file, teams()[0])
            writer.writeheader()
            writer.writerows(teams())
        # With this little memory, the rows come in many batches.
        flags = ["--no-follow", "--tz=UTC", "--memory=64KiB", "-ojson", f"--table=teams={table}", str(log)]
        for query in (generator.query() for _ in range(arguments.queries)):
            if problem := difference(query, oracle, [arguments.lograil, *flags]):
                print(f"{query.text}\n    {problem}")
                failures += 1
    print(f"{arguments.queries - failures} of {arguments.queries} queries agree with DataFusion")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
