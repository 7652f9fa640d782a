import type { Channel } from "./channel.js";
import { Refused } from "./errors.js";
import type { Scope } from "./scope.js";
import type { StepKeys } from "./tables.js";
import type { Result } from "./values.js";

/** A command in the background. Each method is the step of that name, and takes its keys. */
export class Process {
  readonly #scope: Scope;
  readonly #channel: Channel;
  readonly name: string;
  /** The values that `capture` found while the command started. */
  readonly captured: Record<string, string>;

  constructor(scope: Scope, channel: Channel, started: Result) {
    this.#scope = scope;
    this.#channel = channel;
    this.name = started.name;
    this.captured = started.captured;
  }

  /** Writes a text, with no newline added. On a terminal, `{ keys: ["Enter"] }` follows it. */
  async send(text: string | StepKeys, keys?: StepKeys): Promise<void> {
    await this.#scope.step({ send: this.name, ...tableOf("text", text), ...keys });
  }

  /** Waits for a text in its output, or for a table such as `{ screen: "Proceed?" }`. */
  async until(output: string | StepKeys, keys?: StepKeys): Promise<Result> {
    return await this.#scope.step({ until: this.name, ...tableOf("output", output), ...keys });
  }

  /** The text that its terminal shows now. */
  async screen(): Promise<string> {
    const { screen } = await this.#channel.call<Partial<Result>>("process.read", { name: this.name });
    if (screen == null) throw new Refused(`${this.name} has no terminal; start it with tty: true`);
    return screen;
  }

  /** Changes the size of its terminal, as dragging the window does. */
  async resize(cols: number, rows: number): Promise<void> {
    await this.#scope.step({ resize: this.name, size: { cols, rows } });
  }

  async wait(keys?: StepKeys): Promise<Result> {
    return await this.#scope.step({ wait: this.name, ...keys });
  }

  async stop(keys?: StepKeys): Promise<Result> {
    return await this.#scope.step({ stop: this.name, ...keys });
  }

  /** Closes its terminal, as closing the window does, and waits for it to end. */
  async hangup(keys?: StepKeys): Promise<Result> {
    return await this.#scope.step({ hangup: this.name, ...keys });
  }
}

function tableOf(key: string, value: string | StepKeys): StepKeys {
  const isTable = Object.prototype.toString.call(value) === "[object Object]";
  return isTable ? (value as StepKeys) : { [key]: value };
}
