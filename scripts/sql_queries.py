"""Seeded rows of uniform types, and queries over them on which lograil and DataFusion must agree."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

WORDS = ["api", "auth", "Billing", "db", "édition", "web cache", "a,b,c", " padded ", "x_1%", 'say "hi"', "日本語", ""]
START = datetime(2026, 1, 30, 22, tzinfo=UTC)

# <kind> stands for an expression of that kind, and [kind] for one of its leaves.
LEAVES = {
    "int": ["n", "m", "id", "person.id", "sizes[1]", "sizes[2]", "3", "0", "17", "250"],
    "float": ["x", "x", "y", "0.5", "12.25"],
    "text": ["s", "s", "w", "person.name", "'api'", "'b'", "''"],
    "bool": ["b", "b", "(m = 2)", "(w = 'api')", "(n > 100)", "true"],
    "time": ["CAST(ts AS TIMESTAMP)", "to_timestamp_seconds(1769810400 + id * 97)"],
    "small": ["1", "2", "3", "5"],
    "order": ["=", "<>", "<", "<=", ">", ">="],
    "not": ["", "NOT "],
    "like": ["'a%'", "'%i'", "'%a%'", "'_b'", "'%a_h%'", "'BILL%'", r"'x\_1\%'", "'%'"],
    "regex": ["'^a'", "'[0-9]'", "'i.*n'", r"'\s'", "'(b|c)$'", "'^B'"],
    "unit": ["'second'", "'minute'", "'hour'", "'day'", "'week'", "'month'", "'quarter'", "'year'"],
    "part": ["'year'", "'month'", "'week'", "'day'", "'dow'", "'doy'", "'hour'", "'minute'"],
    "interval": ["INTERVAL '90 seconds'", "INTERVAL '15 minutes'", "INTERVAL '1 hour'", "INTERVAL '2 days'"],
}
ANY_KIND = [
    "coalesce(<@>, <@>)",
    "nullif(<@>, <@>)",
    "CASE WHEN <bool> THEN <@> ELSE <@> END",
    "CASE WHEN <bool> THEN <@> WHEN <bool> THEN <@> END",
    "CASE m WHEN 1 THEN <@> WHEN 2 THEN <@> ELSE <@> END",
]
FORMS = {
    "int": [
        *["(<int> + <int>)", "(<int> - <int>)", "([int] * <int>)", "(<int> / [small])", "(<int> % [small])"],
        *["(<int> / nullif(<int>, 0))", "abs(<int>)", "(- <int>)", "greatest(<int>, <int>)", "least(<int>, <int>)"],
        *["length(<text>)", "strpos(<text>, [text])", "ascii(<text>)", "CAST([float] AS BIGINT)"],
        *["CAST(CAST(<int> AS TEXT) AS BIGINT)", "date_part([part], <time>)", "to_unixtime(<time>)"],
    ],
    "float": [
        *["(<float> + <float>)", "(<float> - <int>)", "([float] * <float>)", "(<float> / 4)", "abs(<float>)"],
        *["round(<float>)", "round([float], 1)", "floor(<float>)", "ceil(<float>)", "trunc(<float>)"],
        *["CAST(<int> AS DOUBLE)", "power([float], 2)", "greatest(<float>, <float>)"],
    ],
    "text": [
        *["lower(<text>)", "upper(<text>)", "trim(<text>)", "ltrim(<text>, 'a ')", "rtrim(<text>)", "reverse(<text>)"],
        *["substr(<text>, [small])", "substr(<text>, [small], [small])", "left(<text>, [small])"],
        *["right(<text>, [small])", "left(<text>, -1)", "replace(<text>, 'a', [text])", "(<text> || <text>)"],
        *["split_part(<text>, ',', [small])", "concat(<text>, '-', <text>)", "concat_ws('/', <text>, <text>)"],
        *["lpad(<text>, 7, '*')", "rpad(<text>, 4)", "repeat([text], 2)", "('#' || CAST(<int> AS TEXT))"],
        *["regexp_replace(<text>, [regex], '_')", r"regexp_replace(<text>, '([a-c])', '\1\1', 'g')"],
    ],
    "bool": [
        *["(<int> [order] <int>)", "(<float> [order] <float>)", "(<float> [order] <int>)", "(<text> [order] <text>)"],
        *["(<time> [order] <time>)", "(<bool> AND <bool>)", "(<bool> OR <bool>)", "(NOT <bool>)"],
        *["(<int> IS [not]NULL)", "(<text> IS [not]NULL)", "(<bool> IS [not]TRUE)", "(<bool> IS [not]FALSE)"],
        *["(<int> IS [not]DISTINCT FROM <int>)", "(<text> IS [not]DISTINCT FROM <text>)"],
        *["(<int> [not]IN (1, 2, 17))", "(<int> [not]IN (3, NULL))", "(<text> [not]IN ('api', 'db', ''))"],
        *["(<int> [not]BETWEEN [int] AND <int>)", "(<text> [not]LIKE [like])", "(<text> [not]ILIKE [like])"],
        *["(<text> ~ [regex])", "(<text> !~* [regex])", "regexp_like(<text>, [regex])", "starts_with(<text>, 'a')"],
        *["ends_with(<text>, [text])", "contains(<text>, 'a')", "(<time> >= '2026-01-31T01:00:00Z')"],
    ],
    "time": ["date_trunc([unit], <time>)", "date_bin([interval], <time>)", "(<time> + [interval])"],
}
AGGREGATES = [
    *["count(*)", "count(<int>)", "count(DISTINCT <text>)", "count(DISTINCT <int>)", "sum(<int>)", "sum(<float>)"],
    *["sum(DISTINCT <int>)", "avg(<int>)", "avg(<float>)", "min(<int>)", "max(<float>)", "min(<text>)", "max(<text>)"],
    *["max(<time>)", "count(*) FILTER (WHERE <bool>)", "(max(<int>) - min(<int>))"],
]


@dataclass
class Query:
    text: str
    is_ordered: bool


def rows(random: Random, count: int) -> list[dict[str, Any]]:
    """Floats are quarters, so that no sum depends on its order. A NULL is sometimes null and sometimes absent."""

    def row(number: int) -> dict[str, Any]:
        fields = {
            "n": random.randint(-300, 300),
            "m": random.randint(0, 4),
            "x": random.randint(-2000, 2000) / 4,
            "y": random.randint(1, 12) / 4,
            "s": " ".join(random.sample(WORDS, random.randint(1, 2))),
            "w": random.choice(WORDS),
            "b": random.random() < 0.5,
            "ts": (START + timedelta(seconds=random.randint(0, 200_000))).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "person": {"id": random.randint(1, 9), "name": random.choice(WORDS)},
            "sizes": [random.randint(0, 50) for _ in range(random.randint(1, 3))],
        }
        kept = [(key, None if random.random() < 0.05 else value) for key, value in fields.items()]
        random.shuffle(kept)
        return {"id": number} | {key: value for key, value in kept if random.random() < 0.95}

    return [row(number) for number in range(count)]


def teams() -> list[dict[str, Any]]:
    return [{"service": word, "team": f"team {n % 3}", "tier": n % 4} for n, word in enumerate(WORDS[:6] + WORDS[:2])]


class Generator:
    def __init__(self, random: Random) -> None:
        self.random = random

    def fill(self, template: str, depth: int = 2) -> str:
        for kind, leaves in LEAVES.items():
            while f"[{kind}]" in template:
                template = template.replace(f"[{kind}]", self.random.choice(leaves), 1)
        for kind in FORMS:
            while f"<{kind}>" in template:
                template = template.replace(f"<{kind}>", self.expression(kind, depth), 1)
        return template

    def expression(self, kind: str, depth: int) -> str:
        if depth == 0 or self.random.random() < 0.15:
            return self.random.choice(LEAVES[kind])
        forms = ANY_KIND if self.random.random() < 0.15 else FORMS[kind]
        return self.fill(self.random.choice(forms).replace("@", kind), depth - 1)

    def listed(self, templates: list[str], prefix: str, most: int) -> list[str]:
        count = self.random.randint(1, most)
        return [f"{self.fill(self.random.choice(templates))} AS {prefix}{n}" for n in range(count)]

    def case(self, template: str) -> Query:
        """Only an ORDER BY outside all parentheses orders the result."""
        outermost = template
        while (shorter := re.sub(r"\([^()]*\)", "", outermost)) != outermost:
            outermost = shorter
        return Query(self.fill(template), "ORDER BY" in outermost)

    def query(self) -> Query:
        choice = self.random.choice
        any_value = [f"<{kind}>" for kind in FORMS]
        values, totals = ", ".join(self.listed(any_value, "c", 4)), ", ".join(self.listed(AGGREGATES, "a", 3))
        key = choice(["w", "m", "b", "person.id", "lower(s)", "n / 50", "date_bin([interval], [time])"])
        where = choice(["", " WHERE <bool>", " WHERE <bool>"])
        direction = choice(["", " DESC", " ASC NULLS FIRST", " DESC NULLS LAST"])
        limit = choice(["", " LIMIT 7", " LIMIT 20 OFFSET 5"])
        join = f"{choice(['', 'LEFT '])}JOIN teams t ON l.w = t.service{choice(['', ' AND l.m > t.tier'])}"
        text = choice(
            [
                f"SELECT id, {values} FROM logs{where}",
                f"SELECT id, {values} FROM logs{where}",
                "SELECT id FROM logs WHERE <bool> AND <bool>",
                f"SELECT id, {values} FROM logs{where} ORDER BY c0{direction}, id{limit}",
                f"SELECT DISTINCT {values} FROM logs{where}",
                f"SELECT {totals} FROM logs{where}",
                f"SELECT {key} AS k, {totals} FROM logs{where} GROUP BY 1",
                f"SELECT {key} AS k, m AS j, {totals} FROM logs{where} GROUP BY k, j HAVING count(*) > [small]",
                f"SELECT {key} AS k, {totals} FROM logs{where} GROUP BY 1 ORDER BY a0{direction}, k{limit}",
                f"WITH part AS (SELECT * FROM logs WHERE <bool>) SELECT id, {values} FROM part{where}",
                f"SELECT c, count(*) AS a FROM (SELECT {key} AS k, count(*) AS c FROM logs{where} GROUP BY 1) GROUP BY c",
                f"SELECT l.id, t.team, t.tier + m AS c FROM logs l {join}{where}",
                f"SELECT t.team, {totals} FROM logs l {join}{where} GROUP BY t.team",
                "SELECT * EXCEPT (w) FROM (SELECT * REPLACE (upper(s) AS s) FROM (SELECT id, s, w FROM logs))",
            ]
        )
        return Query(self.fill(text, 3), "ORDER BY" in text)
