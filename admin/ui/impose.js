// The dialog that blocks, limits, exempts or shadows for a time.

import { change, reason } from './api.js';
import { $, field, foreign, toast } from './dom.js';
import { describe } from './format.js';

/** @import { Action, Target } from './types.js' */

const dialog = /** @type {HTMLDialogElement} */ ($('#impose'));
const form = /** @type {HTMLFormElement} */ ($('form', dialog));

/** @type {Record<Action, {verb: string, done: string, tone: string, effect: string}>} */
const actions = {
  block: { verb: 'Block', done: 'Blocked', tone: 'refused', effect: 'These requests will be refused with a 403.' },
  limit: { verb: 'Limit', done: 'Limited', tone: 'accent', effect: 'These requests will meet this limit as well as the policy.' },
  exempt: { verb: 'Exempt', done: 'Exempted', tone: 'accent', effect: 'These requests will not be counted or limited.' },
  shadow: { verb: 'Shadow', done: 'Shadowed', tone: 'accent', effect: 'The rule will count and report, but refuse nobody.' },
};

/** @type {{action: Action, target: Target} | undefined} Unset while the operator writes a match. */
let proposed;

/** @param {string} name */
const value = (name) => field(`#impose [name="${name}"]`).value.trim();

const action = () => proposed?.action ?? /** @type {Action} */ (field('#impose-actions :checked').value);

/** @returns {Target} */
const target = () => proposed?.target ?? {
  match: value('field') === 'agent' ? { header: { 'User-Agent': value('value') } } : { [value('field')]: value('value') },
};

function update() {
  const { verb, tone, effect } = actions[action()];
  const forgeable = action() === 'exempt' && target().match?.header;
  $('#impose-title').textContent = proposed ? `${verb} for a time` : 'Add a temporary rule';
  $('#impose-subject').replaceChildren(foreign(describe(target())));
  $('#impose-subject').hidden = !proposed;
  $('#impose-actions').hidden = $('#impose-match').hidden = Boolean(proposed);
  field('#impose [name="value"]').required = !proposed;
  $('#impose-rate').hidden = action() !== 'limit';
  $('#impose-effect').textContent = action() === 'exempt' && target().key ? 'This rule will not count or limit this key. Other rules still will.'
    : `${effect}${forgeable ? ' Any caller can send this user agent.' : ''}`;
  Object.assign($('#impose-confirm'), { textContent: verb, className: `primary ${tone}` });
}

/** @param {typeof proposed} proposal */
function open(proposal) {
  proposed = proposal;
  form.reset();
  $('.error', form).textContent = '';
  update();
  dialog.showModal();
}

/** @type {(action: Action, target: Target) => void} */
export const propose = (action, target) => open({ action, target });

$('#add').addEventListener('click', () => open(undefined));
$('#impose-cancel').addEventListener('click', () => dialog.close());
form.addEventListener('change', update);
form.addEventListener('submit', async (event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = 'true';
  try {
    const rate = action() === 'limit' ? value('rate') : undefined;
    await change('POST', 'temporary', { action: action(), ...target(), rate, for: value('for'), note: value('note') });
    dialog.close();
    toast(`${actions[action()].done} ${describe(target())}`);
  } catch (error) {
    $('.error', form).textContent = reason(error);
  } finally {
    form.ariaBusy = null;
  }
});
