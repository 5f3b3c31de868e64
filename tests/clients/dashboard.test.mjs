// The dashboard of a real word count, in headless Chromium.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { ask, launch, openIn, serve, shows } from "./serve.mjs";

const browser = await launch();
after(() => browser.close());

const open = (...args) => openIn(browser, ...args);

test("the graph shows, the numbers move, a query answers and markup stays text", async (context) => {
  const server = await serve(context);
  const page = await open(context, server.url);
  await shows(page, "#status", "running");
  await shows(page, "#graph .node.state", "counts");
  assert.equal(await page.locator("#graph .node.function").count(), 3);
  assert.equal(await page.locator("#graph .edge.read").count(), 3);
  await shows(page, "#tile-records", "0 committed");
  assert.equal(await page.isVisible("#sql-card"), false);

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
  assert.doesNotMatch(await page.textContent("#answer"), /\.rs/);
  await shows(page, "#load tr", `"${markup}"`);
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
  for (const [token, selector, text] of [
    ["two words", "#refused", "one word"],
    ["x".repeat(100_000), "#refused", "too long"],
    ["wrong", "#refused", "was refused"],
    ["s3cret", "#graph .node.state", "counts"],
  ]) {
    await page.fill("#token", token);
    await page.press("#token", "Enter");
    await shows(page, selector, text);
  }
  await ask(page, "words", "cat");
  await shows(page, "#answer", "[[0]]");
  const look = await page.evaluate(() => [
    document.body.scrollWidth,
    getComputedStyle(document.body).backgroundColor,
  ]);
  assert.deepEqual(look, [360, "rgb(12, 17, 23)"]);
  await page.click("#forget");
  await page.locator("#login").waitFor();
});

test("it says when the server is gone, and when it has been restarted", async (context) => {
  const server = await serve(context);
  const page = await open(context, server.url);
  await shows(page, "#status", "running");
  await server.stop();
  await shows(page, "#offline", "does not answer: the connection has failed");
  await ask(page, "words", "cat");
  await shows(page, "#answer .bad", /^the connection has failed$/);
  (await serve(context, { address: server.address })).append("cat\n".repeat(7));
  await shows(page, "#tile-records", "7 committed");
  assert.ok(await page.isHidden("#offline"));
  await shows(page, "#restarted", "Totals and charts count from then");
});

test("every status can be read, in the light and in the dark", async (context) => {
  const server = await serve(context);
  for (const colorScheme of ["light", "dark"]) {
    const page = await open(context, server.url, { colorScheme });
    const contrasts = await page.evaluate(() => {
      const canvas = new OffscreenCanvas(1, 1).getContext("2d");
      const luminance = (...colours) => {
        for (canvas.fillStyle of colours) canvas.fillRect(0, 0, 1, 1);
        const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
        const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((part) =>
          linear(part / 255),
        );
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
      };
      const pill = document.getElementById("status");
      return "locked starting standby running held-up paused finished failing stopped unreachable"
        .split(" ")
        .map((status) => {
          pill.className = `pill ${status}`;
          const { color, backgroundColor } = getComputedStyle(pill);
          const ratio =
            luminance(color) /
            luminance(getComputedStyle(pill.parentElement).backgroundColor, backgroundColor);
          return [status, Math.max(ratio, 1 / ratio)];
        });
    });
    assert.deepEqual(
      contrasts.filter(([, contrast]) => !(contrast >= 4.5)),
      [],
    );
  }
});

test("batches that are far apart are wide enough to see", async (context) => {
  const server = await serve(context);
  const page = await open(context, server.url);
  for (const count of [1, 2, 3]) {
    server.append("cat\n");
    await shows(page, "#tile-records", `${count} committed`);
  }
  const widths = await page.evaluate(() =>
    [...document.querySelectorAll("#timeline .batch")].map((batch) =>
      [...batch.querySelectorAll(".phase")].reduce((sum, phase) => sum + phase.getBBox().width, 0),
    ),
  );
  assert.ok(Math.min(...widths) >= 10 && widths.reduce((a, b) => a + b) > 400, String(widths));
});

test("a long graph fits in 1,280 px, and its outputs have labels", async (context) => {
  const server = await serve(context, { example: "daily_sessions" });
  const page = await open(context, server.url, { viewport: { width: 1280, height: 800 } });
  for (const label of ["rejected", "late", "closed"]) await shows(page, "#graph .label", label);
  const [hidden, narrowest] = await page.evaluate(() => {
    const graph = document.getElementById("graph");
    const widths = [...graph.querySelectorAll(".node")].map((node) => node.getBoundingClientRect().width);
    return [graph.scrollWidth - graph.clientWidth, Math.min(...widths)];
  });
  assert.ok(hidden === 0 && narrowest >= 145, `${hidden} px are hidden, and a node has ${narrowest}`);
});

test("a key is looked up, and the pages of a state hold each key once", async (context) => {
  const words = [...Array.from({ length: 120 }, (_, at) => `w${at}`), "<b>+&#%", "7"];
  const server = await serve(context, {
    files: { "input.txt": `${words.join(" ")} 7\n` },
    args: ["--data-dir", "data"],
  });
  const page = await open(context, server.url);
  await shows(page, "#parts tr", /^counts122.*B[1-9].*B$/);
  for (const [key, found] of [
    ["<b>+&#%", '"<b>+&#%"1'],
    ["7", '"7"2'],
    ["cat", "Nothing was found"],
  ]) {
    await page.fill("#key", key);
    await page.click("#look");
    await shows(page, "#entries", found);
  }
  await page.fill("#key", "");
  await page.click("#look");
  const keys = [];
  for (let number = 1; ; number++) {
    await shows(page, "#browsed", `page ${number} `);
    keys.push(...(await page.locator("#entries .string").allTextContents()));
    if (await page.isHidden("#next")) break;
    await page.click("#next");
  }
  assert.deepEqual(keys.map((key) => JSON.parse(key)).sort(), words.sort());
});
