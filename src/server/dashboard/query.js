// The query box.

import { send } from "./api.js";
import { byId, html } from "./dom.js";
import { time, whole } from "./format.js";
import { request } from "./requests.js";

const MAX_SHOWN = 20_000;
const TOKENS = /"(?:[^"\\]|\\.)*"?|[^"[\]{},:]+|[^]/g;

const choice = /** @type {HTMLSelectElement} */ (byId("function"));
const args = /** @type {HTMLInputElement} */ (byId("args"));
const run = /** @type {HTMLButtonElement} */ (byId("run"));
const [answer, verdict] = [byId("answer"), byId("verdict")];

/** @param {string[]} functions */
export function offerFunctions(functions) {
  const chosen = choice.value;
  choice.replaceChildren(...functions.map((name) => new Option(name, name, false, name === chosen)));
  choice.disabled = args.disabled = run.disabled = functions.length === 0;
  if (functions.length === 0) answer.textContent = "This topology has no DRPC function.";
  else answer.textContent ||= "The reply shows here.";
}

byId("query").addEventListener("submit", (event) => {
  event.preventDefault();
  request({ button: run, box: answer, verdict }, async () => {
    const began = performance.now();
    const reply = await send(`drpc/${encodeURIComponent(choice.value)}`, {
      method: "POST",
      body: args.value,
    });
    const content = rows(await reply.text());
    const txid = whole(Number(reply.headers.get("Leister-Txid")));
    return { verdict: `txid ${txid} · ${time((performance.now() - began) / 1000)}`, content };
  });
});

/**
 * The reply with a row a line. It is not parsed, since that would round numbers past 2^53.
 * @param {string} json
 */
function rows(json) {
  let depth = 0;
  const parts = (json.slice(0, MAX_SHOWN).match(TOKENS) ?? []).map((token) => {
    if ("[{".includes(token)) depth++;
    else if ("]}".includes(token)) depth--;
    else if (token === "," && depth === 1) return ",\n ";
    else if (!",:".includes(token))
      return html("span", { class: token[0] === '"' ? "string" : "literal" }, token);
    return token;
  });
  return json.length > MAX_SHOWN
    ? [...parts, `\n… and ${whole(json.length - MAX_SHOWN)} more characters`]
    : parts;
}
