// Calls to the gateway. The key lives in this tab's session storage, and travels only in a header.

const KEY = "agentmem-key";

export class Refused extends Error {}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

export async function get(path, options = {}) {
  const key = sessionStorage.getItem(KEY);
  if (key && !/^[ -~]+$/.test(key)) throw new Refused();
  const response = await fetch(path, { ...options, headers: key ? { authorization: `Bearer ${key}` } : {} });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The gateway answered ${response.status}`;
  throw [401, 403].includes(response.status) ? new Refused(message) : Object.assign(new Error(message), { status: response.status });
}

export const getJson = async (path, options) => (await get(path, options)).json();
export const send = (method, path, body) => get(path, { method, body: JSON.stringify(body) });
