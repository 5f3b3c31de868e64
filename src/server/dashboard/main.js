// Polls the server once a second, for the tab's title too, and redraws while the page is visible.

import { Unauthorized, causeOf, forgetToken, get, hasToken, setToken } from "./api.js";
import { offerStates } from "./browse.js";
import { drawCharts } from "./charts.js";
import { byId, html } from "./dom.js";
import { drawGraph } from "./graph.js";
import { extended } from "./history.js";
import { offerFunctions } from "./query.js";
import { offerSql } from "./sql.js";
import { showLocked, showMetrics, showRestart, showUnreachable } from "./status.js";
import { drawErrors, drawLoad, drawMembers, drawParts, drawSetAside, drawWatermarks } from "./tables.js";
import { drawTiles } from "./tiles.js";
import { drawTimeline } from "./timeline.js";

const POLL_MS = 1000;

/** @type {Topology | null} */
let topology = null;
/** @type {import("./history.js").Sample[]} */
let samples = [];
/** @type {{ width: number, showRates: ReturnType<typeof drawGraph> } | null} */
let graph = null;
let run = 0;

async function refresh() {
  /** @type {Metrics} */
  const metrics = await (await get("dashboard/metrics.json?watching")).json();
  if (!topology || metrics.run !== run) {
    if (topology) showRestart(metrics);
    topology = /** @type {Topology} */ (await (await get("dashboard/topology.json")).json());
    [samples, graph, run] = [[], null, metrics.run];
    offerFunctions(topology.functions);
    offerSql(topology.functions);
    offerStates(topology.browsable);
  }
  samples = extended(samples, metrics, topology.bounds);
  showMetrics(metrics);
  draw();
}

function draw() {
  const sample = samples.at(-1);
  if (!topology || !sample || document.hidden || byId("page").hidden) return;
  const width = byId("graph").clientWidth;
  if (graph?.width !== width) graph = { width, showRates: drawGraph(byId("graph"), topology.graph) };
  graph.showRates(sample);
  drawTiles(byId("tiles"), sample);
  drawTimeline(byId("timeline"), sample.now);
  drawCharts(byId("charts"), samples);
  drawParts(byId("parts"), sample.now);
  drawMembers(byId("members"), sample.now);
  drawWatermarks(byId("watermarks"), sample.now);
  drawLoad(byId("load"), sample);
  drawSetAside(byId("set-aside"), sample.now);
  drawErrors(byId("errors"), sample.now);
}

async function poll() {
  try {
    await refresh();
  } catch (error) {
    if (error instanceof Unauthorized) return askForToken(hasToken() ? "That token was refused." : null);
    showUnreachable(causeOf(error));
  }
  setTimeout(poll, POLL_MS);
}

/** @param {string | null} problem what was wrong with the last one */
function askForToken(problem) {
  forgetToken();
  showLocked();
  byId("refused").textContent = problem;
  byId("refused").hidden = problem === null;
  const field = /** @type {HTMLInputElement} */ (byId("token"));
  field.focus();
  const connect = () => {
    const refusal = setToken(field.value.trim());
    field.value = "";
    if (refusal === null) poll();
    else askForToken(refusal);
  };
  byId("login").addEventListener("submit", connect, { once: true });
}

async function exportMermaid() {
  const href = URL.createObjectURL(await (await get("topology.mmd")).blob());
  html("a", { href, download: "topology.mmd" }).click();
  URL.revokeObjectURL(href);
}

byId("login").addEventListener("submit", (event) => event.preventDefault());
byId("mermaid").addEventListener("click", () =>
  exportMermaid().catch((error) => showUnreachable(causeOf(error))),
);
byId("forget").addEventListener("click", () => {
  forgetToken();
  location.reload();
});
document.addEventListener("visibilitychange", draw);
addEventListener("resize", draw);
poll();
