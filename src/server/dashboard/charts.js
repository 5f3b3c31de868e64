// Throughput, lag and latency since the page was opened.

import { html, svg } from "./dom.js";
import { age, roundUp, short, time } from "./format.js";
import { KEPT_SECONDS, records } from "./history.js";

/**
 * @typedef {import("./history.js").Sample} Sample
 * @typedef {{ name: string, value: (sample: Sample) => number | null }} Series
 * @typedef {{ title: string, series: Series[], format: (value: number) => string, least: number }} Chart
 */

const [HEIGHT, LEFT, TOP, BOTTOM] = [112, 48, 6, 94];
const COLOURS = 4;

/**
 * @param {HTMLElement} parent
 * @param {Sample[]} samples
 */
export function drawCharts(parent, samples) {
  const charts = describe(samples[samples.length - 1].now);
  const plots = charts.map(() => html("div"));
  parent.replaceChildren(...charts.map((chart, at) => card(chart, plots[at])));
  const width = plots[0].clientWidth;
  charts.forEach((chart, at) => plots[at].append(plot(chart, samples, width)));
}

/** @type {(metrics: Metrics) => Chart[]} */
function describe(metrics) {
  /** @type {(name: "commit_latency" | "query_latency") => Series[]} */
  const quantiles = (name) =>
    [50, 99].map((rank) => ({ name: `p${rank}`, value: (sample) => sample.quantile(name, rank / 100) }));
  /** @type {Series[]} */
  const lags = metrics.spouts
    .map(({ name, lag, lag_unit }, index) => ({ name: `${name}, in ${lag_unit}`, lag, index }))
    .filter(({ lag }) => lag !== null)
    .sort((a, b) => (b.lag ?? 0) - (a.lag ?? 0))
    .slice(0, COLOURS)
    .sort((a, b) => a.index - b.index)
    .map(({ name, index }) => ({ name, value: (sample) => sample.now.spouts[index]?.lag ?? null }));
  /** @type {Series} */
  const throughput = { name: "records/s", value: (sample) => sample.rate(records) };
  return [
    { title: "Throughput", series: [throughput], format: short, least: 10 },
    { title: "Lag", series: lags, format: short, least: 10 },
    { title: "Commit latency", series: quantiles("commit_latency"), format: time, least: 1e-4 },
    { title: "Query latency", series: quantiles("query_latency"), format: time, least: 1e-4 },
  ];
}

/** @type {(chart: Chart, plot: HTMLElement) => HTMLElement} */
function card({ title, series }, plot) {
  const keys = series.map(({ name }, at) => html("li", { class: `series-${at}` }, name));
  const header = html("header", {}, html("h2", {}, title), html("ul", { class: "legend" }, ...keys));
  return html("section", { class: "card chart" }, header, plot);
}

/** @type {(chart: Chart, samples: Sample[], width: number) => SVGElement} */
function plot({ title, series, format, least }, samples, width) {
  const end = samples[samples.length - 1].time;
  const span = Math.min(KEPT_SECONDS, Math.max(15, end - samples[0].time));
  const values = series.map(({ value }) => samples.map(value));
  const most = roundUp(Math.max(least, ...values.flat().map((value) => value ?? 0)));
  /** @param {number} moment */
  const x = (moment) => width - 2 - ((end - moment) / span) * (width - 2 - LEFT);
  /** @param {number} value */
  const y = (value) => BOTTOM - (value / most) * (BOTTOM - TOP);

  const drawing = svg("svg", { width, height: HEIGHT, role: "img", "aria-label": title });
  for (const value of [0, most / 2, most]) {
    drawing.append(
      svg("path", { class: "grid", d: `M${LEFT} ${y(value)}H${width}` }),
      svg("text", { x: LEFT - 7, y: y(value) + 4, "text-anchor": "end" }, format(value)),
    );
  }
  drawing.append(
    svg("text", { x: LEFT, y: HEIGHT - 3 }, `${age(span)} ago`),
    svg("text", { x: width, y: HEIGHT - 3, "text-anchor": "end" }, "now"),
  );
  for (const [at, line] of values.entries()) {
    const points = line.map((value, index) => (value === null ? null : [x(samples[index].time), y(value)]));
    for (const run of unbroken(points)) {
      const trace = `M${run.join("L")}h0`;
      const area = svg("path", { class: "area", d: `${trace}V${BOTTOM}H${run[0][0]}z` });
      drawing.append(svg("g", { class: `series-${at}` }, area, svg("path", { class: "trace", d: trace })));
    }
  }
  return drawing;
}

/**
 * A time with nothing to measure is a gap in the line, and not a zero.
 * @param {(number[] | null)[]} points
 */
function unbroken(points) {
  /** @type {number[][][]} */
  const runs = [[]];
  for (const point of points) {
    if (point) runs[runs.length - 1].push(point);
    else runs.push([]);
  }
  return runs.filter((run) => run.length > 0);
}
