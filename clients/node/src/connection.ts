/** JSON-RPC with backlot, a message a line. */

import { Buffer } from "node:buffer";
import type { Socket } from "node:net";
import { BacklotError, Invalid, NotRun, Refused } from "./errors.js";
import { decode, encode } from "./json.js";
import type { Table } from "./tables.js";
import type { RequestMessage } from "./values.js";

const PROTOCOL = 1;
const MAX_MESSAGE_BYTES = 64 << 20;
const ERRORS: Record<number, typeof BacklotError> = { [-32602]: Invalid, 1: Refused, 2: NotRun };
const CALLBACK_FAILED = -32000;

type Callback = (request: RequestMessage) => Promise<unknown>;

interface Message {
  id?: number | string | null;
  params?: { callback: number; request: RequestMessage };
  result?: unknown;
  error?: { code: number; message: string };
}

/** It keeps Node alive only while a call waits, and uses no timer, since tests fake those. */
export class Connection {
  readonly #reader: Socket;
  readonly #writer: Socket;
  readonly #waiting = new Map<Message["id"], (answer: Message) => void>();
  readonly #callbacks = new Map<number, Callback>();
  #lastId = 0;
  #whyEnded: string | undefined;

  constructor(reader: Socket, writer: Socket) {
    this.#reader = reader;
    this.#writer = writer;
    let unfinished = "";
    reader.setEncoding("utf8").on("data", (text: string) => {
      const [first = "", ...others] = text.split("\n");
      unfinished += first;
      for (const next of others) {
        this.#receive(unfinished);
        unfinished = next;
      }
    });
    reader.on("close", () => this.end("backlot ended without an answer; its stderr may say why"));
    for (const socket of [reader, writer]) {
      socket.on("error", (error) => this.end(`cannot reach backlot: ${error.message}`)).unref();
    }
  }

  hello(): Promise<{ root: number }> {
    return this.call("hello", { protocol: PROTOCOL });
  }

  async call<Answer>(method: string, params: Table): Promise<Answer> {
    if (this.#whyEnded !== undefined) throw new BacklotError(this.#whyEnded);
    const id = ++this.#lastId;
    this.#send({ id, method, params });
    this.#reader.ref();
    const { result, error } = await new Promise<Message>((settle) => this.#waiting.set(id, settle));
    this.#waiting.delete(id);
    if (this.#waiting.size === 0) this.#reader.unref();
    if (error) throw new (ERRORS[error.code] ?? BacklotError)(error.message);
    return result as Answer;
  }

  addCallback(callback: Callback): number {
    this.#callbacks.set(++this.#lastId, callback);
    return this.#lastId;
  }

  removeCallback(id: number): void {
    this.#callbacks.delete(id);
  }

  /** Fails the calls that wait, and all later ones. */
  end(reason: string): void {
    this.#whyEnded ??= reason;
    this.#writer.end();
    for (const settle of this.#waiting.values()) {
      settle({ error: { code: 0, message: this.#whyEnded } });
    }
  }

  #send(message: Table): void {
    const line = `${encode({ jsonrpc: "2.0", ...message })}\n`;
    const bytes = Buffer.byteLength(line);
    if (bytes > MAX_MESSAGE_BYTES) {
      throw new Invalid(`a message to backlot may have 64 MiB, and this has ${bytes} bytes`);
    }
    this.#writer.write(line);
  }

  #receive(line: string): void {
    let message: Message;
    try {
      message = decode(line) as Message;
    } catch {
      this.end(`backlot's answer is not JSON: ${line.slice(0, 200)}`);
      return;
    }
    if (message.params) {
      void this.#answer(message.id, message.params);
    } else if (message.error && message.id == null) {
      this.end(`backlot could not read a message: ${message.error.message}`);
    } else {
      this.#waiting.get(message.id)?.(message);
    }
  }

  async #answer(id: Message["id"], params: NonNullable<Message["params"]>): Promise<void> {
    try {
      const callback = this.#callbacks.get(params.callback);
      if (!callback) throw new Refused("the scope of this reply is closed");
      this.#send({ id, result: await callback(params.request) });
    } catch (error) {
      this.#send({ id, error: { code: CALLBACK_FAILED, message: String(error) } });
    }
  }
}
