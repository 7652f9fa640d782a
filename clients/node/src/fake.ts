/** Handles on the fakes and faults of a scope. */

import type { Channel } from "./channel.js";
import type { Scope } from "./scope.js";
import type { Table } from "./tables.js";
import { Request, type RequestMessage } from "./values.js";

export type ReplyFunction = (request: Request) => string | Table | Promise<string | Table>;

interface ReplyTable extends Table {
  /** Makes the reply. Written this way, a function can have `times`. */
  callback?: ReplyFunction;
  times?: number | "any";
}

/** An item of a fake's `replies`, or a function that makes one from the request. */
export type Reply = string | ReplyTable | ReplyFunction;

export class Fake {
  readonly #channel: Channel;
  readonly name: string;

  constructor(channel: Channel, name: string) {
    this.#channel = channel;
    this.name = name;
  }

  /** Adds to the script. Each reply answers one call, unless it has `times`, and must be used. */
  async reply(...replies: Reply[]): Promise<void> {
    const items = replies.map((reply) => {
      const item = typeof reply === "function" ? { callback: reply } : reply;
      if (typeof item === "string" || typeof item.callback !== "function") return item;
      return { ...item, callback: this.#channel.addCallback(item.callback) };
    });
    await this.#channel.add("fake.reply", { fake: this.name, replies: items });
  }

  /** The model calls of this scope so far, or every request for a fake that is no vendor. */
  get requests(): Promise<Request[]> {
    return this.#requests(false);
  }

  /** With side calls, model lists, token exchanges and unknown paths. */
  get allRequests(): Promise<Request[]> {
    return this.#requests(true);
  }

  async #requests(all: boolean): Promise<Request[]> {
    const { requests } = await this.#channel.call<{ requests: RequestMessage[] }>("fake.requests", {
      fake: this.name,
      all,
    });
    return requests.map((request) => new Request(request));
  }
}

export class Fault {
  readonly #scope: Scope;
  readonly name: string;

  constructor(scope: Scope, name: string) {
    this.#scope = scope;
    this.name = name;
  }

  async heal(): Promise<void> {
    await this.#scope.step({ heal: this.name });
  }

  /** Arms the fault again, after `heal`. */
  async inject(): Promise<void> {
    await this.#scope.step({ inject: this.name });
  }
}
