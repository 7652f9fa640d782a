// One conversation in the words of each official JavaScript SDK, as `scenarios/sdks/clients` has it for Python.

export const SCHEMA = { type: "object", properties: { a: { type: "integer" }, b: { type: "integer" } } };

export async function connect(name) {
  const [module, client] = name.split(".");
  const connected = new (await import(`./${module}.mjs`))[client]();
  connected.history = [];
  connected.sdk = await connected.connect();
  return connected;
}

export const joined = (items, key) => items.map((item) => item[key] ?? "").join("");
