// The headline figures.

import { html, update } from "./dom.js";
import { age, counted, seconds, short, time, whole } from "./format.js";
import { records } from "./history.js";

/**
 * @param {HTMLElement} parent
 * @param {import("./history.js").Sample} sample
 */
export function drawTiles(parent, sample) {
  const { now } = sample;
  /** @param {number | null} value */
  const rate = (value) => (value === null ? ["–"] : [short(value), "/s"]);
  /** @param {number | null} value */
  const latency = (value) => (value === null ? ["–"] : time(value).split(" "));
  const queries = sample.rate((metrics) => metrics.queries_answered);
  const commit = now.since_commit === null ? "before the start" : `${age(seconds(now.since_commit))} ago`;
  update(
    parent,
    tile("records", "Records", rate(sample.rate(records)), `${short(records(now))} committed this run`),
    tile("txid", "Committed txid", [whole(now.committed)], `${commit} · ${now.batches_in_flight} in flight`),
    tile("batch", "Batch latency", latency(sample.quantile("batch_latency", 0.99)), "p99, open to commit"),
    tile("queries", "Queries", rate(queries), `${short(now.queries_failed)} failed`),
    tile("latency", "Query latency", latency(sample.quantile("query_latency", 0.99)), "p99"),
    tile(
      "rejected",
      "Rejected",
      [short(now.rejected)],
      `${counted(now.replays, "replay")} · ${short(now.late)} late`,
    ),
  );
}

/** @type {(id: string, label: string, figure: string[], note: string) => HTMLElement} */
function tile(id, label, [figure, unit = ""], note) {
  return html(
    "div",
    { id: `tile-${id}`, class: "card" },
    html("dt", {}, label),
    html("dd", { class: "figure" }, figure, html("small", {}, unit)),
    html("dd", { class: "quiet" }, note),
  );
}
