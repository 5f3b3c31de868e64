// The dashboard of a real word count, in headless Chromium.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { launch, serve } from "./serve.mjs";

const browser = await launch();
after(() => browser.close());

/** Opens the page, and fails the test on a script error, a breach of its policy or a request elsewhere. */
async function open(context, url, options = {}) {
  const page = await browser.newPage(options);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on(
    "console",
    (message) => /Content.Security.Policy/i.test(message.text()) && problems.push(message.text()),
  );
  page.on("request", (request) => request.url().includes(url) || problems.push(request.url()));
  context.after(() => page.close().then(() => assert.deepEqual(problems, [])));
  await page.goto(url);
  return page;
}

const shows = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

async function ask(page, name, args) {
  await page.selectOption("#function", name);
  await page.fill("#args", args);
  await page.click("#run");
}

test("the graph shows, the numbers move, a query answers and markup stays text", async (context) => {
  const server = await serve(context);
  const page = await open(context, server.url);
  await shows(page, "#status", "running");
  await shows(page, "#graph .node.state", "counts");
  assert.equal(await page.locator("#graph .node.function").count(), 3);
  assert.equal(await page.locator("#graph .edge.read").count(), 3);
  await shows(page, "#tile-records", "0 committed");

  const markup = "<script>alert(1)</script><img/src=x>";
  server.append(`cat ${markup}\n`.repeat(500));
  await shows(page, "#tile-records", "500 committed");
  await shows(page, "#graph .node.spout.busy", /[1-9].*\/s/);
  await shows(page, "#timeline .batch", "committing");
  await page.locator("#charts .trace").first().waitFor({ state: "attached" });

  await ask(page, "words", "cat cat");
  await shows(page, "#answer", "[[1000]]");
  await shows(page, "#verdict", /txid [1-9]/);
  await ask(page, "counts", markup);
  await shows(page, "#answer", `[["${markup}",500]]`);
  assert.equal(await page.locator("#answer :not(span)").count(), 0);
  await ask(page, "top", markup);
  await shows(page, "#answer .bad", "Request failed");
  assert.equal(await page.locator("main script, main img").count(), 0);

  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#mermaid")]);
  assert.match(readFileSync(await download.path(), "utf8"), /^flowchart LR\n.*counts/s);
});

test("it asks for the token, and then works on a dark phone", async (context) => {
  const server = await serve(context, { token: "s3cret" });
  const page = await open(context, server.url, {
    viewport: { width: 360, height: 740 },
    colorScheme: "dark",
  });
  for (const [token, outcome] of [
    ["wrong", "#refused"],
    ["s3cret", "#graph .node.state"],
  ]) {
    await page.fill("#token", token);
    await page.press("#token", "Enter");
    await page.locator(outcome).waitFor();
  }
  await ask(page, "words", "cat");
  await shows(page, "#answer", "[[0]]");
  const look = await page.evaluate(() => [
    document.body.scrollWidth,
    getComputedStyle(document.body).backgroundColor,
  ]);
  assert.deepEqual(look, [360, "rgb(12, 17, 23)"]);
});

test("it says when the server is gone, and recovers", async (context) => {
  const server = await serve(context);
  const page = await open(context, server.url);
  await shows(page, "#status", "running");
  await server.stop();
  await shows(page, "#offline", "does not answer");
  (await serve(context, { address: server.address })).append("cat\n".repeat(7));
  await shows(page, "#tile-records", "7 committed");
  assert.ok(await page.isHidden("#offline"));
});
