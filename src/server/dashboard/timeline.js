// The latest batches, one a row: their processing overlaps, and their commits follow one another. Time in which no
// batch was open is left out.

import { empty, svg, update } from "./dom.js";
import { counted, roundUp, seconds, time, whole } from "./format.js";

const [ROWS, ROW, AXIS] = [16, 17, 18];
/** The least width of a phase, and the room on the right for three of those and a duration. */
const [NARROWEST, RIGHT] = [5, 72];

/**
 * @param {HTMLElement} parent
 * @param {Metrics} metrics
 */
export function drawTimeline(parent, metrics) {
  const batches = metrics.recent_batches.slice(-ROWS);
  if (batches.length === 0) return update(parent, empty("No batch has been cut yet."));
  const rows = withoutPauses(batches.map((batch) => phases(batch, metrics.uptime)));
  const start = Math.min(...rows.flat().map((phase) => phase.from));
  const span = Math.max(1e-4, ...rows.flat().map((phase) => phase.to - start));
  const width = parent.clientWidth;
  const left = 14 + 7 * whole(batches[batches.length - 1].txid).length;
  /** @param {number} moment */
  const x = (moment) => left + ((moment - start) / span) * (width - left - RIGHT);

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
    let end = 0;
    const bars = rows[row].map(({ name, from, to }) => {
      const begin = Math.max(end, x(from));
      end = Math.max(begin + NARROWEST, x(to));
      return svg("rect", { class: `phase ${name}`, x: begin, y, width: end - begin, height: 10, rx: 2 });
    });
    const took = svg(
      "text",
      { x: end + 6, y: y + 9 },
      time(rows[row].reduce((sum, { from, to }) => sum + to - from, 0)),
    );
    const story = rows[row].map(({ name, from, to }) => `${name}: ${time(to - from)}`);
    const title = svg(
      "title",
      {},
      [`txid ${batch.txid}, ${counted(batch.records, "record")}`, ...story].join("\n"),
    );
    const label = svg("text", { x: left - 10, y: y + 9, "text-anchor": "end" }, whole(batch.txid));
    drawing.append(svg("g", { class: "batch" }, title, label, ...bars, took));
  }
  update(parent, drawing);
}

/** @param {ReturnType<typeof phases>[]} rows in the order that they opened */
function withoutPauses(rows) {
  let [reached, skipped] = [rows[0][0].from, 0];
  return rows.map((row) => {
    skipped += Math.max(0, row[0].from - reached);
    reached = Math.max(reached, ...row.map((phase) => phase.to));
    return row.map(({ name, from, to }) => ({ name, from: from - skipped, to: to - skipped }));
  });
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
