// What the dashboard says when a real job is in trouble, in headless Chromium.

import assert from "node:assert/strict";
import { mkdtempSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { ask, freePort, launch, openIn, redis, serve, shows } from "./serve.mjs";

const browser = await launch();
after(() => browser.close());
const open = (...args) => openIn(browser, ...args);

const hit = (client, time) => `${client} - - [${time} +0000] "GET / HTTP/1.1" 200 5\n`;

test("a quiet old log is named as what keeps the sessions open", async (context) => {
  const files = {
    "old.log": hit("192.0.2.1", "01/Mar/2020:09:00:00"),
    "fresh.log": hit("192.0.2.2", "01/Mar/2026:10:00:00"),
  };
  const server = await serve(context, { example: "daily_sessions", files });
  const page = await open(context, server.url);
  await shows(
    page,
    "#watermarks tr",
    /^visits2020-03-01 08:58:002026-03-01 10:00:002020-03-01 09:30:00logs\/old.log.*none$/,
  );
  await shows(page, "#reason", /Nothing closes in state "visits".*old\.log.*idle_after/);
  await shows(page, "#status", "held up");

  await page.fill("#key", "192.0.2.2");
  await page.click("#look");
  await shows(page, "#entries", "2026-03-01T10:00:00Z to 2026-03-01T10:30:00Z: 1");
  server.append(hit("192.0.2.1", "01/Mar/2026:10:00:00"), "old.log");
  await shows(page, "#status", "running");
});

test("a sale from the future is named, and so are the late ones after it", async (context) => {
  const files = { "sales.csv": "time,category,item,quantity\n2162-03-01T09:00:00Z,books,atlas,1\n" };
  const server = await serve(context, { example: "top_sellers", files });
  const page = await open(context, server.url);
  await shows(page, "#reason", /"sold" is at 2162-03-01T08:55:00Z, ahead of the clock/);
  await shows(page, "#watermarks tr", /^sold2162-03-01 08:55:00.*2162-03-01 10:00:00sales\/sales.csv/);

  server.append("2026-03-01T09:00:00Z,books,<i>map</i>,2\n", "sales.csv");
  await shows(
    page,
    "#set-aside li",
    /late at window sold.*sales.csv:3: its time is 2026-03-01T09:00:00Z.*<i>map/,
  );
  assert.equal(await page.locator("#set-aside i").count(), 0);
});

test("an invalid line and a late one show with their file, line and cause", async (context) => {
  const files = { "a.log": hit("192.0.2.1", "01/Mar/2026:10:00:00") };
  const server = await serve(context, { example: "daily_sessions", files });
  const page = await open(context, server.url);
  await shows(page, "#tile-records", "1 committed");
  server.append(`${hit("192.0.2.1", "01/Mar/2026:10:00:01")}<img src=x>\n`, "a.log");
  await shows(page, "#set-aside li", /rejected by try_map.*a.log:3: it is not in the Common.*<img src=x>/);
  server.append(hit("192.0.2.9", "01/Mar/2026:07:00:00"), "a.log");
  await shows(
    page,
    "#set-aside li",
    /late at window visits.*a.log:4: .*reached 2026-03-01T09:58:01Z.*192.0.2.9/,
  );
});

test("a folder that is moved away is a warning until it is back", async (context) => {
  const server = await serve(context);
  const page = await open(context, server.url);
  const [here, away] = ["in", "away"].map((name) => join(server.folder, name));
  renameSync(here, away);
  await shows(page, "#reason", 'Spout "files" is held up: cannot read in');
  await shows(page, "#parts .warning", "cannot read in");
  renameSync(away, here);
  await shows(page, "#status", "running");
});

test("a frozen store shows long before its write times out", async (context) => {
  const store = await redis(context);
  const server = await serve(context, { files: { "input.txt": "cat\n" }, args: ["--store", store.url] });
  const page = await open(context, server.url);
  await shows(page, "#tile-records", "1 committed");
  store.child.kill("SIGSTOP");
  await shows(page, "#reason", /has not finished a write for \d+ s/);
  await shows(page, "#status", "held up");
  await shows(page, "#tile-txid", /([5-9]|\d\d) s ago/);
});

test("in an outage lag climbs, the reason stands by the status, and a query says that it waits", async (context) => {
  const store = await redis(context);
  const server = await serve(context, { files: { "input.txt": "cat\n" }, args: ["--store", store.url] });
  const page = await open(context, server.url);
  await shows(page, "#tile-records", "1 committed");
  await ask(page, "words", "cat");
  await shows(page, "#answer", "[[1]]");
  await store.stop();
  await shows(page, ".bar #reason", /trying again after a failure: .*127.0.0.1/);
  assert.equal(await page.title(), "failing · wordcount · Leister");
  for (const lag of ["400 B", "800 B"]) {
    server.append("dog\n".repeat(100));
    await shows(page, "#parts td", lag);
  }
  await shows(page, "#errors li", /([3-9]|\d\d) times/);
  const messages = await page.locator("#errors [title]").allTextContents();
  assert.equal(new Set(messages).size, messages.length);

  await ask(page, "words", "cat");
  await shows(page, "#answer", /^Waiting for the job to run. It is trying again/);
  await shows(page, "#verdict", "waiting");
});

test("the error that ends the job stays on show", async (context) => {
  const store = await redis(context);
  const server = await serve(context, { args: ["--store", store.url, "--max-outage", "1"] });
  const page = await open(context, server.url);
  await shows(page, "#status", "running");
  await store.stop();
  await server.exited;
  await shows(page, "#offline", "does not answer");
  assert.match(await page.textContent("#reason"), /stopped on an error: .*127.0.0.1/);
  assert.equal(await page.title(), "stopped · wordcount · Leister");
});

test("a standby says that it is one", async (context) => {
  const store = await redis(context);
  const first = await serve(context, { args: ["--store", store.url] });
  const second = await serve(context, { args: ["--store", store.url, "--standby"] });
  const page = await open(context, second.url);
  await shows(page, "#status", "standby");
  first.child.kill();
  await shows(page, "#status", "running");
});

test("the members show, and so does a change of coordinator", async (context) => {
  const addresses = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const kept = mkdtempSync(join(tmpdir(), "leister-"));
  const member = (address) => serve(context, { args: ["--checkpoints", kept, "--join", address] });
  const first = await member(addresses[0]);
  const second = await member(addresses[1]);
  context.after(() => rmSync(kept, { recursive: true }));
  const page = await open(context, second.url);
  await shows(page, "#members tr", `${addresses[0]}0coordinates`);
  await shows(page, "#members tr", `${addresses[1]} (this one)1follows`);
  await first.stop();
  await shows(page, "#members tr", `${addresses[1]} (this one)0coordinates`);
  assert.equal(await page.locator("#members tr").count(), 2);
});
