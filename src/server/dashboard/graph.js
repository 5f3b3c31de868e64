// The topology, drawn once, with rates that are refreshed.

import { svg } from "./dom.js";
import { short } from "./format.js";
import { layOut } from "./layout.js";

/** @typedef {{ x: number, y: number }} Point The top left corner of a cell. */

const [WIDTH, HEIGHT] = [176, 46];
const [ROW_GAP, BAND_GAP, BAND_TOP, MARGIN] = [26, 8, 30, 24];
const [MIN_COLUMN_GAP, MAX_COLUMN_GAP] = [52, 96];
/** A wider graph shrinks this far, and then wraps. With no room for so many columns, as on a phone, it scrolls. */
const [MIN_SCALE, MIN_COLUMNS] = [0.85, 3];

/**
 * Draws the graph to the width of its parent, and returns a function that fills in the rates.
 * @param {HTMLElement} parent
 * @param {Graph} graph
 * @returns {(sample: import("./history.js").Sample) => void}
 */
export function drawGraph(parent, graph) {
  const room = (parent.clientWidth / MIN_SCALE - 2 * MARGIN + MIN_COLUMN_GAP) / (WIDTH + MIN_COLUMN_GAP);
  const { cells, routes, bands } = layOut(graph, Math.max(MIN_COLUMNS, Math.floor(room)));
  const columns = Math.max(1, ...[...cells, ...[...routes.values()].flat()].map((cell) => cell.column + 1));
  const spare = (parent.clientWidth - 2 * MARGIN - columns * WIDTH) / Math.max(1, columns - 1);
  const gap = Math.min(MAX_COLUMN_GAP, Math.max(MIN_COLUMN_GAP, spare));
  const width = Math.max(parent.clientWidth, 2 * MARGIN + columns * (WIDTH + gap) - gap);
  /** @param {number} row */
  const top = (row) =>
    BAND_TOP +
    row * (HEIGHT + ROW_GAP) +
    bands.findLastIndex((band) => band.firstRow <= row) * (BAND_TOP + MARGIN + BAND_GAP - ROW_GAP);
  /** @param {import("./layout.js").Cell} cell */
  const place = (cell) => ({ x: MARGIN + cell.column * (WIDTH + gap), y: top(cell.row) });

  let height = 0;
  const backdrop = bands.flatMap((band) => {
    const y = top(band.firstRow) - BAND_TOP;
    height = top(band.firstRow + band.rows - 1) + HEIGHT + MARGIN;
    return [
      svg("rect", { class: "band", y, width, height: height - y, rx: 8 }),
      svg("text", { class: "band-name", x: MARGIN, y: y + 19 }, band.queries ? "DRPC FUNCTIONS" : "STREAMS"),
    ];
  });
  const states = [...new Set(graph.edges.filter((edge) => edge.read).map((edge) => edge.from))];
  const turns = [...routes.values()].flatMap((route) =>
    route
      .slice(1)
      .flatMap((to, at) => (to.column > route[at].column ? [] : [{ from: place(route[at]), to: place(to) }])),
  );
  /**
   * From the last column, round to the first. The turns into one strip pass above it, each on its own track.
   * @type {(from: Point, to: Point) => string}
   */
  const turn = (from, to) => {
    const together = turns.filter((other) => other.from.y < to.y && other.to.y > from.y);
    const track = 4 * (together.findIndex((other) => other.from.y === from.y && other.to.y === to.y) % 4);
    const y = Math.min(...together.map((other) => other.to.y)) - ROW_GAP + 6 + track;
    return `H${from.x + WIDTH + 18 - track}V${y}H${3 + track}V${to.y + HEIGHT / 2}`;
  };
  const edges = graph.edges.map((edge) =>
    edge.read
      ? read(place(cells[edge.from]), place(cells[edge.to]), gap, states.indexOf(edge.from))
      : stream((routes.get(edge) ?? []).map(place), edge, turn),
  );
  const nodes = graph.nodes.map((node, index) => box(node, caption(graph, index), place(cells[index])));
  const drawing = svg("svg", { viewBox: `0 0 ${width} ${height}`, "aria-label": "The topology" });
  drawing.append(...backdrop, ...edges, ...nodes.map((node) => node.element));
  if (width > parent.clientWidth) drawing.style.minWidth = `${width * MIN_SCALE}px`;
  parent.replaceChildren(drawing);
  drawing.querySelectorAll("text.title").forEach((title) => shorten(title, WIDTH - 24));
  drawing.querySelectorAll("text.note").forEach((note) => shorten(note, WIDTH - 80));

  return (sample) =>
    nodes.forEach(({ element, rate }, index) => {
      const tuples = sample.rate((metrics) => metrics.operator_tuples[index] ?? 0);
      rate.textContent = tuples === null ? "–" : `${short(tuples)}/s`;
      element.classList.toggle("busy", Boolean(tuples));
    });
}

/**
 * @param {GraphNode} node
 * @param {string} note
 * @param {Point} at
 */
function box(node, note, { x, y }) {
  const title = node.name ?? node.verb;
  const rate = svg("text", { class: "rate", x: 12, y: 36 });
  const element = svg(
    "g",
    { class: `node ${node.kind}`, transform: `translate(${x} ${y})` },
    svg("title", {}, [node.name, node.verb, node.location].filter(Boolean).join("\n")),
    svg("rect", { width: WIDTH, height: HEIGHT, rx: 8 }),
    svg("text", { class: "title", x: 12, y: 19 }, title),
    svg("text", { class: "note", x: WIDTH - 12, y: 36, "text-anchor": "end" }, note),
    rate,
  );
  return { element, rate };
}

/** @type {(graph: Graph, index: number) => string} */
function caption({ nodes, edges }, index) {
  const { kind, name, verb } = nodes[index];
  const reading = edges.find((edge) => edge.read && edge.to === index);
  if (reading) return nodes[reading.from].name ?? "";
  if (name === null) return "";
  return kind === "operator" || kind === "output" ? verb : kind;
}

/** @type {(label: Element, width: number) => void} */
function shorten(label, width) {
  const characters = [...(label.textContent ?? "")].slice(0, 80);
  while (label instanceof SVGTextElement && label.getComputedTextLength() > width && characters.pop()) {
    label.textContent = `${characters.join("")}…`;
  }
}

/** @type {(cells: Point[], edge: GraphEdge, turn: (from: Point, to: Point) => string) => SVGElement} */
function stream(cells, { exchange, label }, turn) {
  const points = cells.map(({ x, y }) => ({ x, y: y + HEIGHT / 2 }));
  const end = points[points.length - 1];
  const steps = points.slice(1).map((to, at) => {
    const from = points[at];
    const [x, middle] = [to === end ? to.x - 7 : to.x, (from.x + WIDTH + to.x) / 2];
    if (to.x <= from.x) return `${turn(cells[at], cells[at + 1])}H${x}`;
    return `H${from.x + WIDTH}C${middle} ${from.y} ${middle - 6} ${to.y} ${x} ${to.y}`;
  });
  const route = `M${points[0].x + WIDTH} ${points[0].y}${steps.join("")}`;
  const element = arrow(exchange ? "exchange" : "", route, `M${end.x - 1} ${end.y}l-8 -4.5v9z`);
  const [from, to] = points;
  const at =
    to.x > from.x
      ? { x: (from.x + WIDTH + to.x) / 2 - 2, y: (from.y + to.y) / 2 - 5, anchor: "middle" }
      : { x: to.x, y: to.y - (to === end ? HEIGHT / 2 + 3 : 5), anchor: "start" };
  if (label !== null)
    element.append(svg("text", { class: "label", x: at.x, y: at.y, "text-anchor": at.anchor }, label));
  return element;
}

/**
 * A read keeps to the gaps between rows and columns, where no node is. Each state has its own track.
 * @type {(state: Point, reader: Point, gap: number, track: number) => SVGElement}
 */
function read(state, reader, gap, track) {
  const shift = [0, 1, -1][track % 3];
  const [fromX, toX] = [state.x + WIDTH / 2, reader.x + WIDTH / 2 + 15 * shift];
  const [fromY, toY] = [state.y + HEIGHT + 10, reader.y - 15 + 3 * shift];
  const trunk = (reader.x < state.x ? state.x - gap / 2 : state.x + WIDTH + gap / 2) + 10 * shift;
  const route = `M${fromX} ${state.y + HEIGHT}V${fromY}H${trunk}V${toY}H${toX}V${reader.y - 7}`;
  return arrow("read", route, `M${toX} ${reader.y - 1}l-4 -7h8z`);
}

/** @type {(kind: string, route: string, head: string) => SVGElement} */
const arrow = (kind, route, head) =>
  svg(
    "g",
    { class: `edge ${kind}` },
    svg("path", { class: "route", d: route }),
    svg("path", { class: "head", d: head }),
  );
