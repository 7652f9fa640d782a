import { resolve } from "node:path";
import { Channel } from "./channel.js";
import { Failed } from "./errors.js";
import { Scope } from "./scope.js";
import { Server } from "./server.js";
import type { Settings } from "./tables.js";
import type { Verdict } from "./values.js";

export interface SandboxOptions extends Settings {
  /** Its name in reports. */
  name?: string;
  /** Where relative paths on the host start. The default is the current folder. */
  folder?: string;
  backend?: "native" | "docker" | "vm" | "kubernetes";
  seed?: number;
  /** A folder for backlot's own results. */
  out?: string;
}

/** A sandbox that is driven from outside, under any test runner or none. */
export class Sandbox extends Scope {
  static #open = 0;
  /** How the sandbox ended, once it is closed. */
  verdict: Verdict | undefined;
  readonly #channel: Channel;
  #server: Server | undefined;

  private constructor(server: Server, channel: Channel) {
    super(channel);
    this.#server = server;
    this.#channel = channel;
    if (Sandbox.#open++ === 0) process.on("exit", failForWantOfAnAudit);
  }

  /** Close it with `close`, or declare it with `await using`. */
  static async boot(options: SandboxOptions = {}): Promise<Sandbox> {
    const { name, folder = ".", backend, seed, out, ...scenario } = options;
    const server = new Server(out === undefined ? [] : [`--out=${resolve(out)}`]);
    try {
      await server.connection.hello();
      const params = { scenario, name, folder: resolve(folder), backend, seed };
      const { scope } = await server.connection.call<{ scope: number }>("sandbox.boot", params);
      return new Sandbox(server, new Channel(server.connection, scope));
    } catch (error) {
      await server.stop();
      throw error;
    }
  }

  /** Boots, runs `body` and closes. If `body` throws, its error goes on, with what the audit found. */
  static async with<T>(options: SandboxOptions, body: (box: Sandbox) => T | Promise<T>): Promise<T> {
    const box = await Sandbox.boot(options);
    let value: T;
    try {
      value = await body(box);
    } catch (error) {
      const problem = await box.#tearDown(true).catch((failure: unknown) => failure);
      let isNews = true;
      // The audit includes the failed step.
      if (error instanceof Failed && problem instanceof Failed) {
        isNews = problem.findings.length > error.findings.length;
        Object.assign(error, { findings: problem.findings }, problem.cause && { cause: problem.cause });
      }
      if (isNews && error instanceof Error && problem instanceof Error) {
        setMessage(error, `${error.message}\nbacklot also found:\n${problem.message}`);
      }
      throw error;
    }
    await box.close();
    return value;
  }

  /** Audits and tears down. Throws `Failed` on a finding, or if a pinned bug is gone. */
  async close(): Promise<void> {
    const problem = await this.#tearDown(false);
    if (problem) throw problem;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  async #tearDown(failed: boolean): Promise<Error | undefined> {
    const server = this.#server;
    if (!server) return undefined;
    this.#server = undefined;
    if (--Sandbox.#open === 0) process.off("exit", failForWantOfAnAudit);
    try {
      const { verdict, problem } = await this.#channel.close({ failed });
      this.verdict = verdict;
      return problem;
    } finally {
      await server.stop();
    }
  }
}

function failForWantOfAnAudit(code: number): void {
  process.stderr.write("backlot: a Sandbox was never closed, so it was not audited\n");
  if (code === 0) process.exitCode = 1;
}

/** Node prints the stack, which holds a copy of the message. */
function setMessage(error: Error, message: string): void {
  const stack = error.stack?.replace(error.message, () => message);
  Object.defineProperty(error, "message", { value: message, writable: true, configurable: true });
  if (stack !== undefined) error.stack = stack;
}
