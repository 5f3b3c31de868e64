"""A `leister-sql --serve`, read by psycopg and by the JDBC driver."""

import os
import subprocess
import time
from datetime import date, datetime, timedelta
from datetime import time as clock
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

JOB = """
CREATE TABLE orders (item VARCHAR, price DECIMAL(10, 2), ts TIMESTAMP)
WITH ('connector' = 'filesystem', 'path' = 'orders.jsonl', 'format' = 'json');
CREATE MATERIALIZED VIEW totals AS
SELECT item, COUNT(*) AS n, SUM(price) AS total, MAX(ts) AS last FROM orders GROUP BY item;
CREATE VIEW items AS SELECT item FROM totals;
"""
ORDERS = """{"item": "tea", "price": 2.50, "ts": "2026-03-01 14:00:00"}
{"item": "tea", "price": 10000, "ts": "2026-03-01 14:00:00.250"}
{"item": "żurek", "price": -0.05, "ts": "1999-12-31 23:59:59"}
"""
TEA = ("tea", 2, Decimal("10002.50"), datetime(2026, 3, 1, 14, 0, 0, 250_000))


def connect(address, **options):
    return psycopg.connect(f"postgres://leister:s3cret@{address}/leister", **options)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    (folder / "job.sql").write_text(JOB)
    (folder / "orders.jsonl").write_text(ORDERS, encoding="utf-8")
    program = Path(os.environ["LEISTER"]).with_name("leister-sql")
    command = [program, "run", "job.sql", "--serve", "--http", "off", "--pg", "127.0.0.1:0"]
    environment = os.environ | {"LEISTER_TOKEN": "s3cret"}
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as job:
        try:
            address = job.stderr.readline().strip().removeprefix("serving postgres://")
            deadline = time.monotonic() + 60
            with connect(address) as connection:
                while connection.execute("SELECT SUM(n) FROM totals").fetchone() != (3,):
                    assert time.monotonic() < deadline
                    time.sleep(0.02)
            yield address
        finally:
            job.terminate()


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_prepares_and_reads(address, binary):
    with connect(address) as connection:
        cursor = connection.cursor(binary=binary)
        query = "SELECT * FROM totals WHERE item = %s AND n > %s AND total > %s AND last > %s LIMIT %s"
        for prepare in (False, True, True):
            values = ("tea", 1, Decimal("10002.49"), datetime(2026, 3, 1, 14), 5)
            assert cursor.execute(query, values, prepare=prepare).fetchall() == [TEA]
        assert [column.name for column in cursor.description] == ["item", "n", "total", "last"]
        rows = cursor.execute("SELECT total, last FROM totals WHERE item = ANY(%s)", [["żurek", 'a,"b']])
        assert rows.fetchall() == [(Decimal("-0.05"), datetime(1999, 12, 31, 23, 59, 59))]
        plan = cursor.execute("EXPLAIN SELECT n FROM totals WHERE item IN (%s, %s)", ["a", "b"])
        assert plan.fetchone() == ("look up 2 keys in totals",)
        assert cursor.execute("SELECT named_struct('a', ARRAY[1])").fetchone() == ({"a": [1]},)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("mark", ["%t", "%b"])
def test_psycopg_gets_back_what_it_sends(address, mark, binary):
    values = (
        *(True, -(2**63), 0.1, float("inf"), "it's \\ é", b"\0\xff", None),
        *(Decimal("0.00001"), Decimal("-120000.5"), Decimal("0.0"), date(1969, 7, 20), clock(1, 2, 3, 4)),
        *(datetime(1969, 7, 20, 20, 17, 40, 5000), timedelta(days=2, seconds=3), [1, None, 3]),
    )
    with connect(address) as connection:
        query = f"SELECT {', '.join([mark] * len(values))}"
        assert connection.execute(query, values, binary=binary).fetchone() == values


def test_psycopg_recovers_from_errors(address):
    with connect(address) as connection:
        connection.execute("SET application_name = 'shop'")
        connection.execute("SELECT n FROM totals", prepare=True)
        with pytest.raises(psycopg.errors.DataError), connection.transaction():
            connection.execute("SELECT n / %s FROM totals", [0])
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            connection.execute("DELETE FROM totals")
        with pytest.raises(psycopg.errors.InFailedSqlTransaction):
            connection.execute("SELECT 1")
        connection.rollback()
        with connection.pipeline():
            names = connection.execute("SELECT table_name FROM information_schema.tables ORDER BY 1")
            setting = connection.execute("SHOW application_name")
        assert (names.fetchall(), setting.fetchone()) == ([("items",), ("totals",)], ("shop",))


def test_jdbc_lists_prepares_and_reads(address):
    url = f"jdbc:postgresql://{address}/leister?user=leister&password=s3cret"
    java = ["java", "-XX:TieredStopAtLevel=1", "-Xmx128m", "-Duser.timezone=UTC", "-Dfile.encoding=UTF-8"]
    java += ["-Dstdout.encoding=UTF-8", "-cp", os.environ["JDBC_DRIVER"]]
    client = Path(__file__).with_name("JdbcClient.java")
    printed = subprocess.run([*java, client, url], stdout=subprocess.PIPE, encoding="utf-8", check=True)
    assert printed.stdout.splitlines() == [
        *("totals|TABLE", "items|VIEW"),
        *("item|text", "n|int8", "total|numeric", "last|timestamp"),
        *("pg_catalog", "public"),
        *["tea|2|10002.50|2026-03-01 14:00:00.25"] * 7,
        *("tea", "żurek", "25006", "true"),
    ]
