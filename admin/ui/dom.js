// Builds the page. Text only ever becomes text nodes: nothing here parses HTML,
// and the page's content security policy forbids it.

/** @typedef {Node | string | false | undefined} Child */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.filter((child) => child !== false && child !== undefined));
  return element;
}

/** @type {(tag: string, className?: string, ...children: Child[]) => HTMLElement} */
export const el = (tag, className, ...children) => fill(document.createElement(tag), className ? { class: className } : {}, children);

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/**
 * Finds an element that the page is known to have.
 * @param {string} selector
 * @param {ParentNode} [within]
 */
export const $ = (selector, within = document) => /** @type {HTMLElement} */ (within.querySelector(selector));

/** @param {string} selector */
export const field = (selector) => /** @type {HTMLInputElement} */ ($(selector));

/**
 * Shows a caller's text, with what is invisible or would turn the line around spelled out.
 * @param {string} text
 */
export function foreign(text) {
  const node = el('bdi', '', text.replace(/[\p{Cc}\p{Cf}]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`));
  node.title = node.textContent ?? '';
  return node;
}

/**
 * @param {string} label
 * @param {string} subject What it acts on, for a screen reader.
 * @param {() => unknown} onClick
 * @param {string} [tone]
 */
export function button(label, subject, onClick, tone = '') {
  const node = fill(el('button', `small ${tone}`), { type: 'button', 'aria-label': `${label} ${subject}` }, [label]);
  node.addEventListener('click', onClick);
  return node;
}

/** @param {[tone: string, share: number][]} parts */
export function meter(...parts) {
  return el('div', 'meter', ...parts.map(([tone, share]) => {
    const part = el('i', tone);
    part.style.width = `${share > 0 ? Math.max(share * 100, 1) : 0}%`;
    return part;
  }));
}

/**
 * Makes a list show these rows. A cell that looks the same stays the same
 * element, so an update takes away no focus, selection or click under way.
 * @param {HTMLElement} list
 * @param {[key: string, row: HTMLElement][]} rows
 */
export function reconcile(list, rows) {
  const focused = document.activeElement;
  const old = new Map([...list.children].map((row) => [row.getAttribute('data-key'), row]));
  const next = rows.map(([key, row]) => {
    row.dataset.key = key;
    const kept = old.get(key);
    if (!kept || kept.className !== row.className || kept.children.length !== row.children.length) return row;
    [...row.children].forEach((cell, i) => cell.isEqualNode(kept.children[i]) || kept.children[i].replaceWith(cell));
    return kept;
  });
  if (next.length === list.children.length && next.every((row, i) => row === list.children[i])) return;
  const hadFocus = list.contains(focused);
  list.replaceChildren(...next);
  if (!hadFocus || !(focused instanceof HTMLElement)) return;
  list.tabIndex = -1; // if the row has gone, the next Tab goes on from its list
  (focused.isConnected ? focused : list).focus({ preventScroll: true });
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  $('#toast').replaceChildren(foreign(text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $('#toast').replaceChildren(), 4000);
}
