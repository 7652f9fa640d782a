import type { Connection } from "./connection.js";
import { BacklotError, Failed, Invalid, NotRun } from "./errors.js";
import type { Table } from "./tables.js";
import { Request, type Verdict } from "./values.js";

export type Variables = Record<string, string>;
type OnAdded = (tables: Table, variables: Variables) => void;

/** The calls on one scope, and what must be undone when it closes. Not part of the interface. */
export class Channel {
  readonly #connection: Connection;
  readonly #onAdded: OnAdded | undefined;
  readonly #callbacks: number[] = [];
  /** What reply functions threw. No caller awaits them, so nobody else would see it. */
  readonly #replyErrors: unknown[] = [];
  #lastNumber = 0;
  readonly handle: number;

  /** `onAdded` gets the variables of new credentials. Only a caller inside the sandbox needs them. */
  constructor(connection: Connection, handle: number, onAdded?: OnAdded) {
    this.#connection = connection;
    this.handle = handle;
    this.#onAdded = onAdded;
  }

  call<Answer>(method: string, params: Table = {}): Promise<Answer> {
    return this.#connection.call(method, { scope: this.handle, ...params });
  }

  async add(method: "scope.add" | "fake.reply", params: Table): Promise<void> {
    const { variables } = await this.call<{ variables?: Variables }>(method, params);
    this.#onAdded?.(params, variables ?? {});
  }

  newName(prefix: string): string {
    return `${prefix}-${++this.#lastNumber}`;
  }

  addCallback(compute: (request: Request) => unknown): number {
    const id = this.#connection.addCallback(async (request) => {
      try {
        const reply = await compute(new Request(request));
        if (reply == null) throw new Invalid("a reply function must return a text or a table");
        return reply;
      } catch (error) {
        this.#replyErrors.push(error);
        throw error;
      }
    });
    this.#callbacks.push(id);
    return id;
  }

  /** `problem` is what to throw, unless the scope passed. */
  async close(params: Table): Promise<{ verdict: Verdict; problem: Error | undefined }> {
    try {
      type Answer = Omit<Verdict, "report"> & { report?: string | null; reason?: string | null };
      const { status, findings, report, reason } = await this.call<Answer>("scope.close", params);
      const text = [report, reason].find(Boolean) ?? "";
      const verdict = { status, findings, report: text.trimEnd() };
      return { verdict, problem: this.#problemOf(verdict) };
    } finally {
      for (const id of this.#callbacks.splice(0)) this.#connection.removeCallback(id);
    }
  }

  #problemOf({ status, findings, report }: Verdict): Error | undefined {
    if (status === "error") return new BacklotError(report);
    if (status === "not_run") return new NotRun(report);
    if (this.#replyErrors.length > 0) {
      const message = `a reply function threw\n${report}`.trimEnd();
      return new Failed(message, findings, { cause: this.#replyErrors[0] });
    }
    return status === "passed" || status === "known" ? undefined : new Failed(report, findings);
  }
}
