// Polls the server once a second while the page is visible, and redraws.

import { Unauthorized, get, hasToken, setToken } from "./api.js";
import { drawCharts } from "./charts.js";
import { byId, html } from "./dom.js";
import { age, counted, seconds } from "./format.js";
import { drawGraph } from "./graph.js";
import { extended } from "./history.js";
import { offerFunctions } from "./query.js";
import { drawErrors, drawParts } from "./tables.js";
import { drawTiles } from "./tiles.js";
import { drawTimeline } from "./timeline.js";

const POLL_MS = 1000;
const MAX_DRIFT_SECONDS = 10;

/** @type {Topology | null} */
let topology = null;
/** @type {import("./history.js").Sample[]} */
let samples = [];
/** @type {{ width: number, showRates: ReturnType<typeof drawGraph> } | null} */
let graph = null;
let refreshedAt = 0;

async function refresh() {
  /** @type {Metrics} */
  const metrics = await (await get("dashboard/metrics.json")).json();
  if (!topology || mayHaveRestarted(metrics)) {
    topology = /** @type {Topology} */ (await (await get("dashboard/topology.json")).json());
    [samples, graph] = [[], null];
    offerFunctions(topology.functions);
  }
  samples = extended(samples, metrics, topology.bounds);
  refreshedAt = Date.now();
  document.title = `${metrics.topology} · Leister`;
  byId("name").textContent = metrics.topology;
  byId("about").textContent = `${counted(metrics.workers, "worker")} · up ${age(seconds(metrics.uptime))}`;
  show(metrics.status);
  draw();
}

/**
 * After a long gap, a new run may have been up for longer than the old one was.
 * @param {Metrics} metrics
 */
function mayHaveRestarted(metrics) {
  const elapsed = seconds(metrics.uptime) - (samples.at(-1)?.time ?? 0);
  const passed = (Date.now() - refreshedAt) / 1000;
  return elapsed < 0 || Math.abs(passed - elapsed) > MAX_DRIFT_SECONDS;
}

function draw() {
  const sample = samples.at(-1);
  if (!topology || !sample || byId("page").hidden) return;
  const width = byId("graph").clientWidth;
  if (graph?.width !== width) graph = { width, showRates: drawGraph(byId("graph"), topology.graph) };
  graph.showRates(sample);
  drawTiles(byId("tiles"), sample);
  drawTimeline(byId("timeline"), sample.now);
  drawCharts(byId("charts"), samples);
  drawParts(byId("parts"), sample.now);
  drawErrors(byId("errors"), sample.now);
}

/** @param {string} status the topology's, "locked" or "unreachable" */
function show(status) {
  const pill = byId("status");
  if (pill.textContent !== status) pill.textContent = status;
  pill.className = `pill ${status}`;
  byId("login").hidden = status !== "locked";
  byId("offline").hidden = status !== "unreachable";
  byId("page").hidden = status === "locked" || samples.length === 0;
  byId("page").classList.toggle("stale", status === "unreachable");
}

/** @param {unknown} error */
function showUnreachable(error) {
  const cause = error instanceof Error ? error.message : error;
  byId("offline").textContent = `The server does not answer (${cause}). Trying again.`;
  show("unreachable");
}

async function poll() {
  try {
    if (!document.hidden || samples.length === 0) await refresh();
  } catch (error) {
    if (error instanceof Unauthorized) return askForToken();
    showUnreachable(error);
  }
  setTimeout(poll, POLL_MS);
}

function askForToken() {
  show("locked");
  byId("refused").hidden = !hasToken();
  const field = /** @type {HTMLInputElement} */ (byId("token"));
  field.focus();
  const connect = () => {
    setToken(field.value.trim());
    field.value = "";
    poll();
  };
  byId("login").addEventListener("submit", connect, { once: true });
}

async function exportMermaid() {
  const href = URL.createObjectURL(await (await get("topology.mmd")).blob());
  html("a", { href, download: "topology.mmd" }).click();
  URL.revokeObjectURL(href);
}

byId("login").addEventListener("submit", (event) => event.preventDefault());
byId("mermaid").addEventListener("click", () => exportMermaid().catch(showUnreachable));
addEventListener("resize", draw);
poll();
