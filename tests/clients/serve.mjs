// A `leister wordcount --serve` to test against, and a browser.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

export const launch = () => chromium.launch({ executablePath: process.env.CHROMIUM });

async function freeAddress() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return `127.0.0.1:${port}`;
}

export async function serve(context, { token, address, durable } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "leister-"));
  const input = join(folder, "input.txt");
  writeFileSync(input, "");
  address ??= await freeAddress();
  const args = ["wordcount", input, "--serve", "--http", address, "--thrift", "off"];
  if (durable) args.push("--data-dir", join(folder, "data"));
  const env = { ...process.env, LEISTER_TOKEN: token };
  const child = spawn(process.env.LEISTER, args, { env, stdio: ["ignore", "ignore", "inherit"] });
  const exited = once(child, "exit");
  const stop = () => (child.kill(), exited);
  context.after(() => stop().then(() => rmSync(folder, { recursive: true })));

  const url = `http://${address}/`;
  while (!(await fetch(`${url}readyz`).catch(() => null))?.ok) {
    if (child.exitCode !== null) throw new Error(`leister exited with ${child.exitCode}`);
    await sleep(20);
  }
  return { url, address, stop, append: (text) => appendFileSync(input, text) };
}
