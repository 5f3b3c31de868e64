// The dashboard of a SQL job, in headless Chromium.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch, openIn, serve, shows } from "./serve.mjs";

const browser = await launch();
after(() => browser.close());

const sql = `
CREATE TABLE orders (item VARCHAR, cents BIGINT) WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'json');
CREATE MATERIALIZED VIEW totals AS SELECT item, SUM(cents) AS total FROM orders GROUP BY item;`;

test("a SELECT shows as a table, in which text stays text and numbers stay exact", async (context) => {
  const markup = "<script>alert(1)</script><img/src=x>";
  const files = { "orders.jsonl": `{"item":"${markup}","cents":9007199254740993}\n{"cents":1}\n` };
  const page = await openIn(browser, context, (await serve(context, { sql, files })).url);
  await shows(page, "#tile-records", "2 committed");

  await page.fill("#select", `SELECT item AS "<b>", total FROM totals ORDER BY total DESC`);
  await page.click("#run-select");
  await shows(page, "#sql-verdict", /^2 rows · txid [1-9]/);
  assert.deepEqual(await page.locator("#selected th").allTextContents(), ["<b>", "total"]);
  const cells = await page.locator("#selected td").allTextContents();
  assert.deepEqual(cells, [markup, "9007199254740993", "NULL", "1"]);

  await page.fill("#select", `SELECT "<img/src=x>" FROM totals`);
  await page.press("#select", "Control+Enter");
  await shows(page, "#selected .bad", "query:1:8");
  assert.equal(await page.locator("main script, main img, #selected b").count(), 0);
});
