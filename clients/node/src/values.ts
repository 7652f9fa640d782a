/** What backlot answers with, as plain values. */

import { Buffer } from "node:buffer";
import { decode } from "./json.js";

/** One thing that went wrong, with the keys that it has in `summary.json`. */
export interface Finding {
  kind: string;
  subject: string;
  message: string;
  /** `failed`, unless a rule covers it. */
  disposition: "failed" | "allowed" | "known";
  step?: string | null;
  check?: string | null;
  expected?: string | null;
  actual?: string | null;
  reason?: string | null;
  issue?: string | null;
}

/** How a step left its process. */
export interface Result {
  name: string;
  /** Null while the process runs, and if a signal ended it. */
  exit: number | null;
  signal: string | null;
  stdout: string;
  stderr: string;
  /** What its terminal shows, if it has one. */
  screen: string | null;
  /** The values that the step's `capture` found. */
  captured: Record<string, string>;
}

/** How a scope ended. */
export interface Verdict {
  status: "passed" | "failed" | "known" | "fixed" | "not_run" | "error";
  /** Those that a rule covers are here too. */
  findings: Finding[];
  /** The explanation for people. */
  report: string;
}

export interface RequestMessage {
  method: string;
  host: string;
  path: string;
  headers: Record<string, string>;
  body?: string | null;
  body_base64?: string | null;
  status?: number | null;
}

/** A request that a fake received. */
export class Request {
  readonly method: string;
  readonly host: string;
  /** With its query. */
  readonly path: string;
  /** The names are in lower case. */
  readonly headers: Record<string, string>;
  readonly body: string;
  /** That of the response, or null if there was none. */
  readonly status: number | null;
  readonly #content: Buffer;

  constructor(message: RequestMessage) {
    const { body, body_base64: encoded } = message;
    this.#content = encoded ? Buffer.from(encoded, "base64") : Buffer.from(body ?? "");
    this.method = message.method;
    this.host = message.host;
    this.path = message.path;
    this.headers = message.headers;
    this.body = this.#content.toString();
    this.status = message.status ?? null;
  }

  /** The bytes of the body. */
  get content(): Uint8Array {
    return this.#content;
  }

  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- as that of `JSON.parse`
  get json(): any {
    return decode(this.body);
  }
}

export function resultOf(answer: Partial<Result>): Result {
  return {
    name: answer.name ?? "",
    exit: answer.exit ?? null,
    signal: answer.signal ?? null,
    stdout: answer.stdout ?? "",
    stderr: answer.stderr ?? "",
    screen: answer.screen ?? null,
    captured: answer.captured ?? {},
  };
}
