"""The shop's results by DuckDB, on two threads.

shop.py compute INPUT DATABASE          writes them to a new database
shop.py check DATABASE RUN [REPORT...]  fails unless a run has the usual reports, and these too, as they are there
"""

import json
import sys
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import duckdb

Row = tuple[Any, ...]

# By stream: the columns besides `id` and `ts`, and one that a damaged line lacks.
EVENTS = {
    "views": ("visitor: 'varchar', url: 'varchar'", "url"),
    "orders": (
        """'order': 'varchar', kind: 'varchar', version: 'int', customer: 'varchar', currency: 'varchar',
        cents: 'bigint', items: 'struct(url varchar, qty int)[]'""",
        "cents",
    ),
    "payments": ("'order': 'varchar', customer: 'varchar', ok: 'boolean'", "ok"),
}

# How far an approximate figure may be from the exact one.
TOLERANCE = 0.06


def compute(folder: str, database: str) -> None:
    db = duckdb.connect(database)
    db.execute("set threads = 2; set timezone = 'UTC'")
    for name, (columns, needed) in EVENTS.items():
        db.execute(
            f"""create temp table {name} as
            select distinct on (id) * replace (epoch_ms(try_cast(ts as timestamp)) as ts)
            from read_json(?, format = 'newline_delimited', ignore_errors = true,
                columns = {{id: 'varchar', ts: 'varchar', {columns}}})
            where try_cast(ts as timestamp) is not null and {needed} is not null""",
            [f"{folder}/{name}/*.jsonl"],
        )
    db.execute(
        """create temp table rates as select epoch_ms(ts::timestamp) as ts, currency, micro_eur
        from read_json(?, columns = {ts: 'varchar', currency: 'varchar', micro_eur: 'bigint'})""",
        [f"{folder}/rates/*.jsonl"],
    )
    db.execute(
        "create temp table customers as from read_csv(?, all_varchar = true)", [f"{folder}/customers.csv"]
    )
    db.execute(Path(__file__).with_suffix(".sql").read_text())
    db.close()


def millis(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 1000)


def revenue(key: Any, eur: int) -> list[Row]:
    return [(key[0], millis(key[1]), eur)]


# Makes DuckDB's rows of a report's key and value.
REPORTS: dict[str, Callable[[Any, Any], list[Row]]] = {
    "events": lambda kind, count: [(kind, count)],
    "minute": revenue,
    "hour": revenue,
    "day": revenue,
    "board": lambda rank, row: [(rank, *row)],
    "funnel": lambda key, count: [(millis(key[0]), key[1], count)],
    "top": lambda hour, best: [(millis(hour), url, units) for units, url in best],
    "exact": lambda day, count: [(millis(day), count)],
    "invoices": lambda key, invoice: [(*key, invoice["views"], invoice["eur"])],
    "urls": lambda url, count: [(url, count)],
}
OPTIONAL = {"urls"}


def check(database: str, run: str, *more: str) -> None:
    db = duckdb.connect(database, read_only=True)

    def expected(name: str) -> list[Row]:
        return db.execute(f"from r_{name}").fetchall()

    def report(name: str) -> Any:
        return json.loads(Path(run, "dump", name).read_text())

    def require(name: str, rows: list[Row]) -> None:
        got, wanted = Counter(rows), Counter(expected(name))
        if got != wanted or not rows:
            sys.exit(f"`{name}` lacks {list(wanted - got)[:3]}, and should not have {list(got - wanted)[:3]}")

    for name, rows_of in REPORTS.items():
        if name not in OPTIONAL or name in more:
            require(name, [row for key, value in report(name) for row in rows_of(key, value)])
    for name in ("unpaid", "fraud"):
        files = Path(run, "out", name).glob("*.jsonl")
        alerts = [json.loads(line) for file in files for line in file.read_text().splitlines()]
        require(name, [(alert["id"], millis(alert["ts"])) for alert in alerts])
    for name, exact in (("p95", "p95"), ("visitors", "exact")):
        figures = {millis(day): figure for day, figure in report(name)}
        for day, figure in expected(exact):
            if abs(figures.get(day, 0) - figure) > TOLERANCE * figure:
                sys.exit(f"`{name}` has {figures.get(day)} at {day}, where {figure} is exact")


if __name__ == "__main__":
    tasks: dict[str, Callable[..., None]] = {"compute": compute, "check": check}
    tasks[sys.argv[1]](*sys.argv[2:])
