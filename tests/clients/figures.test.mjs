// The dashboard's arithmetic and layout, with no browser.

import assert from "node:assert/strict";
import { test } from "node:test";
import { extended } from "../../src/server/dashboard/history.js";
import { layOut } from "../../src/server/dashboard/layout.js";

test("rates and quantiles cover the last few seconds only", () => {
  const at = (secs, committed, counts) => ({
    uptime: { secs, nanos: 0 },
    committed,
    query_latency: { counts },
  });
  const figures = [
    at(1, 0, [0, 0, 0]),
    at(2, 900, [0, 0, 900]),
    at(6, 940, [20, 20, 900]),
    at(10, 940, [20, 20, 900]),
  ];
  const [first, , busy, quiet] = figures.reduce((samples, now) => extended(samples, now, [1, 3]), []);
  assert.deepEqual(
    [first, busy, quiet].map((sample) => sample.rate((now) => now.committed)),
    [null, 10, 0],
  );
  assert.deepEqual(
    [0.5, 0.75].map((share) => busy.quantile("query_latency", share)),
    [1, 2],
  );
  assert.equal(quiet.quantile("query_latency", 0.5), null);
});

test("in any graph, streams run rightwards or wrap, and nothing shares a cell", () => {
  let seed = 3774;
  const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
  for (let round = 0; round < 300; round++) {
    const nodes = Array.from({ length: below(25) }, () => ({ function: below(4) ? null : "f" }));
    const edges = nodes.flatMap((_, to) =>
      Array.from({ length: to && below(3) }, () => ({ from: below(to), to, read: below(5) === 0 })),
    );
    const width = round % 2 ? Infinity : 3;
    const { cells, routes, bands } = layOut({ nodes, edges }, width);
    const all = [...new Set([...cells, ...[...routes.values()].flat()])];
    assert.equal(new Set(all.map(({ column, row }) => `${column} ${row}`)).size, all.length);
    assert.ok(
      all.every(({ row }) => bands.some((band) => row >= band.firstRow && row < band.firstRow + band.rows)),
    );
    for (const route of routes.values())
      assert.ok(route.every((cell, at) => cell.column === (route[0].column + at) % width));
  }
});
