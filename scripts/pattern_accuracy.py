"""Measures the grouping accuracy of --patterns on labelled logs.

usage: pattern_accuracy.py LOGRAIL FILE.csv...

Each file has the columns Content and EventId, as Loghub's structured samples do. A message is grouped rightly if its
pattern has exactly the messages that its label has.
"""

import csv
import json
import re
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

VARIABLE = "<*>"
TOKEN = re.compile(r"""<\*>|[^\x00- =,;:()\[\]{}"'|<>#]+|.""")


def run(lograil: str, messages: list[str], *flags: str) -> list[dict[str, Any]]:
    log = "".join(json.dumps({"msg": message}) + "\n" for message in messages)
    ended = subprocess.run([lograil, "-o", "json", *flags], input=log, capture_output=True, text=True, check=True)
    return [json.loads(line) for line in ended.stdout.splitlines()]


def pattern_of(mask: str, patterns: list[list[str]]) -> str:
    """Gives the pattern with the fewest variables among those that cover the mask."""
    tokens = TOKEN.findall(mask)
    covering = (
        pattern
        for pattern in patterns
        if len(pattern) == len(tokens)
        and all(own in (VARIABLE, token) for own, token in zip(pattern, tokens, strict=True))
    )
    return "".join(min(covering, key=lambda pattern: pattern.count(VARIABLE)))


def accuracy(lograil: str, path: Path) -> float:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    messages, labels = [row["Content"] for row in rows], [row["EventId"] for row in rows]
    counts = {row["pattern"]: row["count"] for row in run(lograil, messages, "--patterns")}
    masks = [row["mask"] for row in run(lograil, messages, "--sql", "SELECT pattern(msg) AS mask FROM logs")]
    patterns = [TOKEN.findall(pattern) for pattern in counts]
    groups = [pattern_of(mask, patterns) for mask in masks]
    if Counter(groups) != counts:
        sys.exit(f"{path}: the patterns' counts do not agree with the masks that they cover")
    label_counts = Counter(labels)
    pairs = Counter(zip(groups, labels, strict=True))
    return sum(count for (group, label), count in pairs.items() if count == counts[group] == label_counts[label]) / len(
        rows
    )


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    results = {path: accuracy(sys.argv[1], Path(path)) for path in sys.argv[2:]}
    for path, result in results.items():
        print(f"{result:.3f}  {path}")
    print(f"{statistics.mean(results.values()):.3f}  mean")


if __name__ == "__main__":
    main()
