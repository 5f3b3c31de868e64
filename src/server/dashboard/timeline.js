// The latest batches, one a row: their processing overlaps, and their commits follow one another.

import { empty, svg, update } from "./dom.js";
import { counted, roundUp, seconds, time, whole } from "./format.js";

const [ROWS, ROW, AXIS] = [16, 17, 18];

/**
 * @param {HTMLElement} parent
 * @param {Metrics} metrics
 */
export function drawTimeline(parent, metrics) {
  const batches = metrics.recent_batches.slice(-ROWS);
  if (batches.length === 0) return update(parent, empty("No batch has been cut yet."));
  const rows = batches.map((batch) => phases(batch, metrics.uptime));
  const start = Math.min(...rows.flat().map((phase) => phase.from));
  const span = Math.max(1e-4, ...rows.flat().map((phase) => phase.to - start));
  const width = parent.clientWidth;
  const left = 14 + 7 * whole(batches[batches.length - 1].txid).length;
  /** @param {number} moment */
  const x = (moment) => left + ((moment - start) / span) * (width - left - 4);

  const drawing = svg("svg", {
    width,
    height: ROWS * ROW + AXIS,
    role: "img",
    "aria-label": "The latest batches",
  });
  const step = roundUp(span / Math.max(2, width / 90));
  for (let tick = 0; tick * step <= span; tick++) {
    const at = x(start + tick * step);
    const label = { x: at, y: ROWS * ROW + AXIS - 3, "text-anchor": at > width - 24 ? "end" : "middle" };
    drawing.append(
      svg("path", { class: "grid", d: `M${at} 0V${ROWS * ROW}` }),
      svg("text", label, time(tick * step)),
    );
  }
  for (const [row, batch] of batches.entries()) {
    const y = row * ROW + 3;
    const bars = rows[row].map(({ name, from, to }) =>
      svg("rect", {
        class: `phase ${name}`,
        x: x(from),
        y,
        width: Math.max(2, x(to) - x(from)),
        height: 10,
        rx: 2,
      }),
    );
    const story = rows[row].map(({ name, from, to }) => `${name}: ${time(to - from)}`);
    const title = svg(
      "title",
      {},
      [`txid ${batch.txid}, ${counted(batch.records, "record")}`, ...story].join("\n"),
    );
    const label = svg("text", { x: left - 10, y: y + 9, "text-anchor": "end" }, whole(batch.txid));
    drawing.append(svg("g", { class: "batch" }, title, label, ...bars));
  }
  update(parent, drawing);
}

/** @type {(batch: BatchTimes, now: Duration) => { name: string, from: number, to: number }[]} */
function phases({ opened, processed, commit_began, committed, discarded }, now) {
  /** @type {(name: string, from: Duration | null, to: Duration | null) => ReturnType<typeof phases>} */
  const phase = (name, from, to) => (from ? [{ name, from: seconds(from), to: seconds(to ?? now) }] : []);
  if (discarded) return phase("discarded", opened, discarded);
  return [
    ...phase("processing", opened, processed ?? commit_began ?? committed),
    ...phase("waiting", processed, commit_began ?? committed),
    ...phase("committing", commit_began, committed),
  ];
}
