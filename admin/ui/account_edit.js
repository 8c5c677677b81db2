// Changes accounts and stored keys, like "stint account" and "stint apikey".

import { call, change, codeOf, screen } from './api.js';
import { ask, input, labelled, pair, select } from './dialog.js';
import { button, el, foreign, toast } from './dom.js';

/** @import { Account, StoredKey } from './types.js' */

export const kinds = { org: 'org', user: 'user', api_key: 'API key' };

/**
 * A browser resolves the segments . and .. however they are escaped, so those two names go in the query.
 * @type {(base: string, name: string, rest?: string) => string}
 */
const pathOf = (base, name, rest = '') => (/^\.\.?$/.test(name) ? `${base}/-${rest}?name=${name}` : `${base}/${encodeURIComponent(name)}${rest}`);

/** Has the lists of accounts and keys read again. */
export const changed = () => dispatchEvent(new Event('stint:accounts'));

/**
 * Reads an account afresh, so that saving it does not undo what has changed since it was listed.
 * @type {(account: Account) => Promise<Account>}
 */
const current = async (account) => (account.stored === false ? account : { ...await call('GET', pathOf(`accounts/${account.kind}`, account.name)), stored: true });

/**
 * It fails if the server cannot tell, since saving would replace an account that is there.
 * @param {string} path
 */
const exists = (path) => call('GET', path).then(() => true, (error) => codeOf(error) !== 'NOT_FOUND' && Promise.reject(error));

/** @param {{kind: Account['kind'], name: string}} account */
const subject = ({ kind, name }) => el('p', 'subject', foreign(`${kind}/${name}`));

/** @param {string} text */
function limitsIn(text) {
  return Object.fromEntries(text.split(/[\n;]/).filter((line) => line.trim()).map((line) => {
    const [, rule, rate] = line.match(/^([^=:]+)[=:](.+)$/) ?? [];
    if (!rule) throw new Error(`The limit "${line.trim()}" needs a rule and a rate, as in quota=5000/month.`);
    return [rule.trim(), rate.trim()];
  }));
}

/** @param {Account} [old] With none, the operator names a new account. */
export function editAccount(old) {
  const kind = select(Object.entries(kinds));
  const name = input({ required: true });
  const plan = input({ value: old?.plan ?? '', placeholder: 'None' });
  const day = input({ type: 'number', min: '1', max: '31', value: String(old?.billing_day ?? ''), placeholder: '1' });
  const limits = Object.assign(document.createElement('textarea'), {
    rows: 3, spellcheck: false, placeholder: 'quota=5000/month', value: Object.entries(old?.limits ?? {}).map((limit) => limit.join('=')).join('\n'),
  });
  ask({
    title: old?.stored ? 'Edit the account' : 'Make an account',
    verb: 'Save',
    body: [
      old ? subject(old) : pair(labelled('Kind', kind), labelled('Name', name)),
      pair(labelled('Billing day', day), labelled('Plan', plan)),
      labelled('Its own limits, one on each line', limits),
      el('p', 'muted', 'It holds on every node within 2 seconds. Usage so far is kept.'),
    ],
    async confirm() {
      const account = old ?? { kind: kind.value, name: name.value.trim() };
      const path = pathOf(`accounts/${account.kind}`, account.name);
      await screen(path);
      if (!old?.stored && await exists(path)) throw new Error('That account exists already. Find it, and edit it there.');
      /** @type {Account} */
      const saved = await change('PUT', path, { plan: plan.value.trim(), billing_day: Number(day.value), limits: limitsIn(limits.value) });
      toast(`Saved ${saved.kind}/${saved.name}`, { notes: saved.warning ? [saved.warning] : [] });
      changed();
    },
  });
}

/** @param {Account} account */
function topUp(account) {
  if (!account.usage.length) throw new Error(`No rule counts by ${account.kind} alone, so there is nothing to top up.`);
  const rule = select(account.usage.map((usage) => [usage.rule, usage.rule]));
  const amount = input({ type: 'number', min: '0', step: 'any', required: true });
  const id = input({ value: `dashboard-${crypto.getRandomValues(new Uint32Array(2)).join('')}`, required: true });
  ask({
    title: 'Top up',
    verb: 'Top up',
    body: [
      subject(account), pair(labelled('Rule', rule), labelled('Amount', amount)), labelled("ID, such as the payment's", id),
      el('p', 'muted', 'It adds to what the account has left, until it is spent. The same ID twice is one top-up.'),
    ],
    async confirm() {
      const { applied } = await change('POST', pathOf(`accounts/${account.kind}`, account.name, '/top-up'), { rule: rule.value, amount: Number(amount.value), id: id.value.trim() });
      toast(applied ? `Added ${amount.value} under ${rule.value}` : 'That ID was applied before, so nothing is added.', { failed: !applied });
      changed();
    },
  });
}

/** @param {Account} account */
const deleteAccount = (account) => ask({
  title: 'Delete the account',
  verb: 'Delete',
  tone: 'refused',
  body: [subject(account), el('p', 'muted', 'Its stored API keys are revoked, and its plan, limits, billing day and top-ups go. That cannot be undone. Its usage stays.')],
  async confirm() {
    /** @type {Account} */
    const gone = await change('DELETE', pathOf(`accounts/${account.kind}`, account.name));
    toast(`Deleted ${account.kind}/${account.name}`, { notes: gone.warning ? [gone.warning] : [] });
    changed();
  },
});

export function newKey() {
  const fields = {
    user: input({ placeholder: "The key's name" }),
    org: input(),
    name: input({ placeholder: 'Made from its hash' }),
    plan: input(),
    key: input({ type: 'password', placeholder: 'Leave empty to make one' }),
  };
  const expires = input({ type: 'datetime-local', min: new Date().toISOString().slice(0, 16) });
  ask({
    title: 'Make an API key',
    verb: 'Make the key',
    body: [
      pair(labelled('User', fields.user), labelled('Org', fields.org)),
      pair(labelled('Plan', fields.plan), labelled("Key's name", fields.name)),
      labelled('Expires, in UTC', expires),
      labelled('A key that the customer has already', fields.key),
    ],
    async confirm() {
      const body = Object.fromEntries(Object.entries(fields).map(([name, { value }]) => [name, value.trim()]));
      /** @type {StoredKey & {key?: string}} */
      const made = await change('POST', 'keys', { ...body, expires: expires.value ? new Date(`${expires.value}Z`) : undefined });
      changed();
      if (made.key) showSecret(made.name, made.key);
      else toast(`Stored the key ${made.name}`);
    },
  });
}

/** @type {(name: string, secret: string) => void} */
function showSecret(name, secret) {
  const shown = input({ value: secret, readOnly: true });
  ask({
    title: 'Copy the key now',
    verb: 'Done',
    body: [labelled('API key', shown), el('p', 'muted', 'Stint keeps only its hash, under the name ', foreign(name), '. It cannot be shown again.')],
  });
  shown.select();
}

/** @param {StoredKey} key */
export const revokeKey = ({ name }) => ask({
  title: 'Revoke the key',
  verb: 'Revoke',
  tone: 'refused',
  body: [el('p', 'subject', foreign(name)), el('p', 'muted', 'It stops working on every node within 2 seconds, and that cannot be undone.')],
  async confirm() {
    await change('DELETE', pathOf('keys', name));
    toast(`Revoked ${name}`);
    changed();
  },
});

/**
 * @param {Account} account
 * @param {StoredKey} [key]
 */
export function accountButtons(account, key) {
  const what = `${account.kind}/${account.name}`;
  const stored = account.stored !== false; // a list has only those that are
  return [
    button(stored ? 'Edit' : 'Make an account', stored ? what : `for ${what}`, async () => editAccount(await current(account))),
    button('Top up', what, async () => topUp(await current(account))),
    stored && button('Delete', what, () => deleteAccount(account), 'refused'),
    key && button('Revoke', key.name, () => revokeKey(key), 'refused'),
  ];
}
