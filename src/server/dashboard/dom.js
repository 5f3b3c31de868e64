// Building elements. Strings only ever become text nodes.

/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: (Node | string)[]) => HTMLElement} */
export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: (Node | string)[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** @param {string} text */
export const empty = (text) => html("p", { class: "empty" }, text);

/**
 * Replaces the children only if they differ, so that a selection or a scroll position survives a refresh.
 * @param {Element} parent
 * @param {Node[]} children
 */
export function update(parent, ...children) {
  const old = parent.childNodes;
  const same = old.length === children.length && children.every((child, at) => child.isEqualNode(old[at]));
  if (!same) parent.replaceChildren(...children);
}
