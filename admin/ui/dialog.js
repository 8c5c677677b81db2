// Asks before an action. Each question gets a dialog of its own, so a slow answer
// to one can never close, fill or confirm the next.

import { codeOf, reason, typing } from './api.js';
import { $, el, lines, toast, whileBusy } from './dom.js';

/** @import { Child } from './dom.js' */

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} verb The label of the button that confirms.
 * @property {string} [tone]
 * @property {Child[]} body
 * @property {() => unknown} [confirm] The dialog closes afterwards, unless this fails or returns false. With none, there is no Cancel.
 */

/** @param {Question} question */
export function ask({ title, verb, tone = 'accent', body, confirm }) {
  const submit = el('button', `primary ${tone}`, verb);
  const cancel = Object.assign(el('button', '', 'Cancel'), { type: 'button' });
  const problem = Object.assign(el('p', 'error'), { role: 'alert' });
  const form = el('form', '', el('h2', '', title), ...body, problem, el('footer', '', confirm && cancel, submit));
  const dialog = /** @type {HTMLDialogElement} */ (el('dialog', 'card', form));
  dialog.ariaLabel = title;
  cancel.addEventListener('click', () => dialog.close());
  dialog.addEventListener('close', () => {
    dialog.remove();
    typing.check = Boolean(document.querySelector('dialog[open]'));
  });
  typing.check = true;
  form.addEventListener('input', () => { typing.check = true; });
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    whileBusy(submit, async () => {
      problem.replaceChildren();
      try {
        if (await confirm?.() !== false) dialog.close();
      } catch (error) {
        const doubted = dialog.open && codeOf(error) === 'MAYBE_CREDENTIAL';
        if (doubted) typing.check = false; // until anything more is typed
        if (dialog.open) problem.replaceChildren(lines(reason(error) + (doubted ? ` If it is a name after all, press ${submit.textContent} again.` : '')));
        else toast(`${title}: ${reason(error)}`, { failed: true });
      }
    });
  });
  $('#toast').before(dialog);
  dialog.showModal();
  return { dialog, submit };
}

/** @param {Partial<HTMLInputElement>} [properties] */
export const input = (properties) => Object.assign(document.createElement('input'), { autocomplete: 'off', autocapitalize: 'off', spellcheck: false }, properties);

/** @param {[value: string, label: string][]} options */
export function select(options) {
  const node = document.createElement('select');
  node.append(...options.map(([value, label]) => new Option(label, value)));
  return node;
}

/** @type {(text: string, control: HTMLElement) => HTMLElement} */
export function labelled(text, control) {
  control.ariaLabel = text; // or a select's name would take in its options
  return el('label', '', text, control);
}

/** @param {Child[]} fields */
export const pair = (...fields) => el('div', 'pair', ...fields);

/**
 * A row of radio buttons, with the first one chosen.
 * @template {string} T
 * @param {string} name
 * @param {[value: T, label: string][]} options
 */
export function segments(name, options) {
  const radios = options.map(([value], i) => input({ type: 'radio', name, value, checked: i === 0 }));
  const node = Object.assign(el('fieldset', 'segments', ...radios.map((radio, i) => el('label', '', radio, options[i][1]))), { ariaLabel: name });
  return { node, value: () => options[radios.findIndex((radio) => radio.checked)][0] };
}
