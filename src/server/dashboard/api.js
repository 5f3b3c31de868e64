// Talking to the server. Paths are relative, so that the page also works under a proxy's prefix.

const TOKEN = "leister-token";
const PATIENCE_MS = 10_000;

export class Unauthorized extends Error {}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {string} token */
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

/** @type {(path: string, options: RequestInit) => Promise<Response>} */
export function send(path, options) {
  const token = sessionStorage.getItem(TOKEN);
  return fetch(path, { ...options, headers: token === null ? {} : { Authorization: `Bearer ${token}` } });
}

/** @param {string} path */
export async function get(path) {
  const reply = await send(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (reply.status === 401) throw new Unauthorized();
  if (!reply.ok) throw new Error(`status ${reply.status}`);
  return reply;
}
