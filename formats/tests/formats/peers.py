"""Other tools' side of peers.rs: `write FOLDER` makes their files, and `check FOLDER` reads ours."""

import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import cramjam
import duckdb
import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

ORDERS = [
    {
        "id": n,
        "note": f"nöte {n % 50}" if n % 3 else None,
        "price": Decimal(f"{'-' * (n % 2)}{n}.{n % 100:02}"),
        "wide": Decimal(f"-1234567890123456789{n}.123456789"),
        "at": datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=(n - 5) * 86_400_123),
        "day": date(2026, 3, n % 28 + 1),
        "tags": [None if tag == 1 else f"t{tag}" for tag in range(n % 4)],
        "counts": {f"k{key}": n * key for key in range(n % 3)},
        "customer": {"name": f"c{n}", "visits": [list(range(k)) for k in range(n % 4)]} if n % 5 else None,
        "blob": bytes([255, n % 256]),
        "share": n / 8,
        "paid": n % 2 == 0,
    }
    for n in range(2000)
]


def array(items):
    return {"type": "array", "items": items}


def record(name, fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def decimal(precision, scale, **base):
    return base | {"logicalType": "decimal", "precision": precision, "scale": scale}


# By column, its type in Arrow and in Avro.
COLUMNS = {
    "id": (pa.int64(), "long"),
    "note": (pa.string(), ["string", "null"]),
    "price": (pa.decimal128(12, 2), decimal(12, 2, type="bytes")),
    "wide": (pa.decimal128(38, 9), decimal(38, 9, type="fixed", name="Wide", size=16)),
    "at": (pa.timestamp("ms", "UTC"), {"type": "long", "logicalType": "timestamp-millis"}),
    "day": (pa.date32(), {"type": "int", "logicalType": "date"}),
    "tags": (pa.list_(pa.string()), array(["null", "string"])),
    "counts": (pa.map_(pa.string(), pa.int64()), {"type": "map", "values": "long"}),
    "customer": (
        pa.struct({"name": pa.string(), "visits": pa.list_(pa.list_(pa.int32()))}),
        ["null", record("Customer", {"name": "string", "visits": array(array("int"))})],
    ),
    "blob": (pa.binary(), "bytes"),
    "share": (pa.float64(), "double"),
    "paid": (pa.bool_(), "boolean"),
}

DELTAS = {
    "id": "DELTA_BINARY_PACKED",
    "note": "DELTA_BYTE_ARRAY",
    "blob": "DELTA_LENGTH_BYTE_ARRAY",
    "share": "BYTE_STREAM_SPLIT",
}

RARE = """select 18446744073709551615::ubigint as unsigned, (-3)::tinyint as tiny,
    '123e4567-e89b-12d3-a456-426614174000'::uuid as id, '01:02:03.25'::time as clock,
    '2026-07-01 12:00:00.123456789'::timestamp_ns as local, 'b'::enum('a', 'b') as kind,
    map {1: 'x'} as by_number, null as nothing"""


def write(folder):
    orders = folder / "orders"
    orders.mkdir()
    table = pa.Table.from_pylist(ORDERS, pa.schema({name: kind for name, (kind, _) in COLUMNS.items()}))
    ways = [{"compression": codec} for codec in ("none", "snappy", "gzip", "zstd", "lz4")] + [
        {"data_page_version": "2.0", "write_page_checksum": True, "write_page_index": True},
        {"use_dictionary": False, "column_encoding": DELTAS, "store_decimal_as_integer": True},
        {"use_deprecated_int96_timestamps": True, "use_compliant_nested_type": False, "version": "1.0"},
        {"use_dictionary": False, "column_encoding": DELTAS, "data_page_version": "2.0"},
    ]
    for n, way in enumerate(ways):
        pq.write_table(table, orders / f"pyarrow-{n}.parquet", row_group_size=700, **way)
    for version in ("v1", "v2"):
        source, path = orders / "pyarrow-0.parquet", orders / f"duckdb-{version}.parquet"
        duckdb.execute(f"copy (from '{source}') to '{path}' (parquet_version {version})")
    schema = record("Order", {name: kind for name, (_, kind) in COLUMNS.items()})
    for codec in ("null", "deflate", "snappy", "bzip2", "xz", "zstandard"):
        with open(orders / f"{codec}.avro", "wb") as file:
            fastavro.writer(file, schema, ORDERS, codec=codec)

    duckdb.execute(f"copy ({RARE}) to '{folder}/rare.parquet'")
    far = pa.table({"at": [datetime(9999, 12, 31)]})
    pq.write_table(far, folder / "int96.parquet", use_deprecated_int96_timestamps=True)
    (folder / "text.sz").write_bytes(cramjam.snappy.compress(b"to be or not\n" * 20_000))


def check(folder):
    assert pq.read_table(folder / "ours.parquet").to_pylist(maps_as_pydicts="strict") == ORDERS
    found = duckdb.sql(f"from '{folder}/ours.parquet'")
    assert [dict(zip(found.columns, row)) for row in found.fetchall()] == ORDERS
    with open(folder / "ours.avro", "rb") as file:
        assert list(fastavro.reader(file)) == ORDERS


{"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
