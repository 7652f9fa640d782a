import type { Channel } from "./channel.js";
import { Failed } from "./errors.js";
import { Fake, Fault, type Reply } from "./fake.js";
import { Process } from "./process.js";
import type { Command, Duration, Rule, StepKeys, Table } from "./tables.js";
import { type Finding, type Result, resultOf } from "./values.js";

const OUTPUT_LINES_SHOWN = 20;

/** One test, one group of tests or one whole sandbox, with its own scripts and verdict. */
export class Scope {
  readonly #channel: Channel;
  readonly openai: Fake;
  readonly anthropic: Fake;
  readonly gemini: Fake;
  readonly vertex: Fake;
  readonly bedrock: Fake;

  constructor(channel: Channel) {
    this.#channel = channel;
    this.openai = new Fake(channel, "openai");
    this.anthropic = new Fake(channel, "anthropic");
    this.gemini = new Fake(channel, "gemini");
    this.vertex = new Fake(channel, "vertex");
    this.bedrock = new Fake(channel, "bedrock");
  }

  /** Declares `[fake.NAME]`. With a name alone, gives the fake that has it. */
  async fake(name: string, keys: Table & { replies?: readonly Reply[] } = {}): Promise<Fake> {
    const { replies, ...others } = keys;
    const fake = new Fake(this.#channel, name);
    if (Object.keys(others).length > 0) await this.#add({ fake: { [name]: others } });
    if (replies) await fake.reply(...replies);
    return fake;
  }

  /** Declares and arms `[fault.NAME]`. With a name alone, gives the fault that has it. */
  fault(keys: Table): Promise<Fault>;
  fault(name: string, keys?: Table): Promise<Fault>;
  async fault(first: string | Table, second?: Table): Promise<Fault> {
    const isNamed = typeof first === "string";
    const name = isNamed ? first : this.#channel.newName(`fault-${this.#channel.handle}`);
    const keys = isNamed ? second : first;
    if (keys) await this.#add({ fault: { [name]: keys } });
    return new Fault(this, name);
  }

  /** Declares `[credential.NAME]`. */
  async credential(name: string, keys: Table = {}): Promise<void> {
    await this.#add({ credential: { [name]: keys } });
  }

  /** Lets such a finding happen. */
  async allow(rule: Rule): Promise<void> {
    await this.#add({ allow: [rule] });
  }

  /** Pins a bug: such a finding must happen. */
  async known(rule: Rule): Promise<void> {
    await this.#add({ known: [rule] });
  }

  /** Takes back what this scope has added of that part. */
  async reset(part: "fakes" | "replies" | "faults" | "credentials" | "rules"): Promise<void> {
    await this.#channel.call("scope.reset", { part });
  }

  /** Runs a command to its end. It must exit with 0, unless `exit` says otherwise. */
  async run(command: Command, keys?: StepKeys): Promise<Result> {
    return await this.step({ run: command, ...keys });
  }

  /** Starts a command, and waits until it is `ready`. */
  async start(command: Command, keys?: StepKeys): Promise<Process> {
    const name = keys?.name ?? this.#channel.newName("process");
    return new Process(this, this.#channel, await this.step({ start: command, ...keys, name }));
  }

  /** Moves the sandbox's clock on. */
  async advance(duration: Duration): Promise<void> {
    await this.step({ advance: duration });
  }

  /** Carries out any `[[step]]`, and throws `Failed` if one of its own checks fails. */
  async step(step: StepKeys): Promise<Result> {
    const answer = await this.#channel.call<Result & { findings: Finding[] }>("step", { step });
    const result = resultOf(answer);
    const failed = answer.findings.filter((finding) => finding.disposition === "failed");
    if (failed.length === 0) return result;
    const lines = [...failed.flatMap(describe), ...tail(result, "stdout"), ...tail(result, "stderr")];
    throw new Failed(lines.join("\n"), failed);
  }

  /** The text of a file in the sandbox. If there is none, the error's `code` is `ENOENT`. */
  async read(path: string): Promise<string> {
    const { text } = await this.#channel.call<{ text: string | null }>("file.read", { path });
    if (text !== null) return text;
    throw Object.assign(new Error(`the sandbox has no file ${path}`), { code: "ENOENT" });
  }

  /** The rows of a query on a copy of a SQLite database in the sandbox. */
  async sql(db: string, query: string): Promise<unknown[][]> {
    return (await this.#channel.call<{ rows: unknown[][] }>("sql", { db, query })).rows;
  }

  /** The findings so far, including those that a rule covers. */
  async audit(): Promise<Finding[]> {
    return (await this.#channel.call<{ findings: Finding[] }>("scope.audit")).findings;
  }

  async #add(tables: Table): Promise<void> {
    await this.#channel.add("scope.add", tables);
  }
}

function describe({ kind, message, expected, actual }: Finding): string[] {
  const details = Object.entries({ expected, actual }).filter(([, text]) => text != null);
  return [`${kind}: ${message}`, ...details.map(([name, text]) => `  ${name}: ${text ?? ""}`)];
}

function tail(result: Result, stream: "stdout" | "stderr"): string[] {
  const lines = result[stream].trimEnd().split("\n").slice(-OUTPUT_LINES_SHOWN);
  return result[stream] ? [`${stream}:`, ...lines.map((line) => `  | ${line}`)] : [];
}
