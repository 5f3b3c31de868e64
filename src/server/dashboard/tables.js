// The spouts, the states and the recent errors.

import { empty, html, update } from "./dom.js";
import { bytes, short, whole } from "./format.js";

/** @type {(parent: HTMLElement, metrics: Metrics) => void} */
export function drawParts(parent, { spouts, states }) {
  const tables = [
    table(
      ["Spout", "Records", "Lag"],
      spouts.map(({ name, records, backlog }) => [
        name,
        whole(records),
        backlog === null ? "–" : short(backlog),
      ]),
    ),
    table(
      ["State", "Keys", "Cache"],
      states.map(({ name, keys, cache_bytes }) => [name, whole(keys), bytes(cache_bytes)]),
    ),
  ].flat();
  update(parent, ...(tables.length > 0 ? tables : [empty("None.")]));
}

/** @type {(head: string[], rows: string[][]) => HTMLElement[]} */
function table(head, rows) {
  /** @type {(tag: string, cells: string[]) => HTMLElement} */
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  return rows.length > 0
    ? [html("table", {}, row("th", head), ...rows.map((cells) => row("td", cells)))]
    : [];
}

/** @type {(parent: HTMLElement, metrics: Metrics) => void} */
export function drawErrors(parent, { recent_errors }) {
  const items = recent_errors.toReversed().map(({ at, message }) => {
    const when = new Date(at.secs_since_epoch * 1000).toLocaleString();
    return html("li", {}, html("time", { class: "quiet" }, when), html("p", {}, message));
  });
  update(parent, items.length > 0 ? html("ol", {}, ...items) : empty("Nothing has failed."));
}
