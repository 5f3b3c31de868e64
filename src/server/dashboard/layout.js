// Places a graph on a grid: streams run left to right, and each DRPC function has rows of its own.

/**
 * A place on the grid, for a node or for a stream that passes through.
 * @typedef {{ column: number, row: number, inputs: Cell[] }} Cell
 * @typedef {{ queries: boolean, firstRow: number, rows: number }} Band
 */

/**
 * Gives each node its cell, and each stream the cells that it runs through. No two share a cell. What does
 * not fit in `width` columns goes on below, as text does.
 * @param {Graph} graph
 */
export function layOut({ nodes, edges }, width = Infinity) {
  const streams = edges.filter((edge) => !edge.read).sort((a, b) => a.to - b.to);
  /** @type {Cell[]} */
  const cells = columns(nodes.length, streams).map((column) => ({ column, row: 0, inputs: [] }));
  const routes = new Map(streams.map((edge) => [edge, route(cells[edge.from], cells[edge.to])]));

  /** @type {Band[]} */
  const bands = [];
  let nextRow = 0;
  for (const queries of [false, true]) {
    const firstRow = nextRow;
    for (const part of connectedParts(nodes.length, streams)) {
      if (part.some((index) => nodes[index].function !== null) !== queries) continue;
      const passing = streams
        .filter((edge) => part.includes(edge.to))
        .flatMap((edge) => routes.get(edge) ?? []);
      const own = [...new Set([...part.map((index) => cells[index]), ...passing])];
      assignRows(own);
      nextRow = wrap(own, width, nextRow);
    }
    if (nextRow > firstRow) bands.push({ queries, firstRow, rows: nextRow - firstRow });
  }
  return { cells, routes, bands };
}

/**
 * Each node follows the last of its inputs, and a source stands just before its first consumer.
 * @param {number} count
 * @param {GraphEdge[]} streams in order of their targets
 */
function columns(count, streams) {
  const depths = Array.from({ length: count }, () => 0);
  for (const { from, to } of streams) depths[to] = Math.max(depths[to], depths[from] + 1);
  return depths.map((depth, index) => {
    const next = streams.filter((edge) => edge.from === index).map((edge) => depths[edge.to]);
    return depth === 0 && next.length > 0 ? Math.min(...next) - 1 : depth;
  });
}

/** @type {(from: Cell, to: Cell) => Cell[]} */
function route(from, to) {
  const cells = [from];
  for (let column = from.column + 1; column < to.column; column++) {
    cells.push({ column, row: 0, inputs: cells.slice(-1) });
  }
  to.inputs.push(...cells.slice(-1));
  return [...cells, to];
}

/** @type {(count: number, streams: GraphEdge[]) => number[][]} */
function connectedParts(count, streams) {
  let labels = Array.from({ length: count }, (_, index) => index);
  for (const { from, to } of streams) {
    const [kept, joined] = [labels[from], labels[to]];
    labels = labels.map((label) => (label === joined ? kept : label));
  }
  return [...new Set(labels)].map((part) =>
    labels.flatMap((label, index) => (label === part ? [index] : [])),
  );
}

/**
 * Column by column, keeps cells in the order of their inputs, so that few streams cross, and level with
 * their top input where there is room.
 * @param {Cell[]} cells
 */
function assignRows(cells) {
  /** @type {(cell: Cell) => number} */
  const pull = (cell) => {
    if (cell.inputs.length > 0)
      return cell.inputs.reduce((sum, input) => sum + input.row, 0) / cell.inputs.length;
    // A source goes just below the stream that it merges with.
    const partner = cells
      .find((next) => next.inputs.includes(cell))
      ?.inputs.find((input) => input.inputs.length > 0);
    return partner ? pull(partner) + 0.01 : Number.MAX_VALUE;
  };
  const last = Math.max(...cells.map((cell) => cell.column));
  for (let column = 0; column <= last; column++) {
    let free = 0;
    for (const cell of cells.filter((cell) => cell.column === column).sort((a, b) => pull(a) - pull(b))) {
      cell.row =
        cell.inputs.length > 0 ? Math.max(free, Math.min(...cell.inputs.map((input) => input.row))) : free;
      free = cell.row + 1;
    }
  }
}

/**
 * Moves the cells to the rows from `firstRow` on, in strips of `width` columns. Returns the first row left free.
 * @type {(cells: Cell[], width: number, firstRow: number) => number}
 */
function wrap(cells, width, firstRow) {
  const count = Math.floor(Math.max(...cells.map((cell) => cell.column)) / width) + 1;
  const strips = Array.from({ length: count }, (_, at) =>
    cells.filter((cell) => Math.floor(cell.column / width) === at),
  );
  let nextRow = firstRow;
  for (const strip of strips) {
    const rows = [...new Set(strip.map((cell) => cell.row))].sort((a, b) => a - b);
    for (const cell of strip)
      [cell.column, cell.row] = [cell.column % width, nextRow + rows.indexOf(cell.row)];
    nextRow += rows.length;
  }
  return nextRow;
}
