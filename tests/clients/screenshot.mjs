// Takes docs/dashboard.png from a running word count. After `.ci/clients` has installed the tools:
//
//   LEISTER=$PWD/target/release/leister CHROMIUM=$(command -v chromium) node tests/clients/screenshot.mjs

import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { launch, serve } from "./serve.mjs";

test("screenshot", async (context) => {
  const [server, browser] = [await serve(context, { args: ["--data-dir", "data"] }), await launch()];
  context.after(() => browser.close());
  const text = readFileSync("LICENSE-APACHE", "utf8");
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  await page.goto(server.url);

  let loading = true;
  const repeat = async (pause, action) => {
    for (let round = 0; loading; round++) await Promise.all([action(round), sleep(pause)]);
  };
  const load = [
    repeat(50, (round) => server.append(text.repeat(100 + 30 * Math.sin(round / 40)))),
    repeat(5, async () => (await fetch(`${server.url}drpc/words/the%20Work%20License`)).text()),
  ];
  await sleep(17_000);
  await page.selectOption("#function", "counts");
  await page.fill("#args", "the Work License leister");
  await page.click("#run");
  await page.click("#look");
  await sleep(1000);
  await page.screenshot({ path: "docs/dashboard.png", fullPage: true });
  loading = false;
  await Promise.all(load);
});
