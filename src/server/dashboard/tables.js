// The members, the watermarks, the spouts, the states, the workers, and the lists of what has gone wrong.

import { byId, empty, html, update } from "./dom.js";
import { age, bytes, lagOf, percent, plain, seconds, short, whole } from "./format.js";

/** @type {(parent: HTMLElement, metrics: Metrics) => void} */
export function drawMembers(parent, { members }) {
  const rows = members.map(({ address, is_own }, process) => [
    is_own ? `${address} (this one)` : address,
    String(process),
    process === 0 ? "coordinates" : "follows",
  ]);
  byId("cluster").hidden = rows.length === 0;
  update(parent, ...table(["Address", "Process", "Role"], rows));
}

/** @type {(parent: HTMLElement, metrics: Metrics) => void} */
export function drawWatermarks(parent, { states }) {
  /** @param {string | null} time */
  const moment = (time) => time?.replace(/T(.{8}).*/, " $1") ?? "–";
  const rows = states.flatMap(({ name, watermark: it }) => {
    if (it === null) return [];
    const stuck = it.stuck_for === null ? "" : `, which has kept it still for ${age(seconds(it.stuck_for))}`;
    const holder = it.follows_clock ? "the clock" : it.held_by === null ? "–" : it.held_by + stuck;
    const more = it.idle_count > it.idle.length ? ` and ${whole(it.idle_count - it.idle.length)} more` : "";
    return [
      [
        name,
        moment(it.time),
        moment(it.latest),
        moment(it.next_close),
        holder,
        it.idle.join(", ") + more || "none",
      ],
    ];
  });
  byId("timed").hidden = rows.length === 0;
  update(
    parent,
    ...table(["State", "Watermark", "Latest tuple", "Next to close", "Waits for", "Idle"], rows),
  );
}

/** @type {(parent: HTMLElement, metrics: Metrics) => void} */
export function drawParts(parent, { spouts, states }) {
  const parts = [
    table(
      ["Spout", "Records", "Lag"],
      spouts.map((spout) => [
        spout.name,
        whole(spout.records),
        spout.lag === null ? "–" : lagOf(spout.lag, spout.lag_unit),
      ]),
    ),
    spouts.flatMap(({ name, warnings }) =>
      warnings.map((text) => html("p", { class: "warning" }, `${name}: ${text}`)),
    ),
    table(
      ["State", "Keys", "Cache", "On disk"],
      states.map(({ name, keys, cache_bytes, disk_bytes }) => [
        name,
        whole(keys),
        bytes(cache_bytes),
        disk_bytes === null ? "–" : bytes(disk_bytes),
      ]),
    ),
  ].flat();
  update(parent, ...(parts.length > 0 ? parts : [empty("None.")]));
}

/** @type {(parent: HTMLElement, sample: import("./history.js").Sample) => void} */
export function drawLoad(parent, sample) {
  const workers = sample.now.by_worker.map(({ index, tuples }, at) => {
    const rate = sample.rate((metrics) => metrics.by_worker[at].tuples);
    const busy = sample.rate((metrics) => seconds(metrics.by_worker[at].busy));
    return [
      String(index),
      whole(tuples),
      rate === null ? "–" : short(rate),
      busy === null ? "–" : percent(Math.min(1, busy)),
    ];
  });
  const hot = sample.now.states.flatMap(({ name, hot_keys }) =>
    hot_keys.map(({ key, share }) => [key, name, percent(share)]),
  );
  update(
    parent,
    ...table(["Worker", "Tuples", "A second", "Busy"], workers),
    ...table(["Hot key", "State", "Of its tuples"], hot),
  );
}

/** @type {(head: string[], rows: string[][]) => HTMLElement[]} */
function table(head, rows) {
  /** @type {(tag: string, cells: string[]) => HTMLElement} */
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  return rows.length > 0
    ? [html("table", {}, row("th", head), ...rows.map((cells) => row("td", cells)))]
    : [];
}

/** @type {(at: SystemTime, notes: (string | null)[], ...body: HTMLElement[]) => HTMLElement} */
function item(at, notes, ...body) {
  const when = new Date(at.secs_since_epoch * 1000).toLocaleString();
  return html("li", {}, html("p", { class: "quiet" }, [when, ...notes].filter(Boolean).join(" · ")), ...body);
}

/** @type {(parent: HTMLElement, metrics: Metrics) => void} */
export function drawSetAside(parent, { recent_set_aside }) {
  const items = recent_set_aside
    .toReversed()
    .map(({ at, late, operator, place, cause, text }) =>
      item(
        at,
        [`${late ? "late at" : "rejected by"} ${operator}`],
        html("p", {}, place === null ? cause : `${place}: ${cause}`),
        ...(text ? [html("code", {}, text)] : []),
      ),
    );
  update(parent, items.length > 0 ? html("ol", {}, ...items) : empty("Nothing has been rejected or late."));
}

/** @type {(parent: HTMLElement, metrics: Metrics) => void} */
export function drawErrors(parent, { recent_errors }) {
  const items = recent_errors
    .toReversed()
    .map(({ at, count, message }) =>
      item(at, [count > 1 ? `${whole(count)} times` : null], html("p", { title: message }, plain(message))),
    );
  update(parent, items.length > 0 ? html("ol", {}, ...items) : empty("No batch has had to be tried again."));
}
