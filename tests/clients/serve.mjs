// Jobs and a Redis server to test against, and a browser.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const PATIENCE_MS = 120_000;

export const launch = () => chromium.launch({ executablePath: process.env.CHROMIUM });

/** Opens the page, and fails the test on a script error, a breach of its policy or a request elsewhere. */
export async function openIn(browser, context, url, options = {}) {
  const page = await browser.newPage(options);
  page.setDefaultTimeout(PATIENCE_MS);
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

export const shows = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

export async function ask(page, name, args) {
  await page.selectOption("#function", name);
  await page.fill("#args", args);
  await page.click("#run");
}

export async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

/** Runs a program in a new folder until the test ends, and waits until it `isReady`. */
async function start(context, prepare, isReady) {
  const folder = mkdtempSync(join(tmpdir(), "leister-"));
  const [program, args, env] = prepare(folder);
  const child = spawn(program, args, { cwd: folder, env, stdio: ["ignore", "ignore", "pipe"] });
  let log = "";
  child.stderr.on("data", (text) => (log += text));
  const exited = once(child, "exit");
  const stop = () => (child.kill("SIGKILL"), exited);
  context.after(() => stop().then(() => rmSync(folder, { recursive: true })));
  while (!(await isReady().catch(() => false))) {
    if (child.exitCode !== null) throw new Error(`${program} exited with ${child.exitCode}: ${log}`);
    await sleep(20);
  }
  return { folder, child, exited, stop };
}

export async function redis(context) {
  const port = await freePort();
  const args = ["--bind", "127.0.0.1", "--port", String(port), "--save", "", "--appendonly", "yes"];
  const answers = async () => {
    const socket = connect(port, "127.0.0.1");
    await once(socket, "connect");
    return socket.destroy();
  };
  return {
    url: `redis://127.0.0.1:${port}`,
    ...(await start(context, () => ["redis-server", args], answers)),
  };
}

/** `leister wordcount`, an example or a job of `sql`, following the folder `in` with these files. */
export async function serve(
  context,
  { token, address, example, sql, files = { "input.txt": "" }, args = [] } = {},
) {
  address ??= `127.0.0.1:${await freePort()}`;
  const url = `http://${address}/`;
  const prepare = (folder) => {
    mkdirSync(join(folder, "in"));
    for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, "in", name), text);
    const common = ["in", "--serve", "--http", address, "--workers", "2", ...args];
    const env = { ...process.env, LEISTER_TOKEN: token, LEISTER_CLUSTER_SECRET: "only for these tests" };
    if (sql) {
      writeFileSync(join(folder, "job.sql"), sql);
      const program = join(dirname(process.env.LEISTER), "leister-sql");
      return [program, ["run", "job.sql", ...common.slice(1), "--pg", "off"], env];
    }
    return example
      ? [join(dirname(process.env.LEISTER), "examples", example), common, env]
      : [process.env.LEISTER, ["wordcount", ...common, "--thrift", "off"], env];
  };
  const probe = args.includes("--standby") ? "healthz" : "readyz";
  const job = await start(context, prepare, async () => (await fetch(url + probe)).ok);
  const append = (text, name = "input.txt") => appendFileSync(join(job.folder, "in", name), text);
  return { url, address, append, ...job };
}
