// Calls the admin API. Addresses are relative, so the handler can be mounted under any prefix.

const tokenKey = `stint-token:${location.pathname}`;

/** The token lasts as long as the tab. */
export const token = {
  get: () => sessionStorage.getItem(tokenKey) ?? '',
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(tokenKey, value.trim()),
};

export class Unauthorized extends Error {
  message = 'The admin token is missing or wrong.';
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function call(method, path, body) {
  if (!/^[!-~]+$/.test(token.get())) throw new Unauthorized();
  const response = await fetch(`api/${path}`, {
    method,
    headers: { Authorization: `Bearer ${token.get()}`, 'Content-Type': 'application/json' },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(10_000),
  });
  if (response.status === 401) throw new Unauthorized();
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error.message);
  return reply;
}

/**
 * Makes a change, and has the page show it.
 * @type {typeof call}
 */
export async function change(method, path, body) {
  const reply = await call(method, path, body);
  dispatchEvent(new Event('stint:changed'));
  return reply;
}

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));
