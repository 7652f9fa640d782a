/** Scopes of a process that itself runs in the sandbox, under `backlot exec --control`. */

import { connect } from "node:net";
import { Channel, type Variables } from "./channel.js";
import { Connection } from "./connection.js";
import { setCurrent } from "./current.js";
import { Scope } from "./scope.js";
import type { Settings } from "./tables.js";

/** How much of each end of a stream is searched for credentials. */
const KEPT_CHARACTERS = 1 << 20;

export type Stream = "stdout" | "stderr";

/** After either, a reply that is left over is no finding. */
export interface Ending {
  /** By itself, apart from any finding. */
  failed?: boolean;
  /** Some of it was skipped. */
  partial?: boolean;
}

export class InnerScope {
  readonly channel: Channel;
  readonly scope: Scope;
  readonly outer: InnerScope | undefined;
  /** Whether a rule that the whole sandbox lacks covers a `credential-leak` here. */
  mayLeakCredentials: boolean;
  readonly #replacedVariables = new Map<string, string | undefined>();
  readonly #output = { stdout: "", stderr: "" };

  constructor(connection: Connection, handle: number, outer?: InnerScope) {
    this.channel = new Channel(connection, handle, ({ allow = [], known = [] }: Settings, variables) => {
      this.mayLeakCredentials ||= [...allow, ...known].some((rule) => rule.kind === "credential-leak");
      this.#export(variables);
    });
    this.scope = new Scope(this.channel);
    this.outer = outer;
    this.mayLeakCredentials = outer?.mayLeakCredentials ?? false;
  }

  printed(stream: Stream, text: string): void {
    const all = this.#output[stream] + text;
    // Twice what is needed, so that the text is not cut at every write.
    const isLong = all.length > 4 * KEPT_CHARACTERS;
    const ends = () => `${all.slice(0, KEPT_CHARACTERS)}\n${all.slice(-KEPT_CHARACTERS)}`;
    this.#output[stream] = isLong ? ends() : all;
  }

  async close(ending: Ending): ReturnType<Channel["close"]> {
    const { stdout, stderr } = this.#output;
    const output = { stdout: stdout.toWellFormed(), stderr: stderr.toWellFormed() };
    try {
      return await this.channel.close({ ...ending, output: stdout || stderr ? output : undefined });
    } finally {
      for (const [name, value] of this.#replacedVariables) {
        if (value === undefined) Reflect.deleteProperty(process.env, name);
        else process.env[name] = value;
      }
    }
  }

  #export(variables: Variables): void {
    for (const [name, value] of Object.entries(variables)) {
      if (!this.#replacedVariables.has(name)) this.#replacedVariables.set(name, process.env[name]);
      process.env[name] = value;
    }
  }
}

/** This process's connection, and the scope that its own actions belong to. */
export class Inside {
  readonly #connection: Connection;
  readonly root: InnerScope;
  joined: InnerScope;

  private constructor(connection: Connection, root: number) {
    this.#connection = connection;
    this.joined = this.root = new InnerScope(connection, root);
  }

  static async connect(path: string): Promise<Inside> {
    const socket = connect(path);
    const connection = new Connection(socket, socket);
    return new Inside(connection, (await connection.hello()).root);
  }

  /** Opens a scope within the joined one, and joins it. */
  async open(name: string, kind: "test" | "fixture", file: string): Promise<InnerScope> {
    const outer = this.joined;
    const params = { outer: outer.channel.handle, name: name.toWellFormed(), kind, file, join: true };
    const { scope } = await this.#connection.call<{ scope: number }>("scope.open", params);
    this.#enter(new InnerScope(this.#connection, scope, outer));
    return this.joined;
  }

  async join(scope: InnerScope): Promise<void> {
    await scope.channel.call("scope.join");
    this.#enter(scope);
  }

  /** backlot moves this process back to the scope that it was in before. */
  async close(scope: InnerScope, ending: Ending): ReturnType<Channel["close"]> {
    this.#enter(scope.outer ?? this.root);
    return await scope.close(ending);
  }

  #enter(scope: InnerScope): void {
    this.joined = scope;
    setCurrent(scope.scope);
  }
}
