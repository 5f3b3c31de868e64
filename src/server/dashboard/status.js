// The status, and the one sentence that goes with it.

import { hasToken } from "./api.js";
import { byId } from "./dom.js";
import { age, counted, plain, seconds } from "./format.js";

/** @type {Metrics | null} */
let latest = null;

/** @param {Metrics} metrics */
export function showMetrics(metrics) {
  latest = metrics;
  byId("name").textContent = metrics.topology;
  byId("about").textContent = `${counted(metrics.workers, "worker")} · up ${age(seconds(metrics.uptime))}`;
  const isHeldUp = metrics.status === "running" && metrics.diagnosis !== null;
  show(metrics.standby ? "standby" : isHeldUp ? "held up" : metrics.status, sentence(metrics));
}

/** @param {string} cause */
export function showUnreachable(cause) {
  // The error that ended the job stays on show after its server has gone.
  if (latest?.status !== "stopped") show("unreachable", "");
  byId("offline").textContent = `The server does not answer: ${cause}. Trying again.`;
  byId("offline").hidden = false;
  byId("page").classList.add("stale");
}

export const showLocked = () => show("locked", "");

/** @param {Metrics} metrics */
export function showRestart(metrics) {
  const when = new Date(Date.now() - seconds(metrics.uptime) * 1000).toLocaleString();
  byId("restarted").textContent = `The job was restarted at ${when}. Totals and charts count from then.`;
  byId("restarted").hidden = false;
}

/** What a query that has no answer yet is waiting for. */
export function awaited() {
  const why = plain(latest?.diagnosis ?? "");
  if (latest?.status === "starting" || latest?.status === "failing")
    return `Waiting for the job to run. ${why}`;
  return `Waiting for the workers to answer. ${latest?.status === "running" ? why : ""}`;
}

/** @param {Metrics} metrics */
function sentence({ diagnosis, status, batches_in_flight, spouts }) {
  if (diagnosis !== null) return diagnosis;
  if (status === "finished") return "All of its input is committed, and it still answers queries.";
  const isBusy = batches_in_flight > 0 || spouts.some(({ lag }) => lag);
  return isBusy ? "It is working through its input." : "It has committed all its input, and waits for more.";
}

/** @type {(status: string, reason: string) => void} */
function show(status, reason) {
  const [pill, line] = [byId("status"), byId("reason")];
  if (pill.textContent !== status) pill.textContent = status;
  pill.className = `pill ${status.replace(" ", "-")}`;
  if (line.title !== reason) [line.textContent, line.title] = [plain(reason), reason];
  line.className = latest?.diagnosis ? "" : "quiet";
  document.title = [status, latest?.topology, "Leister"].filter(Boolean).join(" · ");
  byId("login").hidden = status !== "locked";
  byId("forget").hidden = status === "locked" || !hasToken();
  byId("offline").hidden = true;
  byId("page").hidden = status === "locked" || latest === null;
  byId("page").classList.remove("stale");
}
