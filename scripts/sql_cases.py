"""Queries for each aggregate, function and clause, under the databases whose meaning it has.

They run on the rows of sql_queries.py, and take its [kind] for a leaf of that kind. The answer of each is defined: a
sort key that can tie is followed by id, unless the function treats ties alike, and a mode has a clear winner.
"""

from itertools import product

TIME = "CAST(ts AS TIMESTAMP)"
# It has a fraction of a second, and runs through a year, with both changes of the clocks.
LATER = "CAST(to_timestamp(1767225600.25 + id * 79201) AS TIMESTAMP)"
IN_BERLIN = f"(({LATER} AT TIME ZONE 'UTC') AT TIME ZONE 'Europe/Berlin')"
PARTS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second", "millisecond", "microsecond"]
OBJECT = """('{"a":{"b":[7,' || id || ']},"c d":"' || m || '"}')"""
ADDRESS = "('10.' || m || '.0.' || (id % 256))"

VALUES_OF_BOTH = [
    *["[id, m]", "array_to_string(sizes, '-')", "sizes[2:3]", "array_length(sizes, 1)", "id & 5", "id | 5"],
    *["s ~~ 'a%'", "s !~~* '%A%'", "CAST(x / 2 AS DECIMAL(10, 3))", f"date_part('isodow', {LATER})"],
    *["current_date = CAST(now() AS DATE)", "random() < 1", "random() = random()", "array_has(sizes, 7)"],
    *[f"date_part('hour', {IN_BERLIN})", f"{TIME} + INTERVAL '1 month'", f"{TIME} - INTERVAL '2 years 3 days'"],
]
VALUES_OF_DATAFUSION = [
    *["make_array(n, m, 3)", "array_sort(make_array(n, m, 3))"],
    *["initcap(s)", "nvl2(n, s, w)", "string_to_array(w, ',')", "string_to_array(w, '')", "regexp_count(s, 'a|i')"],
    *["regexp_match(s, '([a-z])([a-z]+)')", "regexp_match(s, 'b+', 'i')", f"to_char({IN_BERLIN}, '%d %H:%M %z')"],
    *[f"to_unixtime(date_trunc('{unit}', {IN_BERLIN}))" for unit in ["hour", "day", "week", "month"]],
    f"to_unixtime({LATER} AT TIME ZONE 'UTC')",
    "to_unixtime(TIMESTAMP '2026-07-01 10:00:00' AT TIME ZONE 'Europe/Berlin')",
    "to_unixtime(CAST(replace(ts, 'Z', '') AS TIMESTAMP) AT TIME ZONE 'Asia/Kolkata')",
]
VALUES_OF_DUCKDB = [
    *["list_sort([n, m, 3])", "s[2:4]", "s[-3:]", "sizes[:-2]", "regexp_full_match(w, 'a.i|d')", "w ^@ 'a'"],
    *[f"{TIME} + INTERVAL (n) SECOND", f"{TIME} + to_milliseconds(n)", f"{TIME} - to_seconds(m) + to_minutes(n)"],
    *["if([bool], [int], [int])", "if([bool], s, w)", "len([text])", "len(sizes)", "strlen(s)", "lcase(s) || ucase(w)"],
    *["typeof(id)", "typeof(coalesce(x, 0.5))", "typeof(id > 3)", "typeof(coalesce(s, ''))", f"typeof({LATER})"],
    *[f"json_keys({OBJECT})", f"json_keys({OBJECT} -> 'a')", "json_keys('[1]')", f"json_valid({OBJECT})", "id // 7"],
    *[f"{OBJECT} ->> 'c d'", f"{OBJECT} ->> 'a'", f"{OBJECT} -> 'a' -> 'b' ->> 1", f"{OBJECT} ->> '$.a.b[0]'"],
    *[f"{OBJECT} -> 'a' -> 'b' ->> -1", f"{OBJECT} ->> 'none'", f"json_extract_string({OBJECT}, '$.a.b[1]')"],
    *[f"json_array_length(json_extract({OBJECT}, '$.a.b'))", f"CAST({OBJECT} AS JSON) ->> 'c d'", "json_valid(s)"],
    *["string_split(s, ' ')", "string_split(w, '')", "string_split(w, ',')[2]", "list_contains(sizes, m)"],
    *["regexp_matches(s, [regex])", "regexp_matches(s, 'BILL', 'i')", "regexp_extract_all(s, '[a-c]+')"],
    *[
        "regexp_extract_all(s, '(a)(.)', 2)",
        "regexp_split_to_array(s, '[ ,]+')",
    ],
    *["url_encode(s)", "url_decode(url_encode(s))", "url_decode('a+b%20%zz' || w)", "m = ANY ([1, 3])"],
    *[f"{part}({LATER})" for part in [*PARTS, "dayofweek", "dayofyear", "isodow", "dayname", "monthname"]],
    *[f"{function}({LATER})" for function in ["epoch", "epoch_ms", "epoch_us", "epoch_ns"]],
    *[f"date_diff('{part}', {one}, {other})" for part in PARTS for one, other in [(TIME, LATER), (LATER, TIME)]],
    *[f"time_bucket([interval], {LATER})", f"time_bucket(INTERVAL '7 hours', {LATER})", "epoch_ms(id * 1500)"],
    *[f"time_bucket(INTERVAL '1 week', {LATER}, INTERVAL '1 day')", f"epoch({LATER} - {TIME})", f"date({TIME})"],
    f"time_bucket(INTERVAL '5 hours', {LATER}, TIMESTAMP '2026-03-01 01:00:00')",
    *[f"strftime({LATER}, '%Y-%m-%d %H:%M:%S.%f %g %n')", f"strftime('%a %-d %b %y %I%p %j %% %c %x %X', {LATER})"],
    *["strptime(ts, '%Y-%m-%dT%H:%M:%SZ')", "strptime(left(ts, 7), '%Y-%m')", "try_strptime(ts, '%d/%m/%Y')"],
    *[f"strptime(strftime({LATER}, '%d/%b/%Y:%X.%g') || ' +0130', '%d/%b/%Y:%H:%M:%S.%g %z')", f"hour({IN_BERLIN})"],
    *[f"strftime(time_bucket(INTERVAL '1 day', {IN_BERLIN}), '%c')", f"date_diff('day', {IN_BERLIN}, {IN_BERLIN})"],
    *[f"date_add({TIME}, [interval])", f"epoch(({LATER} - {LATER} + INTERVAL '1 hour') / 8)"],
]
# Neither database has cidr_match, so these pair it with what DuckDB can say in other words.
PARAPHRASES = [
    (f"cidr_match({ADDRESS}, '10.2.0.0/15')", "m IN (2, 3)"),
    (f"cidr_match({ADDRESS}, '10.' || m || '.0.128/25')", "CASE WHEN m IS NOT NULL THEN id % 256 >= 128 END"),
    ("cidr_match('2001:db8::' || to_hex(id), '2001:db8::100/120')", "id >= 256"),
]

AGGREGATES_OF_BOTH = [
    *["median([int])", "median([float])", "median(DISTINCT n)", "stddev([int])", "stddev_pop([float])"],
    *["var_samp([float])", "var_pop([int])", "bool_or([bool])", "bool_and([bool])", "count(DISTINCT (m, w))"],
    *["percentile_cont(0.5) WITHIN GROUP (ORDER BY x)", "string_agg(w, '|' ORDER BY id DESC)"],
    *["string_agg(DISTINCT w, ', ' ORDER BY w)", "array_agg(n ORDER BY id)", "array_agg(DISTINCT m ORDER BY m)"],
    "array_agg(s ORDER BY x DESC, id) FILTER (WHERE [bool])",
]
AGGREGATES_OF_DATAFUSION = ["first_value(s ORDER BY x, id)", "last_value(n ORDER BY y DESC, id)", "var(n)"]
AGGREGATES_OF_DUCKDB = [
    *["quantile_cont([int], 0.3)", "quantile_cont([float], [0, 0.95, 1])", "quantile_disc([int], 0.3)"],
    *["percentile_cont(0.9) WITHIN GROUP (ORDER BY x DESC)", "percentile_disc(0.25) WITHIN GROUP (ORDER BY s)"],
    *[
        "percentile_disc(0.7) WITHIN GROUP (ORDER BY n DESC)",
        "count_if([bool])",
        "mode(least(m, 2))",
        "mode(least(w, 'db'))",
        "any_value(s)",
    ],
    *["mode() WITHIN GROUP (ORDER BY y)", "first(n)", "last(w)", "string_agg(w)", "list(n)", "histogram(m)"],
    *["arg_min(s, n * 1000 + id)", "arg_max(n, x * 10000 + id)", "min_by(id, id % 7 * 1000 - id)", "max_by(w, id)"],
    *["arg_max(s, id) FILTER (WHERE [bool])", "stddev(DISTINCT m)", "variance(x)", "count(DISTINCT (n, x, b))"],
    *["epoch(median(id * INTERVAL '2 seconds'))", "len(approx_top_k(m, 2))", "sum(n > 100)"],
]

ORDERED = ["ORDER BY id", "PARTITION BY m ORDER BY x DESC, id", "PARTITION BY w, b ORDER BY s NULLS FIRST, id"]
WITH_TIES = ["", "PARTITION BY w", "ORDER BY y", "PARTITION BY m ORDER BY y DESC"]
ROWS = ["UNBOUNDED PRECEDING AND CURRENT ROW", "3 PRECEDING AND CURRENT ROW", "2 PRECEDING AND 5 FOLLOWING"]
ROWS += ["CURRENT ROW AND UNBOUNDED FOLLOWING", "7 PRECEDING AND 4 PRECEDING", "2 FOLLOWING AND 2 FOLLOWING"]
EXTENTS = [*WITH_TIES, *[f"{order} ROWS BETWEEN {rows}" for order, rows in product(ORDERED[:2], ROWS)]]
EXTENTS += [
    "ORDER BY n RANGE 20 PRECEDING",
    "PARTITION BY m ORDER BY n DESC RANGE BETWEEN 5 PRECEDING AND 30 FOLLOWING",
]
EXTENTS += [f"ORDER BY {TIME} RANGE BETWEEN INTERVAL '1 hour' PRECEDING AND CURRENT ROW"]
WINDOWS_OF_BOTH = [
    *product(["row_number(), ntile(7), lag(s), lead(n, 2), lag(n, 3, -1), lead(x, 0)"], ORDERED),
    *product(["first_value(s), last_value(n), nth_value(x, 3)"], [*ORDERED, *EXTENTS[4:16]]),
    *product(["rank(), dense_rank(), percent_rank(), cume_dist()"], WITH_TIES[2:]),
    *product(["count(*), count(n), sum([int]), min(s), max(x)"], EXTENTS),
]
WINDOWS_OF_DUCKDB = [
    *product(["avg(x), stddev_pop(y), median(n), quantile_cont(x, 0.9), count(DISTINCT w), bool_or(b)"], EXTENTS),
    *product(["sum(DISTINCT m), arg_max(s, id), quantile_disc(n, 0.5), count(*) FILTER (WHERE b)"], EXTENTS),
    *product(["string_agg(w, '/'), array_agg(m)"], EXTENTS[4:16]),
    *product(["lag(n IGNORE NULLS), lead(s, 2 IGNORE NULLS), last_value(x IGNORE NULLS)"], ORDERED),
]

QUERIES_OF_BOTH = [
    "SELECT id, w FROM logs QUALIFY row_number() OVER (PARTITION BY w ORDER BY x DESC, id) <= [small]",
    "SELECT id, rank() OVER (PARTITION BY m ORDER BY y) AS r FROM logs WHERE [bool] QUALIFY r = 1",
    "SELECT m, count(*) AS c, sum(count(*)) OVER (ORDER BY m) AS r FROM logs GROUP BY m HAVING count(*) > 3",
    "SELECT w, m, sum(n) AS t FROM logs GROUP BY 1, 2 QUALIFY rank() OVER (PARTITION BY w ORDER BY sum(n)) = 1",
    "SELECT id, lag(n) OVER v AS a, sum(n) OVER v AS c FROM logs WINDOW v AS (PARTITION BY m ORDER BY id)",
    "SELECT max(d) AS d FROM (SELECT n - lag(n) OVER (ORDER BY id) AS d FROM logs) WHERE d < 100",
    "SELECT id FROM logs ORDER BY count(*) OVER (PARTITION BY w) DESC, id LIMIT 9",
    "SELECT DISTINCT w, max(n) OVER (PARTITION BY w) AS most FROM logs",
    "SELECT id, s FROM logs WHERE [bool] UNION ALL SELECT n, w FROM logs WHERE [bool]",
    "SELECT w AS k, count(*) AS c FROM logs GROUP BY 1 UNION ALL SELECT 'all', count(*) FROM logs ORDER BY c, k",
    "SELECT m FROM logs UNION SELECT person.id FROM logs UNION ALL SELECT 1",
    "(SELECT id FROM logs ORDER BY id LIMIT 3) UNION ALL (SELECT id FROM logs ORDER BY id DESC LIMIT 2)",
    "SELECT w, sum(n) AS t FROM (SELECT * FROM logs WHERE b UNION ALL SELECT * FROM logs WHERE m > 2) GROUP BY w",
    "WITH p AS (SELECT id, n FROM logs WHERE b) SELECT n FROM p UNION ALL (SELECT id FROM p UNION SELECT m FROM logs)",
    "SELECT id FROM logs WHERE m [not]IN (SELECT n FROM logs WHERE [bool])",
    "SELECT id FROM logs WHERE m < 3 AND id [not]IN (SELECT n FROM logs WHERE n > 0)",
    "SELECT id FROM logs WHERE s [not]IN (SELECT w FROM logs WHERE id < 0)",
    "SELECT id FROM logs WHERE w IN (SELECT w FROM logs GROUP BY w ORDER BY count(*) DESC, w LIMIT 2)",
    "SELECT id FROM logs WHERE w IN (SELECT service FROM teams WHERE tier > 1)",
    "SELECT id FROM logs WHERE [float] [order] (SELECT avg(x) FROM logs WHERE [bool])",
    "SELECT id FROM logs WHERE n = (SELECT max(n) FROM logs WHERE n < (SELECT max(n) FROM logs))",
    "SELECT id, n - (SELECT min(n) FROM logs) AS d, (SELECT s FROM logs WHERE id < 0) AS e FROM logs WHERE id < 9",
    "SELECT w, count(*) AS c FROM logs GROUP BY w HAVING count(*) * 13 > (SELECT count(*) FROM logs)",
    "SELECT count(*) AS c FROM logs WHERE [not]EXISTS (SELECT 1 FROM logs WHERE n > 290)",
    "SELECT (SELECT count(*) FROM logs WHERE b) AS c, (SELECT max(tier) FROM teams) AS d",
    "SELECT id FROM logs l JOIN teams t ON l.w = t.service WHERE tier = (SELECT min(m) FROM logs)",
    "SELECT m, w FROM logs WHERE n > 0 EXCEPT SELECT m, w FROM logs WHERE n < -100",
    "SELECT m, w FROM logs WHERE n > 200 INTERSECT SELECT m, w FROM logs WHERE n < -100",
    "WITH p(k, c) AS (SELECT m, count(*) FROM logs GROUP BY 1) SELECT c, k FROM p",
    "SELECT DISTINCT ON (w) w, id FROM logs ORDER BY w, x DESC, id",
    "SELECT id, unnest(sizes) AS size FROM logs",
    "SELECT size, count(*) AS c FROM (SELECT unnest(sizes) AS size FROM logs) GROUP BY size",
]
QUERIES_OF_DUCKDB = [
    "SELECT id FROM logs WHERE (m, b) IN ((1, true), (2, false)) OR (m, w) = (3, 'api')",
    "SELECT size, count(*) AS c FROM logs, unnest(sizes) AS u(size) GROUP BY size",
    "SELECT id, u.size FROM logs CROSS JOIN unnest(sizes) AS u(size) WHERE size > 40",
    "SELECT id, n IN (SELECT id FROM logs WHERE b) AS found, id IN (SELECT n FROM logs) AS unknown FROM logs",
    "SELECT id FROM logs WHERE m = ANY (SELECT tier FROM teams) AND id <> ALL (SELECT n FROM logs WHERE n > 0)",
    "SELECT sum(CASE WHEN n > (SELECT median(n) FROM logs) THEN 1 END) AS c FROM logs",
    "SELECT count(*) AS c FROM (SELECT random() AS r FROM logs) WHERE r <> r",
    "SELECT approx_top_k(CASE WHEN id % 2 = 0 THEN 'a' WHEN id % 3 = 0 THEN 'b' ELSE 'c' END, 2) AS top FROM logs",
    "SELECT m, b, count(*) AS c FROM logs GROUP BY (m, b) ORDER BY ALL",
    "SELECT id FROM (FROM logs) ORDER BY id DESC FETCH FIRST 3 ROWS ONLY",
]


def queries(values: list[str], aggregates: list[str], windows: list[tuple[str, str]]) -> list[str]:
    texts = [f"SELECT id, {value} AS v FROM logs" for value in values]
    for aggregate in aggregates:
        texts += [f"SELECT {aggregate} AS a FROM logs{where}" for where in ["", " WHERE id < 0"]]
        texts.append(f"SELECT person.id AS k, {aggregate} AS a FROM logs GROUP BY 1")
    for calls, window in windows:
        listed = calls.replace("), ", ")\n").splitlines()
        columns = ", ".join(f"{call} OVER ({window}) AS c{number}" for number, call in enumerate(listed))
        texts.append(f"SELECT id, {columns} FROM logs")
    return texts


OF_BOTH = queries(VALUES_OF_BOTH, AGGREGATES_OF_BOTH, WINDOWS_OF_BOTH) + QUERIES_OF_BOTH
OF_DATAFUSION = queries(VALUES_OF_DATAFUSION, AGGREGATES_OF_DATAFUSION, [])
OF_DUCKDB = queries(VALUES_OF_DUCKDB, AGGREGATES_OF_DUCKDB, WINDOWS_OF_DUCKDB) + QUERIES_OF_DUCKDB
