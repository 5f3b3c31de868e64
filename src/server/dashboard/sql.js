// The box for a SELECT. It shows only if the job answers SQL.

import { send } from "./api.js";
import { byId, html } from "./dom.js";
import { counted, time, whole } from "./format.js";
import { request } from "./requests.js";

const FUNCTION = "sql_table";
const MAX_ROWS = 1000;
const MAX_CHARACTERS = 2000;

const form = /** @type {HTMLFormElement} */ (byId("sql"));
const text = /** @type {HTMLTextAreaElement} */ (byId("select"));
const button = /** @type {HTMLButtonElement} */ (byId("run-select"));
const [box, verdict] = [byId("selected"), byId("sql-verdict")];

/** @param {string[]} functions */
export function offerSql(functions) {
  byId("sql-card").hidden = !functions.includes(FUNCTION);
}

text.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !button.disabled) form.requestSubmit();
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  request({ button, box, verdict }, async () => {
    const began = performance.now();
    const reply = await send(`drpc/${FUNCTION}`, { method: "POST", body: text.value });
    /** @type {SqlTable} */
    const result = await reply.json();
    const count = result.rows.length;
    const facts = [
      `${count > MAX_ROWS ? `the first ${whole(MAX_ROWS)} of ` : ""}${counted(count, "row")}`,
      `txid ${whole(Number(reply.headers.get("Leister-Txid")))}`,
      time((performance.now() - began) / 1000),
    ];
    return { verdict: facts.join(" · "), content: [table(result)] };
  });
});

/** @param {SqlTable} result */
function table({ columns, rows }) {
  const head = html("tr", {}, ...columns.map(({ name, kind }) => html("th", { class: kind }, name)));
  /** @type {(value: string | null, at: number) => HTMLElement} */
  const cell = (value, at) => {
    if (value === null) return html("td", { class: `${columns[at].kind} quiet` }, "NULL");
    const shown = value.length > MAX_CHARACTERS ? `${value.slice(0, MAX_CHARACTERS)}…` : value;
    return html("td", { class: columns[at].kind }, shown);
  };
  return html("table", {}, head, ...rows.slice(0, MAX_ROWS).map((row) => html("tr", {}, ...row.map(cell))));
}
