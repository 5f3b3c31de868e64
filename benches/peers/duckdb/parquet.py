"""A grouped sum over Parquet by DuckDB, on two threads.

parquet.py write FILE ROWS  makes the input
parquet.py sum FILE CLOCK   prints each product's sum, and writes the query's seconds to the file CLOCK
"""

import sys
import time
from pathlib import Path

import duckdb


def main(task: str, path: str, last: str) -> None:
    db = duckdb.connect()
    db.execute("set threads = 2; set enable_progress_bar = false")
    if task == "write":
        db.sql(
            f"""select n as id, 'product-' || hash(n) % 10000 as product,
                (hash(n + 1) % 100000)::bigint as cents, 'customer-' || hash(n + 2) % 1000000 as customer,
                make_timestamp(1772323200000000 + n * 1000) as sold
            from range({int(last)}) as numbers(n)"""
        ).write_parquet(path)
        return
    start = time.perf_counter()
    sums = db.execute("select product, sum(cents) from read_parquet(?) group by 1", [path]).fetchall()
    Path(last).write_text(str(time.perf_counter() - start))
    for product, cents in sorted(sums):
        print(product, cents)


if __name__ == "__main__":
    main(*sys.argv[1:])
