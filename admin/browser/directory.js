// Does in the dashboard all that "stint account" and "stint apikey" do. TestManagingAccountsInABrowser runs this.

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { api, operate, visit } from './operator.js';

const org = '<b>Acme</b> & "Sons"/#1?';
const stored = () => api(`accounts/org/${encodeURIComponent(org)}`);

await operate(async ({ page, dialog, row, press, field, toast, lookUp }) => {
  const listed = (text) => row('#directory-list .rows', text);
  async function fill(values) {
    for (const [label, value] of Object.entries(values)) await field(label).fill(value);
    await dialog.locator('.primary').click();
  }
  async function saved(name) {
    const [file] = await Promise.all([page.waitForEvent('download'), press(name)]);
    return readFile(await file.path(), 'utf8');
  }

  await press('New account…');
  await fill({ Name: org, Plan: 'pro', 'Billing day': '17', 'Its own limits, one on each line': 'quota=lots' });
  await dialog.locator('.error', { hasText: 'lots' }).waitFor();
  await fill({ 'Its own limits, one on each line': ' quota = 40/month\n\n' });
  await toast('Saved');
  await press('New account…');
  await fill({ Name: org });
  await dialog.locator('.error', { hasText: 'exists already' }).waitFor();
  await page.route('**/api/accounts/org/*', (route) => route.fulfill({ status: 503, json: { error: { message: 'the store is down' } } }), { times: 1 });
  await fill({});
  await dialog.locator('.error', { hasText: 'store is down' }).waitFor();
  assert.equal((await stored()).plan, 'pro');
  await visit('192.0.2.9', { headers: { 'X-Session': 'an-opaque-session' } });
  await fill({ Name: 'an-opaque-session' });
  await dialog.locator('.error', { hasText: 'looks like a secret' }).waitFor();
  assert.equal((await api('accounts')).accounts.length, 1);
  await fill({});
  await toast('Saved org/an-opaque-session');
  await press('All accounts');
  await press('Delete org/an-opaque-session');
  await press('Delete', dialog);
  await toast('Deleted org/an-opaque-session');
  await press('New account…');
  await fill({ Name: '..' });
  await toast('Saved org/..');

  await press('All accounts');
  await press(`Edit org/${org}`);
  await fill({ Plan: 'gold' });
  await toast('no rule names the plan "gold"');
  await listed(`${org}Plan gold · billing day 17 · quota: 40/month`).waitFor();
  await press(`Top up org/${org}`);
  await fill({ Amount: '500' });
  await toast('Added 500 under quota');
  assert.equal((await stored()).usage[0].top_up, 500);

  await press('New key…');
  await fill({ User: 'alice', Org: org, "Key's name": 'ci', 'Expires, in UTC': '2999-01-02T03:04' });
  const headers = { 'X-API-Key': await field('API key').inputValue() };
  await press('Done');
  assert.equal(await visit('192.0.2.1', { times: 3, headers }), 200);
  await dialog.waitFor({ state: 'detached' });
  assert.ok(!(await page.content()).includes(headers['X-API-Key']));

  await press('Usage…');
  await fill({ Period: 'all' });
  await listed(/Acme.*3$/).waitFor();
  assert.match(await saved('Download as CSV'), /^key,from,to,used,limit\r?\n.*Acme.*,3,/);

  await lookUp(org);
  await row('#usage-rows', 'quota').getByRole('button', { name: 'Give back' }).click();
  await fill({ "Amount, in the rule's units": '2' });
  await toast('Gave back');
  assert.equal((await stored()).usage[0].used, 1);
  await lookUp('ci');
  await page.getByText('Accounts and billing periods').click();
  await press('Make an account for user/alice');
  await fill({ Plan: 'pro' });
  await press('Assume a plan…');
  await fill({ Plan: 'prro' });
  await row('#lookup-notes', 'prro').waitFor();
  await press('Close', page.locator('#lookup'));

  const exported = await saved('Export');
  await press('All keys');
  await listed(/^ciUser alice.*expires 2 Jan 2999, 03:04 UTC/).getByRole('button', { name: 'Revoke' }).click();
  await press('Revoke', dialog);
  await page.getByText('There are none.').waitFor();
  await press('All accounts');
  for (const name of [`org/${org}`, 'org/..', 'user/alice']) {
    await press(`Delete ${name}`);
    await press('Delete', dialog);
    await toast(`Deleted ${name}`);
  }
  assert.deepEqual((await api('accounts')).accounts, []);

  const many = Array.from({ length: 120 }, (_, i) => `{"kind": "user", "name": "u${1000 + i}"}\n`).join('');
  await press('Import…');
  await dialog.locator('[type="file"]').setInputFiles({ name: 'accounts.jsonl', mimeType: 'text/plain', buffer: Buffer.from(exported + many) });
  await fill({});
  await toast('Imported 123 accounts and 1 key');
  assert.equal((await stored()).plan, 'gold');
  await listed('u1000').waitFor();
  await press('Show more');
  await listed('u1119').waitFor();
}, { statuses: [400, 404, 503] });
