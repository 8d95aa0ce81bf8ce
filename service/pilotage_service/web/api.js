// Calls to the public API, and the session that makes them.

const STORED = "pilotage-session";

class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const session = () => JSON.parse(localStorage.getItem(STORED));

// All tabs share one session, so each follows when another logs in or out.
addEventListener("storage", ({ key }) => key === STORED && location.reload());

export const hasRole = (...roles) => ["admin", ...roles].includes(session()?.role);

/** `secret` is a link's code, or a token. Neither is kept. */
export async function logIn(secret) {
  const response = await request("POST", "session", { secret });
  localStorage.setItem(STORED, await response.text());
}

export const forgetSession = () => localStorage.removeItem(STORED);

export const get = async (path, query) => (await request("GET", path, { query })).json();

export const post = async (path, body) => (await request("POST", path, { body })).json();

export async function request(method, path, { query = {}, body, signal, accept = "*/*", secret } = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value]),
  );
  const headers = { Authorization: `Bearer ${secret ?? session()?.token}`, Accept: accept };
  if (body) headers["Content-Type"] = "application/json";
  const options = { method, headers, signal, cache: "no-store", body: body && JSON.stringify(body) };
  const response = await fetch(`v1/${path}?${new URLSearchParams(pairs)}`, options).catch(() => {
    throw new Refusal(0, "the service does not answer");
  });
  if (response.ok) return response;
  if (response.status === 401 && !secret) dispatchEvent(new Event("sessionend"));
  const problem = await response.json().catch(() => ({ detail: `the service answered ${response.status}` }));
  throw new Refusal(response.status, problem.detail);
}
