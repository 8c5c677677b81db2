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

const PATIENCE = 10; // seconds

/**
 * The API's code for an error, such as NOT_FOUND, if the API gave it.
 * @param {unknown} error
 */
export const codeOf = (error) => (error instanceof Error ? error.cause : undefined);

/** While `check` is set, a call fails with MAYBE_CREDENTIAL if a name in it is probably a secret. The dialogs set it. */
export const typing = { check: false };

/** The server may or may not have got the call. */
class NoAnswer extends Error {}

/**
 * Makes a call and reads its answer. Any error is in words for the operator.
 * @template T
 * @param {string} path
 * @param {RequestInit} request
 * @param {(response: Response) => Promise<T>} read
 */
async function exchange(path, request, read) {
  if (!/^[!-~]+$/.test(token.get())) throw new Unauthorized();
  /** @type {(error: Error) => never} */
  const noAnswer = (error) => {
    throw new NoAnswer(error.name === 'TimeoutError' ? `The server has not answered in ${PATIENCE} s.` : 'The connection to the server failed.');
  };
  const headers = { Authorization: `Bearer ${token.get()}`, 'Content-Type': 'application/json', ...(typing.check && { 'Stint-Typed': 'true' }) };
  const response = await fetch(`api/${path}`, { ...request, headers }).catch(noAnswer);
  if (response.status === 401) throw new Unauthorized();
  if (response.ok) return read(response).catch(noAnswer);
  const { code, message } = await response.json().then((reply) => ({ ...reply.error })).catch(() => ({}));
  throw message ? new Error(message, { cause: code }) : new NoAnswer(`Something in front of Stint answered ${response.status}.`);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body] A file is sent as it is, and may take any time. All else is sent as JSON.
 * @returns {Promise<any>}
 */
export function call(method, path, body) {
  const request = body instanceof Blob ? { body } : { body: JSON.stringify(body), signal: AbortSignal.timeout(PATIENCE * 1000) };
  return exchange(path, { method, ...request }, (response) => response.json());
}

/**
 * Makes a change, and has the page show it.
 * @type {typeof call}
 */
export async function change(method, path, body) {
  try {
    return await call(method, path, body);
  } catch (error) {
    if (error instanceof NoAnswer) error.message += ' The change may still have been made, so check before you repeat it.';
    throw error;
  } finally {
    dispatchEvent(new Event('stint:changed'));
  }
}

/**
 * Fails if a path that the operator had a hand in holds a credential, which a proxy on the way would log.
 * @param {string} path
 */
export const screen = (path) => call('POST', 'screen', { url: path });

/**
 * Saves an answer as a file. A plain link could not send the token.
 * @param {string} path
 * @param {string} name
 */
export async function download(path, name) {
  const href = URL.createObjectURL(await exchange(path, {}, (response) => response.blob()));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));
