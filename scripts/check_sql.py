#!/usr/bin/env python3
"""Compares lograil's answers with those of Apache DataFusion and DuckDB."""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Any

import datafusion
import duckdb
import pyarrow as pa

import sql_cases
from sql_queries import Generator, Query, rows, teams

Records = list[dict[str, Any]]
Oracle = Callable[[str], Records]
Answer = list[tuple[str, ...]]


def comparable(value: Any) -> str:
    if isinstance(value, datetime):
        naive = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return json.dumps(naive.isoformat(timespec="microseconds").rstrip("0").rstrip(".") + "Z")
    if isinstance(value, date):
        return comparable(datetime.combine(value, time()))
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return f"{float(value) + 0.0:.12g}"
    if isinstance(value, list):
        return f"[{', '.join(map(comparable, value))}]"
    return json.dumps(value)


def answer(query: Query, records: Records) -> Answer:
    table = [tuple(f"{name}={comparable(value)}" for name, value in record.items()) for record in records]
    return table if query.is_ordered else sorted(table)


def difference(query: Query, records: Records, command: list[str]) -> str | None:
    expected = answer(query, records)
    run = subprocess.run([*command, "--sql", query.text], capture_output=True, text=True, timeout=60, check=False)
    if run.returncode != 0:
        return f"status {run.returncode}: {run.stderr}"
    found = answer(query, [json.loads(line) for line in run.stdout.splitlines()])
    pairs = (f"{ours} for {theirs}" for ours, theirs in zip(found, expected, strict=False) if ours != theirs)
    return None if found == expected else f"{len(found)} rows for {len(expected)}; {next(pairs, '')}"


def datafusion_with(logs: pa.Table) -> Oracle:
    # That check fails inside DataFusion on some valid queries.
    config = datafusion.SessionConfig({"datafusion.execution.skip_physical_aggregate_schema_check": "true"})
    context = datafusion.SessionContext(config)
    context.from_arrow(logs, "logs")
    context.from_pylist(teams(), "teams")
    return lambda text: context.sql(text).to_pylist()


def duckdb_with(logs: pa.Table) -> Oracle:
    # With one thread it takes rows in their order. NULL sorts as in DataFusion.
    connection = duckdb.connect(config={"threads": 1, "default_null_order": "nulls_last_on_asc_first_on_desc"})
    connection.execute("SET TimeZone = 'UTC'")
    connection.from_arrow(logs).create("logs")
    connection.from_arrow(pa.Table.from_pylist(teams())).create("teams")

    def run(text: str) -> Records:
        result = connection.sql(text)
        return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]

    return run


def agrees(name: str, oracle: Oracle, cases: list[tuple[Query, str]], command: list[str]) -> bool:
    """Each case is a query for lograil, and the text for the oracle."""
    failures = 0
    for query, text in cases:
        if problem := difference(query, oracle(text), command):
            print(f"{query.text}\n    {problem}")
            failures += 1
    print(f"{len(cases) - failures} of {len(cases)} queries agree with {name}")
    return failures == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lograil")
    parser.add_argument("--queries", type=int, default=600)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    random = Random(arguments.seed)
    records, generator = rows(random, 400), Generator(random)
    # DataFusion reads the fields of a NULL struct as whatever Arrow stores under it.
    with_structs = [row | {"person": row.get("person") or {}} for row in records]
    logs = pa.Table.from_struct_array(pa.array(with_structs))
    with tempfile.TemporaryDirectory() as directory:
        log, table = Path(directory, "rows.log"), Path(directory, "teams.csv")
        log.write_text("".join(json.dumps(row, ensure_ascii=random.random() < 0.5) + "\n" for row in records))
        with table.open("w", newline="") as file:
            writer = csv.DictWriter(file, teams()[0])
            writer.writeheader()
            writer.writerows(teams())
        # With this little memory, the rows come in many batches.
        flags = ["--no-follow", "--tz=UTC", "--memory=64KiB", "-ojson", f"--table=teams={table}", str(log)]
        command = [arguments.lograil, *flags]
        for_datafusion = [generator.query() for _ in range(arguments.queries)]
        for_datafusion += map(generator.case, sql_cases.OF_BOTH + sql_cases.OF_DATAFUSION)
        for_duckdb = [(query, query.text) for query in map(generator.case, sql_cases.OF_BOTH + sql_cases.OF_DUCKDB)]
        for ours, theirs in sql_cases.PARAPHRASES:
            for_duckdb.append(
                (generator.case(f"SELECT id, {ours} AS v FROM logs"), f"SELECT id, {theirs} AS v FROM logs")
            )
        results = [
            agrees("DataFusion", datafusion_with(logs), [(query, query.text) for query in for_datafusion], command),
            agrees("DuckDB", duckdb_with(logs), for_duckdb, command),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
