import { Invalid } from "./errors.js";

// Taken now, so that a test which replaces them does not change backlot.
const { parse, stringify } = JSON;

export const decode: (text: string) => unknown = parse;

/** Refuses what `JSON.stringify` would drop or empty, since a check would then hold nothing. */
export function encode(message: unknown): string {
  return stringify(message, (key, value: unknown) => {
    const isOddNumber = typeof value === "number" && !Number.isFinite(value);
    const type = isOddNumber ? String(value) : Object.prototype.toString.call(value).slice(8, -1);
    if (!["Object", "Array", "String", "Number", "Boolean", "Null", "Undefined"].includes(type)) {
      const remedy = type === "RegExp" ? '; write a regex as { matches: "…" }' : "";
      throw new Invalid(`backlot takes JSON values, and \`${key}\` is ${type}${remedy}`);
    }
    return value;
  });
}
