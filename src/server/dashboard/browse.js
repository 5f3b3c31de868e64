// The box that looks a key up in any state, or pages through one.

import { send } from "./api.js";
import { byId, html } from "./dom.js";
import { counted, whole } from "./format.js";
import { request } from "./requests.js";

const choice = /** @type {HTMLSelectElement} */ (byId("state"));
const key = /** @type {HTMLInputElement} */ (byId("key"));
const button = /** @type {HTMLButtonElement} */ (byId("look"));
const [box, verdict, next] = [byId("entries"), byId("browsed"), byId("next")];

/** @param {string[] | null} states */
export function offerStates(states) {
  const chosen = choice.value;
  choice.replaceChildren(...(states ?? []).map((name) => new Option(name, name, false, name === chosen)));
  choice.disabled = key.disabled = button.disabled = !states?.length;
  next.hidden = true;
  if (states === null)
    box.textContent = "This server shows only its declared queries. See Config::browse_states.";
  else
    box.textContent =
      states.length > 0 ? "Keys and values show here." : "This topology has no state with keys.";
}

byId("browse").addEventListener("submit", (event) => {
  event.preventDefault();
  const ofKey = key.value === "" ? "" : `&key=${encodeURIComponent(key.value.toWellFormed())}`;
  show(`dashboard/state.json?state=${encodeURIComponent(choice.value)}${ofKey}`, "", 1);
});

/** @type {(path: string, cursor: string, number: number) => void} */
function show(path, cursor, number) {
  next.hidden = true;
  request({ button, box, verdict }, async () => {
    /** @type {StatePage} */
    const page = await (await send(`${path}&cursor=${cursor}`)).json();
    next.hidden = page.next === null;
    next.onclick = () => show(path, page.next ?? "", number + 1);
    const nothing = number === 1 && page.next === null ? "Nothing was found." : "This page is empty.";
    const content = page.entries.length > 0 ? [html("table", {}, ...page.entries.map(row))] : [nothing];
    return { verdict: `page ${number} · txid ${whole(page.txid)}`, content };
  });
}

/** @param {StatePage["entries"][number]} entry */
function row({ key, lines, rows }) {
  const more =
    rows !== null && rows > lines.length
      ? [html("div", { class: "quiet" }, `of ${counted(rows, "row")}`)]
      : [];
  const value = html("td", { class: "literal" }, ...lines.map((line) => html("div", {}, line)), ...more);
  return html("tr", {}, html("td", { class: "string" }, key), value);
}
