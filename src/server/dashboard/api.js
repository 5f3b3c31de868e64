// Talking to the server. Paths are relative, so that the page also works under a proxy's prefix.

const TOKEN = "leister-token";
const MAX_TOKEN_LENGTH = 4096;
const PATIENCE_MS = 10_000;

export class Unauthorized extends Error {}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

export const forgetToken = () => sessionStorage.removeItem(TOKEN);

/**
 * Keeps a token, or says why no server could have it.
 * @param {string} token
 */
export function setToken(token) {
  if (token.length > MAX_TOKEN_LENGTH)
    return "That is too long for a token, which has at most 4,096 characters.";
  if (!/^[!-~]+$/.test(token)) return "A token is one word, of ASCII letters, digits and signs.";
  sessionStorage.setItem(TOKEN, token);
  return null;
}

/**
 * Gives a reply that has succeeded. Anything else is an error in plain words.
 * @type {(path: string, options?: RequestInit) => Promise<Response>}
 */
export async function send(path, options = {}) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = new Headers(token === null ? {} : { Authorization: `Bearer ${token}` });
  const reply = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error(options.signal?.aborted ? "it has taken too long" : "the connection has failed");
  });
  if (reply.status === 401) throw new Unauthorized("the token was refused");
  if (reply.ok) return reply;
  const body = await reply.json().catch(() => null);
  throw new Error(body?.errorMessage ?? `the server gave status ${reply.status}`);
}

/** @param {string} path */
export const get = (path) => send(path, { signal: AbortSignal.timeout(PATIENCE_MS) });

/**
 * The browser's own errors, such as that of a reply which is cut short, mean nothing to an operator.
 * @param {unknown} error
 */
export const causeOf = (error) =>
  error instanceof Error && error.name === "Error" ? error.message : "the reply could not be read";
