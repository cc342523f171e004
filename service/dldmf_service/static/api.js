// Talking to the service.

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const key = {
  get: () => sessionStorage.getItem("dldmf-key"),
  set: (value) => sessionStorage.setItem("dldmf-key", value),
};

export async function call(path, { body, method = body ? "POST" : "GET", accept, signal } = {}) {
  const headers = { accept: accept ?? "application/json" };
  if (key.get()) headers.authorization = `Bearer ${key.get()}`;
  const response = await fetch(path, { method, headers, signal, body: body && JSON.stringify(body) });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({ detail: response.statusText }));
    throw new Refusal(response.status, problem.detail);
  }
  return accept ? response : response.json();
}

/** The values, flat, with who answered and how far they can be trusted. */
export async function solve(body, signal) {
  const response = await call("v1/solve", { body, accept: "application/x-npy", signal });
  const bytes = await response.arrayBuffer();
  const start = 10 + new DataView(bytes).getUint16(8, true);
  const isDouble = new TextDecoder().decode(bytes.slice(10, start)).includes("<f8");
  return {
    u: new (isDouble ? Float64Array : Float32Array)(bytes, start),
    source: response.headers.get("x-dldmf-source"),
    estimate: Number(response.headers.get("x-dldmf-error-estimate")),
  };
}

const base = () => new URL(".", location.href).href;

export function asCurl(body) {
  const authorization = key.get() ? ` -H "Authorization: Bearer $DLDMF_API_KEY"` : "";
  const json = JSON.stringify(body).replaceAll("'", "'\\''");
  return `curl -s ${base()}v1/solve${authorization} -H 'Content-Type: application/json' -d '${json}'`;
}

export function asPython({ model, ...rest }) {
  const named = Object.entries(rest).map(([name, value]) => `    ${name}=${JSON.stringify(value)},`);
  return [
    ...(key.get() ? ["import os"] : []),
    "from dldmf_client import Client",
    "",
    `client = Client(${JSON.stringify(base())}${key.get() ? ', api_key=os.environ["DLDMF_API_KEY"]' : ""})`,
    "solution = client.solve(",
    `    ${JSON.stringify(model)},`,
    ...named,
    ")",
  ].join("\n");
}
