// A box that shows the answer to a request, and until then what it waits for.

import { causeOf } from "./api.js";
import { html, update } from "./dom.js";
import { age, plain } from "./format.js";
import { awaited } from "./status.js";

const REFRESH_MS = 250;

/**
 * @param {{ button: HTMLButtonElement, box: HTMLElement, verdict: HTMLElement }} parts
 * @param {() => Promise<{ verdict: string, content: (Node | string)[] }>} ask
 */
export async function request({ button, box, verdict }, ask) {
  const began = performance.now();
  const wait = () => {
    verdict.textContent = `waiting · ${age((performance.now() - began) / 1000)}`;
    update(box, html("span", { class: "waits" }, awaited()));
  };
  wait();
  const timer = setInterval(wait, REFRESH_MS);
  button.disabled = true;
  try {
    const answer = await ask();
    verdict.textContent = answer.verdict;
    box.replaceChildren(...answer.content);
  } catch (error) {
    const cause = causeOf(error);
    verdict.textContent = "no answer";
    box.replaceChildren(html("span", { class: "bad", title: cause }, plain(cause)));
  } finally {
    clearInterval(timer);
    button.disabled = false;
    box.scrollTop = 0;
  }
}
