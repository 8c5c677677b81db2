// One key's usage under each rule.

import { call, change, reason } from './api.js';
import { $, button, el, field, foreign, meter, reconcile, toast } from './dom.js';
import { count, span } from './format.js';
import { badge } from './lists.js';

const form = $('#lookup-form');

/** @param {{key: string, plan: string}} query */
async function lookUp(query) {
  /** @param {{rule: string, key: string}} usage */
  const reset = ({ rule, key }) => change('POST', 'reset', { rule, key })
    .then(() => toast(`Reset under ${rule}`), (error) => toast(reason(error)))
    .then(() => lookUp(query));

  /** @type {import('./types.js').Usage[]} */
  let usage = [];
  try {
    const reply = await call('POST', 'usage', query);
    ({ usage } = reply);
    $('.error', form).textContent = reply.fallback ? "The store is down, so only this node's share is shown or changed." : '';
  } catch (error) {
    $('.error', form).textContent = reason(error);
  }
  reconcile($('#usage-rows'), usage.map((u) => {
    const left = u.unlimited ? 'Unlimited' : `${count(u.remaining)} of ${count(u.capacity)} left`;
    return [JSON.stringify([u.rule, u.key, query.plan]), el('li', '',
      el('div', 'what',
        el('div', 'name', foreign(u.rule), el('code', 'muted', foreign(u.key)), u.banned && badge('banned', 'refused')),
        meter([u.remaining < u.capacity / 5 ? 'shed' : 'admitted', u.unlimited ? 1 : u.remaining / u.capacity]),
        el('small', '', u.reset_after ? `${left} · whole again in ${span(u.reset_after)}` : left)),
      el('div', 'buttons', button('Reset', u.rule, () => reset(u))))];
  }));
}

form.addEventListener('submit', (event) => {
  event.preventDefault();
  lookUp({ key: field('#lookup [name="key"]').value.trim(), plan: field('#lookup [name="plan"]').value.trim() });
});
